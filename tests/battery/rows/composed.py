import jax.numpy as jnp
import numpy as np
from scipy import special, stats
from scipy.optimize import elementwise

import jaxdist as jd
from jaxdist import bijectors
from tests.battery.row import Row


class NormalPair:
    """A mixture of `Normal(0, 1)` and `Normal(loc, scale)`, whose second weight is `weight`."""

    def __init__(self, weight, loc, scale):
        self.parts = [(1 - weight, stats.norm(0, 1)), (weight, stats.norm(loc, scale))]

    def _average(self, method, *args):
        return sum(weight * getattr(law, method)(*args) for weight, law in self.parts)

    def logpdf(self, x):
        return np.log(self._average("pdf", x))

    def cdf(self, x):
        return self._average("cdf", x)

    def sf(self, x):
        return self._average("sf", x)

    def _solve(self, tail, q):
        return elementwise.find_root(lambda x, q: tail(x) - q, (-50.0, 50.0), args=(q,)).x

    def ppf(self, q):
        return self._solve(self.cdf, q)

    def isf(self, q):
        return self._solve(self.sf, q)

    def mean(self):
        return self._average("mean")

    def var(self):
        return self._average("moment", 2) - self.mean() ** 2

    def entropy(self):
        x, step = np.linspace(-40, 40, 8001, retstep=True)
        return special.entr(self._average("pdf", x)).sum() * step


def normal_pair(weight, loc, scale):
    def pair(first, second):
        return jnp.stack(jnp.broadcast_arrays(first, second), -1)

    mixing = jd.Categorical(probs=pair(1 - weight, weight))
    return jd.MixtureSameFamily(mixing, jd.Normal(pair(0, loc), pair(1, scale)))


def truncated_normal(loc, scale, low, high):
    """SciPy's own tails cancel near the ends."""
    law = stats.truncnorm((low - loc) / scale, (high - loc) / scale, loc, scale)
    nodes, weights = np.polynomial.legendre.leggauss(24)

    def mass(start, end):
        half = np.subtract(end, start) / 2
        return half * (weights @ law.pdf(start + np.outer(1 + nodes, half)))

    law.cdf, law.sf = lambda x: mass(low, x), lambda x: mass(x, high)
    return law


def truncated_poisson(rate, low, high):
    counts = np.arange(low, high + 1)
    masses = stats.poisson.pmf(counts, rate)
    return stats.rv_discrete(values=(counts, masses / masses.sum()))


class IndependentNormals:
    def __init__(self, loc, scale):
        law = stats.multivariate_normal(loc, np.diag(scale**2))
        self.logpdf, self.entropy = law.logpdf, law.entropy
        self.mean, self.var, self.cov = lambda: loc, lambda: scale**2, lambda: law.cov


def square(x):
    return x * x


def ramp(shift, scale):
    """The parameters are outside the cdf, as each closure over them is a new pytree structure."""
    return jd.Transformed(jd.FromCdf(square, 0.0, 1.0), bijectors.Affine(shift, scale))


ROWS = [
    Row(
        ramp,
        {"shift": [0.0, -3.0, 2.0], "scale": [1.0, 2.0, 7.0]},
        lambda shift, scale: stats.powerlaw(2, shift, scale),
        {"scale": 0.0},
        outside=1.5,
        fixed=None,
        is_regular=False,
        has_only_cdf=True,
        name="FromCdf",
    ),
    Row(
        lambda scale, exponent: jd.Transformed(
            jd.Exponential(1 / scale), bijectors.Power(exponent)
        ),
        {"scale": [1.0, 3.0, 0.5], "exponent": [0.5, -0.1, 1.2]},
        lambda scale, exponent: (stats.weibull_min if exponent > 0 else stats.invweibull)(
            1 / abs(exponent), scale=scale**exponent
        ),
        {"exponent": 0.0},
        outside=-1.0,
        fixed=None,
        name="Transformed",
    ),
    Row(
        lambda loc, scale, low, high: jd.Truncated(jd.Normal(loc, scale), low, high),
        {
            "loc": [0.5, -3.0, 20.0],
            "scale": [1.0, 2.0, 7.0],
            "low": [-1.0, 3.0, 4.0],
            "high": [2.0, 9.0, 4.5],
        },
        truncated_normal,
        {"low": 10.0},
        outside=2.5,
        fixed=None,
        is_regular=False,
        name="Truncated",
    ),
    Row(
        lambda rate, low, high: jd.Truncated(jd.Poisson(rate), low, high),
        {"rate": [2.0, 5.0, 300.0], "low": [1.0, 20.0, 280.0], "high": [6.0, 60.0, 310.0]},
        truncated_poisson,
        {"high": -1.0},
        outside=0.0,
        fixed=None,
        constant=("low", "high"),
        name="TruncatedCounts",
    ),
    Row(
        lambda loc, scale: jd.Independent(jd.Normal(loc, scale), 1),
        {
            "loc": [[0.0, 1.0], [-3.0, 2.0], [20.0, 5.0]],
            "scale": [[1.0, 2.0], [0.3, 1.0], [7.0, 0.5]],
        },
        IndependentNormals,
        {"scale": -1.0},
        fixed=None,
        name="Independent",
    ),
    Row(
        normal_pair,
        {"weight": [0.5, 0.1, 0.7], "loc": [2.0, -3.0, 1.0], "scale": [1.0, 0.5, 3.0]},
        NormalPair,
        {"scale": 0.0},
        fixed=None,
        name="MixtureSameFamily",
    ),
]
