"""One row for each conjugate pair, with its densities in SciPy."""

import dataclasses
from collections.abc import Callable

import jax
import numpy as np
import pytest
from scipy import stats

import jaxdist as jd

MEAN, COVARIANCE = np.array([1.0, -2.0]), np.array([[2.0, 0.5], [0.5, 1.0]])
SCALE, ALPHA, PROBS = np.array([[0.5, 0.125], [0.125, 0.25]]), [2.0, 3.0, 1.5], [0.25, 0.125, 0.625]
inverse = np.linalg.inv


def in_scipy(law):
    """The log density of a prior or posterior, in float64."""
    p = {name: np.asarray(leaf, float) for name, leaf in law.params.items()}
    matrix = p["scale_tril"] @ p["scale_tril"].T if "scale_tril" in p else None
    match law:
        case jd.Beta():
            return stats.beta(p["concentration1"], p["concentration0"]).logpdf
        case jd.Dirichlet():
            return stats.dirichlet(p["concentration"]).logpdf
        case jd.Gamma():
            return stats.gamma(p["concentration"], scale=1 / p["rate"]).logpdf
        case jd.Normal():
            return stats.norm(p["loc"], p["scale"]).logpdf
        case jd.MultivariateNormal():
            return stats.multivariate_normal(p["loc"], matrix).logpdf
        case jd.Wishart():
            return stats.wishart(float(p["df"]), matrix).logpdf
        case jd.NormalGamma():
            of_precision = stats.gamma(p["concentration"], scale=1 / p["rate"]).logpdf
        case jd.NormalWishart():
            of_precision = stats.wishart(float(p["df"]), matrix).logpdf

    def joint(point):
        covariance = inverse(p["count"] * np.atleast_2d(point[1]))
        return stats.multivariate_normal(p["loc"], covariance).logpdf(point[0]) + of_precision(
            point[1]
        )

    return joint


def variables(law, params):
    """The prior's own variables, from the likelihood's parameters."""
    match law:
        case jd.Beta() | jd.Dirichlet():
            return params["probs"]
        case jd.Gamma():
            return params["rate"] if "rate" in params else params["scale"] ** -2
        case jd.NormalGamma():
            return params["loc"], params["scale"] ** -2
        case jd.Wishart():
            return params["precision_matrix"]
        case jd.NormalWishart():
            return params["loc"], params["precision_matrix"]
    return params["loc"]


@dataclasses.dataclass
class Row:
    family: type
    prior: Callable  # So that it is built in the precision of the test.
    likelihood: Callable  # From the prior's variables to a SciPy law.
    point: object
    far: dict
    fixed: dict = dataclasses.field(default_factory=dict)

    def model(self):
        return jd.conjugate(self.family, self.prior(), fixed=self.fixed)

    def draws(self, size):
        x = self.likelihood(self.point).rvs(size, random_state=np.random.default_rng(1))
        return x.astype(np.float32)

    def log_likelihoods(self, point, x):
        law = self.likelihood(point)
        return (law.logpdf if hasattr(law, "logpdf") else law.logpmf)(x.astype(float))

    def other_point(self):
        if isinstance(self.point, list):
            return self.point[::-1]
        return jax.tree.map(lambda x: 0.75 * x, self.point)


def beta():
    return jd.Beta(2.0, 3.0)


def dirichlet():
    return jd.Dirichlet(ALPHA)


def gamma():
    return jd.Gamma(3.0, 2.0)


def normal_vector(mean, precision):
    return stats.multivariate_normal(mean, inverse(precision))


FAR_PROBS, FAR_MATRIX = {"probs": [0.01, 0.98, 0.01]}, {"covariance_matrix": 100 * np.eye(2)}
ROWS = {
    "Bernoulli": Row(jd.Bernoulli, beta, stats.bernoulli, 0.3, {"probs": 0.999}),
    "Binomial": Row(
        jd.Binomial, beta, lambda p: stats.binom(7, p), 0.3, {"probs": 0.999}, {"total_count": 7}
    ),
    "Categorical": Row(
        jd.Categorical,
        dirichlet,
        lambda p: stats.rv_discrete(values=(range(3), p))(),
        PROBS,
        FAR_PROBS,
    ),
    "OneHot": Row(
        jd.OneHotCategorical, dirichlet, lambda p: stats.multinomial(1, p), PROBS, FAR_PROBS
    ),
    "Multinomial": Row(
        jd.Multinomial,
        dirichlet,
        lambda p: stats.multinomial(5, p),
        PROBS,
        FAR_PROBS,
        {"total_count": 5},
    ),
    "Poisson": Row(jd.Poisson, gamma, stats.poisson, 4.0, {"rate": 500.0}),
    "Exponential": Row(
        jd.Exponential, gamma, lambda r: stats.expon(0, 1 / r), 0.5, {"rate": 100.0}
    ),
    "Normal mean": Row(
        jd.Normal,
        lambda: jd.Normal(-1.0, 0.5),
        lambda m: stats.norm(m, 2),
        1.5,
        {"loc": 30.0},
        {"scale": 2.0},
    ),
    "Normal precision": Row(
        jd.Normal, gamma, lambda t: stats.norm(1, t**-0.5), 0.25, {"scale": 100.0}, {"loc": 1.0}
    ),
    "Normal both": Row(
        jd.Normal,
        lambda: jd.NormalGamma(-1.0, 2.0, 3.0, 2.0),
        lambda p: stats.norm(p[0], p[1] ** -0.5),
        (1.5, 0.25),
        {"loc": 20.0, "scale": 50.0},
    ),
    "Vector mean": Row(
        jd.MultivariateNormal,
        lambda: jd.MultivariateNormal([0.0, 1.0], covariance_matrix=SCALE),
        lambda m: stats.multivariate_normal(m, COVARIANCE),
        MEAN,
        {"loc": [20.0, 20.0]},
        {"covariance_matrix": COVARIANCE},
    ),
    "Vector precision": Row(
        jd.MultivariateNormal,
        lambda: jd.Wishart(5.0, scale_matrix=SCALE),
        lambda t: normal_vector(MEAN, t),
        inverse(COVARIANCE),
        FAR_MATRIX,
        {"loc": MEAN},
    ),
    "Vector both": Row(
        jd.MultivariateNormal,
        lambda: jd.NormalWishart([0.0, 1.0], 2.0, 5.0, scale_matrix=SCALE),
        lambda p: normal_vector(*p),
        (MEAN, inverse(COVARIANCE)),
        FAR_MATRIX | {"loc": [10.0, 10.0]},
    ),
}
each_pair = pytest.mark.parametrize(
    "row",
    [pytest.param(row, id=name, marks=pytest.mark.xdist_group(name)) for name, row in ROWS.items()],
)
