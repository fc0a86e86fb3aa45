import numpy as np
from scipy import interpolate, optimize, special, stats

import jaxdist as jd
from tests.battery.row import Row

PLACED = {"loc": [0.0, -3.0, 20.0], "scale": [1.0, 0.25, 7.0]}


class CutCircle:
    """SciPy's von Mises density, integrated from the cut at -pi."""

    def __init__(self, loc, concentration):
        law = stats.vonmises(concentration, loc)
        self.logpdf, self.entropy = law.logpdf, law.entropy
        # The circular moments.
        self.mean = lambda: loc
        self.var = lambda: 1 - special.i1(concentration) / special.i0(concentration)
        grid = np.linspace(-np.pi, np.pi, 200_001)
        self.cdf = interpolate.CubicSpline(grid, law.pdf(grid)).antiderivative()
        self._mirrored_cdf = interpolate.CubicSpline(grid, law.pdf(-grid)).antiderivative()

    def sf(self, x):
        return self._mirrored_cdf(-x)

    def ppf(self, levels):
        return np.array(
            [optimize.brentq(lambda x, q=q: self.cdf(x) - q, -np.pi, np.pi) for q in levels]
        )

    def isf(self, levels):
        return np.array(
            [optimize.brentq(lambda x, q=q: self.sf(x) - q, -np.pi, np.pi) for q in levels]
        )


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
    Row(jd.Laplace, PLACED, stats.laplace, {"scale": -1.0}),
    Row(jd.Logistic, PLACED, stats.logistic, {"loc": np.inf}),
    Row(jd.Gumbel, PLACED, stats.gumbel_r, {"loc": np.nan}),
    Row(jd.Cauchy, PLACED, stats.cauchy, {"scale": 0.0}),
    Row(
        jd.LogNormal,
        {"loc": [0.0, -3.0, 5.0], "scale": [0.6, 0.25, 0.1]},
        lambda loc, scale: stats.lognorm(scale, scale=np.exp(loc)),
        {"scale": 0.0},
        outside=0.0,
    ),
    Row(
        jd.Uniform,
        {"low": [0.0, -3.0, 20.0], "high": [1.0, 2.0, 27.0]},
        lambda low, high: stats.uniform(low, high - low),
        {"low": 3.0},
        outside=1.5,
        is_regular=False,
    ),
    Row(
        jd.Exponential,
        {"rate": [1.0, 0.02, 30.0]},
        lambda rate: stats.expon(scale=1 / rate),
        {"rate": 0.0},
        outside=-1.0,
    ),
    Row(jd.HalfNormal, {"scale": [1.0, 0.02, 30.0]}, stats.halfnorm, {"scale": 0.0}, outside=-1.0),
    Row(jd.Chi2, {"df": [1.5, 4.0, 90.0]}, stats.chi2, {"df": 0.0}, outside=-1.0),
    Row(
        jd.InverseGamma,
        {"concentration": [7.0, 12.0, 60.0], "scale": [1.0, 0.1, 80.0]},
        lambda concentration, scale: stats.invgamma(concentration, scale=scale),
        {"scale": -1.0},
        outside=0.0,
    ),
    Row(
        jd.Pareto,
        {"scale": [1.0, 0.02, 30.0], "concentration": [7.0, 9.0, 15.0]},
        lambda scale, concentration: stats.pareto(concentration, scale=scale),
        {"concentration": 0.0},
        outside=0.5,
        is_regular=False,
    ),
    Row(
        jd.GeneralizedExtremeValue,
        {**PLACED, "concentration": [0.125, 0.0, -0.25]},
        lambda loc, scale, concentration: stats.genextreme(-concentration, loc, scale),
        {"concentration": np.inf},
        outside=-9.0,
    ),
    Row(
        jd.GeneralizedPareto,
        {**PLACED, "concentration": [-0.25, 0.0, 0.125]},
        lambda loc, scale, concentration: stats.genpareto(concentration, loc, scale),
        {"scale": 0.0},
        outside=4.5,
        is_regular=False,
    ),
    Row(
        jd.VonMises,
        {"loc": [0.0, 2.5, -1.0], "concentration": [0.5, 3.0, 20.0]},
        CutCircle,
        {"concentration": -1.0},
    ),
]
