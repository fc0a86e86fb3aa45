import numpy as np
from scipy import special, stats

import jaxdist as jd
from tests.battery.row import Row

CLASS_PROBS = [[0.2, 0.3, 0.5], [0.7, 0.1, 0.2], [0.25, 0.65, 0.1]]
CLASS_LOGITS = [[0.0, 1.0, -1.0], [5.0, 5.5, 4.0], [-2.0, -3.0, -1.0]]


def classes(probs):
    return stats.rv_discrete(values=(np.arange(len(probs)), probs / probs.sum()))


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
]
