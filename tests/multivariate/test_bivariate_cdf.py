"""The bivariate Gaussian cdf, against an integral of a different form in float64."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import jaxdist as jd

BOUNDS = [-40.0, -6.0, -1.0, 0.0, 2.0**-10, 1.0, 1.0 + 2.0**-10, 5.0]
# The ratio of the factor's last two entries. At 1e4 the correlation rounds to 1 in float32.
SLOPES = [-1e4, -30.0, -1.0, 0.0, 0.25, 30.0, 1e4]


def integral(h, k, slope):
    """Of `density(x) P(Y <= k | x)`, on panels that shrink toward each place where it turns."""
    size = np.hypot(1, slope)
    turns = [h, 0, k * slope / size] + ([k * size / slope] if slope else [])
    steps = np.append(0, 1.6 ** np.arange(-58.0, 10))
    edges = np.unique(np.minimum(np.add.outer(turns, np.append(steps, -steps)) - h, 0))
    nodes, weights = np.polynomial.legendre.leggauss(12)
    half = np.diff(edges)[:, None] / 2
    t = edges[1:, None] - half * (1 + nodes)
    terms = stats.norm.logpdf(h + t) + special.log_ndtr((k * size - slope * h) - slope * t)
    return special.logsumexp(terms, b=half * weights)


def law_with(slope):
    """Unit variances, so that the bounds are the standard scores."""
    zero, size = jnp.zeros_like(slope), jnp.hypot(1, slope)
    factor = jnp.stack(
        [jnp.stack([zero + 1, zero], -1), jnp.stack([slope, zero + 1], -1) / size[..., None]], -2
    )
    return jd.MultivariateNormal(jnp.zeros(2, slope.dtype), scale_tril=factor)


def test_tails_and_extreme_correlations(dtype):
    rows = np.array(list(itertools.product(BOUNDS, BOUNDS, SLOPES)), dtype)
    got = jax.jit(lambda rows: law_with(rows[:, 2]).log_cdf(rows[:, :2]))(rows)
    want = np.array([integral(*row) for row in rows.astype(float)])
    # Rounding a standard score moves the answer by this much.
    h, k, slope = rows.T.astype(float)
    size = np.hypot(1, slope)
    pull = np.exp(stats.norm.logpdf(k) + special.log_ndtr(h * size - slope * k) - want)
    allowed = 16 * np.finfo(dtype).eps * (1 + abs(want) + abs(k) * pull)
    np.testing.assert_array_less(abs(got - want), allowed)


def test_orthants_infinite_bounds_and_the_upper_tail():
    law = jd.MultivariateNormal([1.0, 2.0], covariance_matrix=[[4.0, 1.0], [1.0, 1.0]])
    inf = np.inf
    x = np.array([[1, 2], [inf, 3], [inf, inf], [-inf, 0], [1e30, 2], [np.nan, 0]], np.float32)
    cdf, sf = jax.jit(lambda law, x: (law.cdf(x), law.sf(x)))(law, x)
    np.testing.assert_allclose(cdf, [1 / 3, special.ndtr(1), 1, 0, 0.5, np.nan], rtol=1e-6)
    np.testing.assert_allclose(sf, [1 / 3, 0, 0, special.ndtr(2), 0, np.nan], rtol=1e-6)
    with pytest.raises(NotImplementedError, match=r"MultivariateNormal has no cdf.*two"):
        jd.MultivariateNormal(np.zeros(3), scale_tril=np.eye(3)).cdf(np.zeros(3))


def test_gradients():
    rows = np.array([[0.5, -1, 0.75], [-9, -8, -2], [0, 0, 0], [np.inf, 1, 3]], np.float32)
    got = jax.jit(jax.grad(lambda r: law_with(r[:, 2]).log_cdf(r[:, :2]).sum()))(rows)
    points = np.minimum(rows.astype(float), 30)
    want = [
        [(integral(*p + e) - integral(*p - e)) / 2e-5 for e in 1e-5 * np.eye(3)] for p in points
    ]
    np.testing.assert_allclose(got, want, rtol=2e-4, atol=1e-7)
