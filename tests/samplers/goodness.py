"""Goodness-of-fit checks, in float64, for the seeded tests of the samplers."""

import jax.numpy as jnp
import numpy as np
from scipy import stats

DRAWS = 100_000
# About 300 checks share the suite, so that a correct sampler fails one for 1 seed in 300.
LEVEL = 1e-5


def repeated(values, dtype, count=DRAWS):
    """One row of `count` copies for each value."""
    return jnp.asarray(np.repeat(np.asarray(values, dtype)[:, None], count, axis=1))


def assert_counts_fit(observed, probabilities, label):
    """Pearson's test, with each bin that expects fewer than 10 draws merged into a neighbour."""
    expected = np.asarray(probabilities) * np.sum(observed)
    group = np.clip(np.cumsum(expected >= 10) - 1, 0, None)
    observed, expected = np.bincount(group, observed), np.bincount(group, expected)
    statistic = np.sum((observed - expected) ** 2 / expected)
    assert stats.chi2.sf(statistic, max(len(expected) - 1, 1)) > LEVEL, label


def assert_fits(draws, cdf, edges, label):
    """Compare the shares of the draws that are at most each edge with `cdf(edges)`."""
    edges = np.unique(edges)
    observed = np.bincount(np.searchsorted(edges, draws), minlength=len(edges) + 1)
    assert_counts_fit(observed, np.diff(cdf(edges), prepend=0, append=1), label)


def assert_uniform(levels, label):
    """The bins are equal in normal scores, so that the tails have their own."""
    assert np.isfinite(levels).all(), label
    assert_fits(levels, lambda u: u, stats.norm.cdf(np.linspace(-3.6, 3.6, 37)), label)


def assert_mean(values, want, label):
    values = np.asarray(values, float)
    allowed = stats.norm.isf(LEVEL / 2) * values.std() / np.sqrt(values.size)
    assert abs(values.mean() - want) <= allowed, label
