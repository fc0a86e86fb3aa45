import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
from scipy import special, stats

from jaxdist.samplers.von_mises import von_mises, von_mises_slope
from tests.samplers.goodness import assert_fits, assert_mean, repeated

KEY = jax.random.key(0)


def test_draws_follow_the_law(dtype):
    valid = [0, 1e-30, 1e-5, 0.3, 2, 30, 1e4, 1e9, 1e30, np.finfo(np.float32).max]
    draws = von_mises(KEY, repeated([np.nan, -1, np.inf, *valid], dtype))
    assert draws.dtype == dtype
    assert np.isnan(draws[:3]).all()
    for k, x in zip(valid, np.asarray(draws[3:], float), strict=True):
        assert (np.abs(x) < np.pi).all()
        law = stats.vonmises(max(k, 1e-300)) if k < 1e8 else stats.norm(0, float(k) ** -0.5)
        assert_fits(x, law.cdf, np.linspace(-1, 1, 41) * min(3.1, 4 / (k + 1) ** 0.5), k)


def exact_slope(k, x):
    """`-(dF/dk) / p(x)`, integrated from 0 with enough digits for its cancellation."""
    ratio = mp.besseli(1, k) / mp.besseli(0, k)

    def integrand(u):
        return (1 + k) * (mp.cos(u * x) - ratio) * mp.exp(k * (mp.cos(u * x) - mp.cos(x)))

    return -x * mp.quad(integrand, [0, 1], method="gauss-legendre") / (1 + k)


def test_pathwise_derivative_matches_mpmath(dtype):
    points = [(k, x) for k in (0, 1e-6, 0.5, 3, 11) for x in (1e-6, -0.4, 1.2, -2.2, 3.1415925)]
    points += [(k, z / k**0.5) for k in (30, 1e4, 1e20) for z in (0.01, -0.99, 1.01, -3, 8)]
    points = np.float32(points).astype(float)
    with mp.workdps(60):
        want = [float(exact_slope(*map(mp.mpf, point))) for point in points.tolist()]
    got = von_mises_slope(*jnp.asarray(points.T, dtype))
    np.testing.assert_allclose(got, want, rtol=8 * np.finfo(dtype).eps)


def test_derivatives_average_to_those_of_the_mean_cosine():
    slopes = jax.grad(lambda k: jnp.cos(von_mises(KEY, k)).sum())
    both = jax.jit(lambda k: jax.jvp(slopes, (k,), (jnp.ones_like(k),)))
    concentrations = [1e-4, 0.7, 5, 300]
    first, second = np.asarray(both(repeated([*concentrations, 0, 1e30], np.float32, 20_000)))
    assert np.isfinite([first, second]).all()
    for i, k in enumerate(concentrations):
        ratio = special.i1e(k) / special.i0e(k)
        slope = 1 - ratio / k - ratio**2
        assert_mean(first[i], slope, k)
        assert_mean(second[i], ratio / k**2 - slope / k - 2 * ratio * slope, k)
