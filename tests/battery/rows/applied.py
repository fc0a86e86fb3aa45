"""The families of hydrology, survival, risk, signals and neural models."""

import functools

import numpy as np
from scipy import special, stats

import jaxdist as jd
from tests.battery import oracles
from tests.battery.oracles import Law
from tests.battery.row import Row
from tests.battery.rows.continuous import PLACED


class LowRank:
    def __init__(self, loc, cov_factor, cov_diag):
        law = stats.multivariate_normal(loc, cov_factor @ cov_factor.T + np.diag(cov_diag))
        self.logpdf, self.entropy = law.logpdf, law.entropy
        self.mean, self.var, self.cov = lambda: loc, lambda: np.diag(law.cov), lambda: law.cov


class Concrete:
    """The logarithms of the odds on the last class are differences of Gumbel variates."""

    def __init__(self, temperature, logits):
        self.gumbels = stats.gumbel_r(logits / temperature, 1 / temperature)

    def logpdf(self, x):
        level = self.gumbels.mean().mean() - np.log(x).mean() + np.linspace(-15, 15, 1501)
        joint = self.gumbels.logpdf(np.log(x) + level[:, None]).sum(1)
        return special.logsumexp(joint) + np.log(0.02) - np.log(x).sum()


class Correlations:
    """In three dimensions, the partial correlations follow independent beta laws."""

    def __init__(self, concentration):
        self.wide, self.narrow = (
            stats.beta(b, b, -1, 2) for b in concentration + np.array([0, 0.5])
        )

    def logpdf(self, x):
        rest = np.hypot(x[2, 1], x[2, 2])
        return self.narrow.logpdf(x[1:, 0]).sum() + self.wide.logpdf(x[2, 1] / rest) - np.log(rest)

    def _of_sines(self, fn):
        return [Law(law).expect(lambda r: fn(1 - r * r)) for law in (self.narrow, self.wide)]

    def mean(self):
        first, second = self._of_sines(np.sqrt)
        return np.diag([1, first, first * second])

    def var(self):
        a, b = self.narrow.var(), self.wide.var()
        squares = [[1, 0, 0], [a, 1 - a, 0], [a, (1 - a) * b, (1 - a) * (1 - b)]]
        return squares - self.mean() ** 2

    def entropy(self):
        return 2 * self.narrow.entropy() + self.wide.entropy() + self._of_sines(np.log)[0] / 2


_RNG = np.random.default_rng(0)

ROWS = [
    Row(
        jd.PearsonIII, {**PLACED, "skew": [0.3, -1.0, 0.7]}, oracles.pearson, {"skew": np.inf}, -7.0
    ),
    Row(
        jd.GeneralizedLogistic,
        {**PLACED, "concentration": [0.125, -0.1, 0.01]},
        oracles.generalized_logistic,
        {"scale": 0.0},
        outside=-9.0,
    ),
    Row(
        jd.LogLogistic,
        {"scale": [1.0, 30.0, 0.2], "concentration": [6.0, 9.0, 25.0]},
        lambda scale, concentration: oracles.mapped(
            stats.logistic(np.log(scale), 1 / concentration), np.exp, np.log, lambda x: -np.log(x)
        ),
        {"concentration": 0.0},
        outside=-1.0,
    ),
    Row(
        jd.Gompertz,
        {"concentration": [1.0, 0.002, 0.2], "rate": [1.0, 0.08, 7.0]},
        lambda concentration, rate: Law(stats.gompertz(concentration, scale=1 / rate)),
        {"rate": -1.0},
        outside=-1.0,
    ),
    Row(
        jd.InverseGaussian,
        {"loc": [1.0, 30.0, 0.2], "concentration": [1.0, 80.0, 40.0]},
        lambda loc, concentration: oracles.with_exact_quantiles(
            stats.invgauss(loc / concentration, scale=concentration)
        ),
        {"loc": -1.0},
        outside=0.0,
    ),
    Row(
        jd.GeneralizedGamma,
        {"loc": [0.0, -3.0, 2.0], "scale": [0.5, 0.125, 0.3], "q": [1.2, -0.6, 0.15]},
        oracles.generalized_gamma,
        {"scale": 0.0},
        outside=0.0,
    ),
    Row(
        jd.SkewNormal, {**PLACED, "skew": [2.0, -6.0, 1.25]}, oracles.skew_normal, {"skew": np.nan}
    ),
    Row(
        jd.TwoPieceStudentT,
        {"df": [5.5, 7.0, 9.0], **PLACED, "skew": [1.5, 0.4, 1.1]},
        oracles.two_piece,
        {"skew": 0.0},
    ),
    Row(
        jd.JohnsonSU,
        {**PLACED, "skew": [0.5, -1.0, 0.1], "tailweight": [1.5, 2.0, 1.25]},
        lambda loc, scale, skew, tailweight: Law(stats.johnsonsu(skew, tailweight, loc, scale)),
        {"tailweight": 0.0},
    ),
    Row(
        jd.GeneralizedNormal,
        {**PLACED, "power": [1.5, 3.0, 8.0]},
        lambda loc, scale, power: stats.gennorm(power, loc, scale),
        {"power": 0.0},
    ),
    Row(
        jd.Rayleigh,
        {"scale": [1.0, 0.25, 7.0]},
        lambda scale: stats.rayleigh(scale=scale),
        {"scale": 0.0},
        outside=-1.0,
    ),
    Row(
        jd.Rice,
        {"noncentrality": [1.75, 1.0, 90.0], "scale": [1.0, 0.25, 7.0]},
        oracles.rice,
        {"noncentrality": -1.0},
        outside=-1.0,
    ),
    Row(
        jd.HalfCauchy,
        {"scale": [1.0, 0.25, 7.0]},
        lambda scale: stats.halfcauchy(scale=scale),
        {"scale": 0.0},
        outside=-1.0,
    ),
    Row(
        jd.FisherSnedecor,
        {"df1": [1.5, 6.0, 40.0], "df2": [14.0, 12.0, 30.0]},
        lambda df1, df2: oracles.with_exact_quantiles(stats.f(df1, df2)),
        {"df2": 0.0},
        outside=-1.0,
    ),
    Row(
        jd.RelaxedBernoulli,
        {"temperature": [2.0, 3.0, 8.0], "logits": [-1.0, 0.5, 3.0]},
        oracles.relaxed_bernoulli,
        {"temperature": 0.0},
        outside=1.0,
    ),
    Row(
        jd.ContinuousBernoulli,
        {"logits": [0.125, -7.0, 2.0]},
        oracles.continuous_bernoulli,
        {"logits": np.inf},
        outside=1.5,
    ),
    Row(
        jd.LowRankMultivariateNormal,
        {
            "loc": _RNG.normal(size=(3, 3)),
            "cov_factor": _RNG.normal(size=(3, 3, 2)),
            "cov_diag": _RNG.uniform(0.1, 2, (3, 3)),
        },
        LowRank,
        {"cov_diag": 0.0},
        fixed=None,
    ),
    Row(
        jd.RelaxedOneHotCategorical,
        {
            "temperature": [1.0, 2.0, 5.0],
            "logits": [[0.5, -1.0, 0.25], [2.0, 1.0, 0.5], [-1.0, 3.0, 1.0]],
        },
        Concrete,
        {"temperature": 0.0},
        outside=[0.5, 0.5, 0.0],
        has_moments=False,
    ),
    Row(
        functools.partial(jd.LKJCholesky, 3),
        {"concentration": [1.5, 4.0, 60.0]},
        Correlations,
        {"concentration": 0.0},
        outside=2 * np.eye(3),
        name="LKJCholesky",
    ),
    Row(
        jd.ZeroInflated.of(jd.Poisson),
        {"rate": [2.0, 5.0, 40.0], "gate": [0.3, 0.1, 0.7]},
        lambda rate, gate: oracles.gated(stats.poisson(rate), gate, drops_zero=False),
        {"gate": 1.5},
        outside=0.5,
    ),
    Row(
        jd.Hurdle.of(jd.NegativeBinomial),
        {"total_count": [2.0, 5.0, 0.8], "logits": [0.5, -1.0, 2.0], "gate": [0.3, 0.1, 0.7]},
        lambda total_count, logits, gate: oracles.gated(
            stats.nbinom(total_count, special.expit(-logits)), gate, drops_zero=True
        ),
        {"gate": -0.5},
        outside=-1.0,
        constant=(),
    ),
    Row(
        jd.Shifted.of(jd.Weibull),
        {"scale": [1.0, 30.0, 2.0], "concentration": [3.0, 4.0, 5.0], "shift": [0.5, -10.0, 1.0]},
        lambda scale, concentration, shift: stats.weibull_min(concentration, shift, scale),
        {"shift": np.inf},
        outside=0.25,
    ),
]
