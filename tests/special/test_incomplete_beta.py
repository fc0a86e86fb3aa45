import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
from scipy import special as scipy_special

from jaxdist.special.incomplete_beta import log_beta_tails
from tests.special import tail_checks as checks
from tests.special.tail_oracles import beta_tails

ORDER = {np.float32: 2, np.float64: 1}


def tails(a, b, x):
    return log_beta_tails(a, b, x, 1 - x)


def evaluate(dtype, a, b, x):
    return checks.evaluate(tails, ORDER[dtype], dtype, a, b, x)


def sample_points(seed, size, dtype):
    rng = np.random.default_rng(seed)
    a, b = checks.concentrations(rng, size), checks.concentrations(rng, size)
    p, lower = checks.probabilities(rng, size), rng.random(size) < 0.5
    x = np.where(lower, scipy_special.betaincinv(a, b, p), scipy_special.betainccinv(a, b, p))
    x = np.where(
        (x > 1e-15) & (x < 1 - 1e-6), x, rng.uniform(0.1, 0.9, size) / np.maximum(1, b / 3)
    )
    return np.array([a, b, x], dtype)


def test_tails_and_derivatives_match_mpmath(dtype):
    seams = checks.grid([0.01, 1, 4.1], [1, 2.01, 4.01], [0.5, 0.501])
    points = np.concatenate([sample_points(0, 60, dtype), seams.astype(dtype)], axis=1)
    want = checks.reference(beta_tails, ORDER[dtype], *points)
    checks.assert_close(evaluate(dtype, *points), want, points, dtype)


def test_extreme_arguments_match_mpmath(dtype):
    sizes = [1e-30, 1e-4, 1, 7, 1e15, 1e30]
    points = checks.grid(sizes, sizes, [3e-31, 4e-15, 0.3, 0.99]).astype(dtype)
    value, slopes, *_ = evaluate(dtype, *points)

    def oracle(*point):
        with mp.workdps(130):  # The log-gamma values are 1e32, and a tail can be 1e-60.
            return beta_tails(*point)

    want = checks.reference(oracle, 1, *points)
    checks.assert_close([value], want, points, dtype, through_log=True)
    assert not np.isnan(slopes).any()


def test_end_points_are_exact_and_flat(dtype):
    a, b, x = checks.grid(checks.CONCENTRATIONS, checks.CONCENTRATIONS, [0, 1])
    value, *derivatives = evaluate(dtype, a, b, x)
    np.testing.assert_array_equal(value, np.where(x[:, None] == 0, [-np.inf, 0], [0, -np.inf]))
    assert all((d == 0).all() for d in derivatives)


def test_invalid_arguments_give_nan(dtype):
    bad = [np.nan, -1, 0, np.inf]
    points = [
        checks.grid(bad, [2], [0, 0.3, 1]),
        checks.grid([2], bad, [0, 0.3, 1]),
        checks.grid([2], [3], [np.nan, -0.1, 1.1, np.inf, -np.inf]),
    ]
    assert np.isnan(evaluate(dtype, *np.concatenate(points, axis=1))[0]).all()


def test_the_smaller_side_and_its_logarithm_are_the_ones_used():
    """`I_x(a, 1) = x**a` and `1 - I_x(1, b) = y**b`, where `x` or `y` rounds to 1 or underflows."""

    def power(logit, a, b):
        log_x, log_y = jax.nn.log_sigmoid(logit), jax.nn.log_sigmoid(-logit)
        lower, upper = log_beta_tails(a, b, jnp.exp(log_x), jnp.exp(log_y), log_x, log_y)
        return jnp.where(b == 1, lower, upper)

    logit, side = checks.grid([-200, -86, -30, -20, 0, 20, 30], [1, -1]).astype(np.float32)
    a, b = np.where(side > 0, np.float32([[1e3], [1]]), np.float32([[1], [1e3]]))
    value, slope = jax.jit(jax.vmap(jax.value_and_grad(power)))(side * logit, a, b)
    np.testing.assert_allclose(value, 1e3 * scipy_special.log_expit(logit), rtol=1e-5)
    np.testing.assert_allclose(slope, 1e3 * side * scipy_special.expit(-logit), rtol=1e-5)
