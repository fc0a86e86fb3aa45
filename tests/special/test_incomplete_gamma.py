import jax
import jax.numpy as jnp
import numpy as np
from scipy import special as scipy_special

from jaxdist.special.incomplete_gamma import log_gamma_tails
from tests.special import tail_checks as checks
from tests.special.tail_oracles import gamma_tails

ORDER = {np.float32: 2, np.float64: 1}


def evaluate(dtype, a, x):
    return checks.evaluate(log_gamma_tails, ORDER[dtype], dtype, a, x)


def sample_points(seed, size, dtype):
    rng = np.random.default_rng(seed)
    a, p = checks.concentrations(rng, size), checks.probabilities(rng, size)
    lower = rng.random(size) < 0.5
    x = np.where(lower, scipy_special.gammaincinv(a, p), scipy_special.gammainccinv(a, p))
    x = np.where(x > 1e-15, x, checks.log_uniform(rng, 0.2, 5, size))
    return np.array([a, x], dtype)


def test_tails_and_derivatives_match_mpmath(dtype):
    seams = checks.grid([1e-3, 0.999, 1, 2, 2.001, 3], [0.999, 1, 1.001, 2, 2.001, 3])
    points = np.concatenate([sample_points(0, 90, dtype), seams.astype(dtype)], axis=1)
    want = checks.reference(gamma_tails, ORDER[dtype], *points)
    checks.assert_close(evaluate(dtype, *points), want, points, dtype)


def test_extreme_arguments_match_mpmath(dtype):
    points = checks.grid(checks.CONCENTRATIONS, [1e-36, 1e-8, 0.6, 4, 1e8, 3e15, 3e30, 1e38])
    points = points.astype(dtype)
    value, slopes, *_ = evaluate(dtype, *points)
    checks.assert_close([value], checks.reference(gamma_tails, 1, *points), points, dtype)
    assert not np.isnan(slopes).any()


def test_a_huge_concentration_has_its_median_at_the_mean(dtype):
    a = np.array([1e16, 1e22, 1e30])
    value, slopes, *_ = evaluate(dtype, a, a)
    want = np.log(0.5 + np.outer(1 / np.sqrt(18 * np.pi * a), [1, -1]))
    eps = np.finfo(dtype).eps
    np.testing.assert_allclose(value, want, atol=64 * eps)
    np.testing.assert_allclose(slopes[:, 0, 1], np.sqrt(2 / np.pi / a), rtol=64 * eps + 1e-8)


def test_end_points_are_exact_and_flat(dtype):
    a, x = checks.grid(checks.CONCENTRATIONS, [0, np.inf])
    value, *derivatives = evaluate(dtype, a, x)
    np.testing.assert_array_equal(value, np.where(x[:, None] == 0, [-np.inf, 0], [0, -np.inf]))
    assert all((d == 0).all() for d in derivatives)


def test_invalid_arguments_give_nan(dtype):
    bad_a = checks.grid([np.nan, -1, 0, np.inf], [0, 1, np.inf])
    bad_x = checks.grid([0.5, 3], [np.nan, -1, -np.inf])
    assert np.isnan(evaluate(dtype, *np.concatenate([bad_a, bad_x], axis=1))[0]).all()


def test_the_logarithm_stands_in_for_an_underflowed_point():
    def lower(log_x):
        return log_gamma_tails(jnp.float32(0.125), jnp.exp(log_x), log_x)[0]

    log_x = np.array([-1000, -100, -86, -30, -25], np.float32)
    value, slope = jax.jit(jax.vmap(jax.value_and_grad(lower)))(log_x)
    np.testing.assert_allclose(value, log_x / 8 - scipy_special.gammaln(1.125), rtol=1e-6)
    np.testing.assert_allclose(slope, 0.125, rtol=1e-6)


def test_the_curvature_survives_far_in_the_upper_tail():
    """There `log Q` is `(a - 1) log(x) - x - lgamma(a)`."""
    curvatures = evaluate(np.float32, 2, [1e10, 1e20, 1e30])[2]
    np.testing.assert_allclose(curvatures[:, 1, 0, 0], 1 - np.pi**2 / 6, rtol=1e-5)
