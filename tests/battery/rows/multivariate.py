import math
from types import SimpleNamespace

import numpy as np
from scipy import special, stats

import jaxdist as jd
from tests.battery.row import Row

LOCS = [[0.0, 0.0], [-3.0, 1.0], [20.0, 5.0]]
FACTORS = [[[1.0, 0.0], [0.0, 1.0]], [[2.0, 0.0], [1.5, 0.5]], [[0.3, 0.0], [-4.0, 6.0]]]
BAD_FACTOR = {"scale_tril": [[1.0, 0.0], [0.0, -1.0]]}
SCALES = [[1.0, 1.0], [2.0, 0.5], [0.3, 6.0]]
VALUES = [[1, 2], [5, -1, 0]]
WEIGHTS = [[[1, 1, 1], [1, 1, 1]], [[1, 2, 3], [7, 1, 2]], [[9, 1, 1], [1, 2, 20]]]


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


def student(df, loc, scale_tril):
    shape = np.tril(scale_tril) @ np.tril(scale_tril).T
    law, cov = stats.multivariate_t(loc, shape, df), shape * df / (df - 2)
    return with_moments(law.logpdf, loc, cov, law.entropy())


def with_moments(logpdf, mean, cov, entropy):
    moments = {"mean": mean, "var": np.diag(cov), "cov": cov, "entropy": entropy}
    return SimpleNamespace(logpdf=logpdf, **{n: lambda v=v: v for n, v in moments.items()})


def inverse_wishart(df, scale):
    """SciPy's own entropy has `log 2` where `d log 2` belongs, so this one is the Wishart's."""
    law, size = stats.invwishart(df, scale), len(scale)
    log_det = special.digamma((df - np.arange(size)) / 2).sum() - np.linalg.slogdet(scale / 2)[1]
    entropy = stats.wishart(df, np.linalg.inv(scale)).entropy() - (size + 1) * log_det
    return SimpleNamespace(logpdf=law.logpdf, mean=law.mean, var=law.var, entropy=lambda: entropy)


def of_matrices(family):
    return lambda df, scale_tril: family(float(df), np.tril(scale_tril) @ np.tril(scale_tril).T)


def box(low, high):
    entropy = np.log(high - low).sum()
    return with_moments(
        lambda x: -entropy, (low + high) / 2, np.diag((high - low) ** 2 / 12), entropy
    )


def ball(center, radius):
    entropy = math.log(4 / 3 * math.pi * radius**3)
    return with_moments(lambda x: -entropy, center, np.eye(3) * radius**2 / 5, entropy)


def table_of(probs):
    """Normalised here, since the battery moves each entry on its own."""
    return jd.JointTable(probs / probs.sum((-2, -1), keepdims=True), VALUES)


def table(probs):
    probs = (probs / probs.sum()).ravel()
    points = np.array([(a, b) for a in VALUES[0] for b in VALUES[1]])
    return with_moments(
        lambda x: np.log(probs[(points == x).all(1)][0]),
        probs @ points,
        np.cov(points.T, aweights=probs, ddof=0),
        stats.entropy(probs),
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
        BAD_FACTOR,
    ),
    Row(
        jd.MultivariateNormalDiag,
        {"loc": LOCS, "scale_diag": SCALES},
        lambda loc, scale_diag: gaussian(loc, np.diag(scale_diag)),
        {"scale_diag": [1.0, 0.0]},
    ),
    Row(
        jd.MultivariateStudentT,
        {"df": [9.0, 6.5, 12.0], "loc": LOCS, "scale_tril": FACTORS},
        student,
        {"df": 0.0},
    ),
    Row(
        jd.Wishart,
        {"df": [5.0, 8.5, 60.0], "scale_tril": FACTORS},
        of_matrices(stats.wishart),
        {"df": 0.5},
        outside=[[1.0, 2.0], [2.0, 1.0]],
    ),
    Row(
        jd.InverseWishart,
        {"df": [14.0, 20.5, 60.0], "scale_tril": FACTORS},
        of_matrices(inverse_wishart),
        {"df": 0.5},
        outside=[[1.0, 2.0], [2.0, 1.0]],
    ),
    Row(
        jd.UniformBox,
        {"low": LOCS, "high": (np.array(LOCS) + SCALES).tolist()},
        box,
        {"low": [-3.0, 2.0]},
        outside=[0.5, 1.5],
        is_regular=False,
    ),
    Row(
        jd.UniformBall,
        {"center": [[*loc, 1.0] for loc in LOCS], "radius": [1.0, 0.4, 7.0]},
        ball,
        {"radius": 0.0},
        outside=[0.8, 0.8, 1.0],
        is_regular=False,
    ),
    Row(
        table_of,
        {"probs": WEIGHTS},
        table,
        {"probs": [[1, -1, 1], [1, 1, 1]]},
        outside=[1.0, 1.0],
        fixed=None,
        name="JointTable",
    ),
]
