import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest

from jaxdist.special import elementary, stirling

POSITIVE = np.concatenate([np.geomspace(1e-12, 1e12, 97), np.linspace(0.3, 3, 28)])
ABOVE_MINUS_ONE = np.concatenate([POSITIVE, -POSITIVE[POSITIVE < 0.99], [-0.41, -0.999]])


def gap(x):
    return x * mp.log(x) - x - mp.loggamma(x)


# The function, its oracle, the points, and the size below which the error counts as absolute.
CASES = [
    (elementary.log1p, mp.log1p, ABOVE_MINUS_ONE, 0),
    (elementary.log1mexp, lambda x: mp.log(-mp.expm1(x)), -POSITIVE[POSITIVE < 60], 0),
    (elementary.log1p_remainder, lambda x: (x - mp.log1p(x)) / x**2, ABOVE_MINUS_ONE, 0),
    (stirling.stirling_error, lambda x: mp.log(x / (2 * mp.pi)) / 2 - gap(x), POSITIVE, 0.1),
    (stirling.log_gamma_gap, gap, POSITIVE, 1),
    (stirling.log_minus_digamma, lambda x: mp.log(x) - mp.digamma(x), POSITIVE, 0),
]


@pytest.mark.parametrize(
    ("function", "oracle", "points", "floor"), CASES, ids=[case[0].__name__ for case in CASES]
)
def test_value_and_derivative_match_mpmath(function, oracle, points, floor, dtype):
    x = points.astype(dtype)
    value, slope = jax.jit(jax.vmap(jax.value_and_grad(function)))(jnp.asarray(x))
    with mp.workdps(80):
        want = np.array([float(oracle(mp.mpf(float(v)))) for v in x])
        want_slope = np.array(
            [float(mp.diff(oracle, float(v), h=abs(float(v)) * 1e-20)) for v in x]
        )
    eps = np.finfo(dtype).eps
    np.testing.assert_allclose(value, want, rtol=8 * eps, atol=8 * eps * floor)
    np.testing.assert_allclose(slope, want_slope, rtol=128 * eps)
