from types import SimpleNamespace

import numpy as np
from scipy import stats

import jaxdist as jd
from tests.battery.row import Row

LOCS = [[0.0, 0.0], [-3.0, 1.0], [20.0, 5.0]]
FACTORS = [[[1.0, 0.0], [0.0, 1.0]], [[2.0, 0.0], [1.5, 0.5]], [[0.3, 0.0], [-4.0, 6.0]]]


def dirichlet(concentration):
    law = stats.dirichlet(concentration)
    return SimpleNamespace(
        logpdf=lambda x: law.logpdf(x / x.sum()),
        **{name: getattr(law, name) for name in ("mean", "var", "cov", "entropy")},
    )


def gaussian(loc, scale_tril):
    cov = np.tril(scale_tril) @ np.tril(scale_tril).T
    law = stats.multivariate_normal(loc, cov)
    return SimpleNamespace(
        logpdf=law.logpdf,
        entropy=law.entropy,
        mean=lambda: loc,
        var=lambda: np.diag(cov),
        cov=lambda: cov,
    )


ROWS = [
    Row(
        jd.Dirichlet,
        {"concentration": [[0.8, 1.5, 2.0], [5.0, 2.0, 3.0], [40.0, 25.0, 60.0]]},
        dirichlet,
        {"concentration": [1.0, 0.0, 1.0]},
        outside=[0.5, 0.5, 0.5],
    ),
    Row(
        jd.MultivariateNormal,
        {"loc": LOCS, "scale_tril": FACTORS},
        gaussian,
        {"scale_tril": [[1.0, 0.0], [0.0, -1.0]]},
    ),
]
