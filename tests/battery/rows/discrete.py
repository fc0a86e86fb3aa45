from types import SimpleNamespace

import numpy as np
from scipy import special, stats

import jaxdist as jd
from tests.battery.row import Row

CLASS_LOGITS = [[0.0, 1.0, -1.0], [5.0, 5.5, 4.0], [-2.0, -3.0, -1.0]]


def classes(probs):
    return stats.rv_discrete(values=(np.arange(len(probs)), probs / probs.sum()))


def beta_binomial(total_count, concentration1, concentration0):
    """SciPy's upper tail is `1 - cdf`. This one is the lower tail of the failures."""
    law = stats.betabinom(total_count, concentration1, concentration0)
    failures = stats.betabinom(total_count, concentration0, concentration1)
    law.sf = lambda x: failures.cdf(total_count - x - 1)
    return law


def _by_enumeration(law, trials):
    """SciPy's mass function, with the entropy summed over every outcome of three classes."""
    first, second = np.triu_indices(trials + 1)
    outcomes = np.stack([first, second - first, trials - second], -1)
    return SimpleNamespace(
        logpmf=law.logpmf,
        mean=law.mean,
        cov=law.cov,
        var=lambda: np.diag(law.cov()),
        entropy=lambda: special.entr(law.pmf(outcomes)).sum(),
    )


def multinomial(total_count, logits):
    trials = int(total_count)
    return _by_enumeration(stats.multinomial(trials, special.softmax(logits)), trials)


def dirichlet_multinomial(total_count, concentration):
    trials = int(total_count)
    return _by_enumeration(stats.dirichlet_multinomial(concentration, trials), trials)


ROWS = [
    Row(
        jd.Bernoulli,
        {"probs": [0.3, 0.05, 0.9]},
        lambda probs: stats.bernoulli(probs),
        {"probs": 1.5},
        outside=0.5,
    ),
    Row(
        jd.Binomial,
        {"total_count": [5, 40, 1000], "logits": [-0.8, 2.0, 0.1]},
        lambda total_count, logits: stats.binom(total_count, special.expit(logits)),
        {"total_count": 2.5},
        outside=6.0,
        fixed=("total_count",),
    ),
    Row(
        jd.Categorical,
        {"logits": CLASS_LOGITS},
        lambda logits: classes(special.softmax(logits)),
        {"logits": [0.0, np.inf, 0.0]},
        outside=3.0,
    ),
    Row(
        jd.Poisson,
        {"rate": [0.4, 7.0, 900.0]},
        lambda rate: stats.poisson(rate),
        {"rate": -1.0},
        outside=1.5,
    ),
    Row(
        jd.Geometric,
        {"probs": [0.3, 0.02, 0.85]},
        lambda probs: stats.geom(probs, loc=-1),
        {"probs": 0.0},
        outside=-1.0,
    ),
    Row(
        jd.NegativeBinomial,
        {"total_count": [0.7, 4.0, 30.0], "probs": [0.8, 0.5, 0.9]},
        lambda total_count, probs: stats.nbinom(total_count, 1 - probs),
        {"probs": 1.0},
        outside=0.5,
        constant=(),
    ),
    Row(
        jd.BetaBinomial,
        {
            "total_count": [5, 40, 300],
            "concentration1": [0.6, 2.0, 30.0],
            "concentration0": [0.8, 7.0, 12.0],
        },
        beta_binomial,
        {"concentration1": 0.0},
        outside=6.0,
        fixed=("total_count",),
    ),
    Row(
        jd.OneHotCategorical,
        {"logits": CLASS_LOGITS},
        lambda logits: multinomial(1, logits),
        {"logits": [0.0, np.nan, 0.0]},
        outside=[1.0, 1.0, 0.0],
    ),
    Row(
        jd.Multinomial,
        {"total_count": [3, 20, 500], "logits": CLASS_LOGITS},
        multinomial,
        {"total_count": -1.0},
        outside=[1.0, 1.0, 0.0],
        fixed=("total_count",),
    ),
    Row(
        jd.DirichletMultinomial,
        {"total_count": [3, 12, 30], "concentration": [[0.5, 1, 2], [5, 2, 3], [9, 4, 20]]},
        dirichlet_multinomial,
        {"concentration": [1.0, 0.0, 1.0]},
        outside=[2.5, 0.5, 0.0],
        fixed=("total_count",),
    ),
]
