from scipy import stats

import jaxdist as jd
from tests.battery.row import Row

PLACED = {"loc": [0.0, -3.0, 20.0], "scale": [1.0, 0.25, 7.0]}

ROWS = [
    Row(jd.Normal, PLACED, stats.norm, {"scale": 0.0}),
    Row(jd.StudentT, {"df": [5.5, 7.0, 9.0], **PLACED}, stats.t, {"df": -1.0}),
    Row(
        jd.Gamma,
        {"concentration": [0.6, 3.0, 40.0], "rate": [1.0, 0.1, 8.0]},
        lambda concentration, rate: stats.gamma(concentration, scale=1 / rate),
        {"concentration": 0.0},
        outside=-1.0,
    ),
    Row(
        jd.Beta,
        {"concentration1": [0.7, 2.0, 30.0], "concentration0": [1.5, 5.0, 12.0]},
        lambda concentration1, concentration0: stats.beta(concentration1, concentration0),
        {"concentration0": -2.0},
        outside=1.5,
    ),
    Row(
        jd.Weibull,
        {"scale": [1.0, 30.0, 0.2], "concentration": [0.8, 2.0, 12.0]},
        lambda scale, concentration: stats.weibull_min(concentration, scale=scale),
        {"scale": -1.0},
        outside=-1.0,
    ),
]
