import functools

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
from scipy import special, stats

from jaxdist.samplers.gamma import gamma, log_gamma
from jaxdist.samplers.gamma_derivative import gamma_elasticity
from tests.samplers.goodness import assert_fits, assert_mean, assert_uniform, repeated

KEY = jax.random.key(0)


def test_draws_follow_the_law(dtype):
    a = repeated([1e-36, 1e-8, 1e-3, 0.2, 0.999, 1, 1.5, 7, 300, 1e6, 1e10], dtype)
    both = jax.jit(lambda a: (gamma(KEY, a), log_gamma(KEY, a)))(a)
    assert both[0].dtype == both[1].dtype == dtype
    for shape, x, log_x in zip(np.asarray(a[:, 0], float), *np.asarray(both, float), strict=True):
        np.testing.assert_allclose(x, np.exp(log_x), rtol=64 * np.finfo(dtype).eps, atol=2e-38)
        if shape < 1e8:
            near_zero = np.exp(shape * np.minimum(log_x, 0) - special.gammaln(shape + 1))
            assert_uniform(np.where(log_x < -40, near_zero, special.gammainc(shape, x)), shape)
        else:
            # Each edge is halfway between two floats, and the skewness is only 2e-5.
            edges = shape + 1024 * (np.arange(-350, 350) + 0.5)
            assert_fits(x, stats.norm(shape, shape**0.5).cdf, edges, shape)


def test_invalid_concentrations_give_nan_and_extreme_ones_are_finite(dtype):
    info = np.finfo(dtype)
    a = repeated([np.nan, -1, 0, np.inf, info.tiny, 1e-30, 1e30, info.max / 2], dtype, 200)
    draw = jax.jit(
        lambda a: jax.jvp(lambda a: (gamma(KEY, a), log_gamma(KEY, a)), (a,), (a * 0 + 1,))
    )
    values, slopes = np.asarray(draw(a))
    assert np.isnan(values[:, :4]).all()
    assert np.isfinite(values[:, 4:]).all()
    assert np.isfinite(slopes[:, 4:]).all()
    np.testing.assert_allclose(values[0, 6:], a[6:], rtol=1e-6)
    np.testing.assert_allclose(slopes[0, 6:], 1, rtol=1e-6)


def test_gradient_through_a_softmax_is_finite_at_a_tiny_concentration():
    def shares(a):
        return jax.nn.softmax(log_gamma(KEY, a))

    jacobians = jax.jit(lambda a: (jax.jacrev(shares)(a), jax.jacfwd(shares)(a)))
    reverse, forward = jacobians(jnp.array([1e-36, 2, 3]))
    assert np.isfinite(reverse).all()
    assert reverse[1, 1] > 0
    np.testing.assert_allclose(forward, reverse, rtol=1e-5)


def exact_slope(a, x):
    """`d log(x) / da` from the power series of P, with enough digits for its cancellation."""
    score, term, total, n = mp.digamma(a + 1) - mp.log(x), 1 / a, 0, 1
    while n < x - a or term > mp.mpf(10) ** -70 / a:
        total += score * term
        score, term, n = score + 1 / (a + n), term * x / (a + n), n + 1
    return total


def asymptotic_slope(a, x):
    """Two terms of its expansion in `1 / a`, which solve the transport equation order by order."""

    def leading(t):
        return t / mp.expm1(t)

    t = mp.log(x / a) + mp.mpf(10) ** -30
    return (leading(t) + (0.5 + mp.diff(leading, t)) / mp.expm1(t) / a) / a


def reference_slope(a, x):
    return (exact_slope if a < 1e8 else asymptotic_slope)(mp.mpf(a), mp.mpf(x))


@functools.cache
def elasticity_table():
    small = [1e-30, 1e-3, 0.2, 0.99, 1, 1.4, 1.5, 2, 3, 10]
    points = [(a, x) for a in small for x in (1e-20, 0.3, 0.99, 1, 1.5, 3, 12, 45)]
    points += [(a, a + z * a**0.5) for a in (90, 3e3, 1e10, 1e14, 1e30) for z in (-9, -1, 0, 2, 9)]
    points = np.float32(points).astype(float)
    with mp.workdps(100):
        return *points.T, [float(a * reference_slope(a, x)) for a, x in points.tolist()]


def test_pathwise_derivative_matches_mpmath(dtype):
    a, x, want = elasticity_table()
    got = gamma_elasticity(*jnp.asarray([a, x, np.log(x)], dtype))
    np.testing.assert_allclose(got, want, rtol=8 * np.finfo(dtype).eps)


def test_second_derivative_of_a_draw_matches_mpmath(dtype):
    def orders(key, a):
        first = jax.value_and_grad(lambda a: log_gamma(key, a))
        (log_x, slope), (_, bend) = jax.jvp(first, (a,), (jnp.ones_like(a),))
        return log_x, gamma(key, a), slope, bend

    a = np.repeat([1e-6, 0.05, 0.7, 1, 2.5, 40, 3e3], 4).astype(dtype)
    results = jax.jit(jax.vmap(orders))(jax.random.split(KEY, a.size), jnp.asarray(a))
    eps = np.finfo(dtype).eps
    with mp.workdps(100):
        for shape, log_x, x, first, second in np.asarray([a, *results], float).T.tolist():
            x, step = mp.mpf(x) if shape >= 1 else mp.exp(log_x), mp.mpf(10) ** -30
            slope = exact_slope(mp.mpf(shape), x)
            bend = (exact_slope(shape + step, x * mp.exp(step * slope)) - slope) / step
            np.testing.assert_allclose(first, float(slope), rtol=8 * eps)
            # At a large a, this is a difference of terms that are larger by sqrt(a).
            np.testing.assert_allclose(second, float(bend), rtol=32 * eps * (1 + shape**0.5))


def test_derivatives_average_to_those_of_the_moments():
    def powers(a):
        x = gamma(KEY, a)
        return jnp.stack([x, x * x, jnp.log(x)])

    def slopes(a):
        return jax.jvp(powers, (a,), (jnp.ones_like(a),))[1]

    shapes = [0.4, 1, 3, 200]
    both = jax.jit(lambda a: jax.jvp(slopes, (a,), (jnp.ones_like(a),)))
    first, second = np.asarray(both(repeated(shapes, np.float32, 50_000)))
    for i, a in enumerate(shapes):
        for j, want in enumerate([1, 2 * a + 1, special.polygamma(1, a)]):
            assert_mean(first[j, i], want, (a, j))
        for j, want in enumerate([0, 2, special.polygamma(2, a)]):
            assert_mean(second[j, i], want, (a, j))
