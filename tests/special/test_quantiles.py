import functools

import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from scipy import special as scipy_special

from jaxdist.special.beta_quantile import beta_quantile_logit
from jaxdist.special.gamma_quantile import gamma_quantile
from tests.special import tail_checks as checks
from tests.special.tail_oracles import beta_tails, gamma_tails

ORDER = {np.float32: 2, np.float64: 0}


def both(signed):
    """Read a probability as the lower one, and its negative as the upper one."""
    upper, size = jnp.signbit(signed), jnp.where(jnp.signbit(signed), -signed, signed)
    return jnp.where(upper, 1 - size, size), jnp.where(upper, size, 1 - size)


def gamma(a, signed):
    return gamma_quantile(a, *both(signed))


def beta(a, b, signed):
    return beta_quantile_logit(a, b, *both(signed))


def evaluate(function, dtype, *columns):
    return checks.evaluate(function, ORDER[dtype], dtype, *columns)


def solve(tails, signed, start):
    """Take secant steps. The root does not depend on the start, which only saves time."""

    def residual(t):
        return tails(t)[int(signed < 0)] - mp.log(abs(signed))

    return mp.findroot(residual, (start, start + 1e-20), tol=mp.mpf(10) ** -52, verify=False)


def gamma_root(a, signed, start):
    return solve(lambda t: gamma_tails(a, mp.exp(t)), signed, start)


def beta_root(a, b, signed, start):
    def tails(t):
        near = 1 / (1 + mp.exp(abs(t)))
        return beta_tails(a, b, near) if t < 0 else beta_tails(b, a, near)[::-1]

    return solve(tails, signed, start)


def reference(root, finish, order, points, starts):
    """Follow each root from the one before, so that a small move takes few steps."""

    def oracle(latest, *point):
        latest[0] = root(*point, latest[0])
        return [finish(latest[0])]

    rows = [
        checks.reference(functools.partial(oracle, [mp.mpf(start)]), max(order, 1), *point[:, None])
        for point, start in zip(points.T, starts, strict=True)
    ]
    return [np.concatenate(part) for part in zip(*rows, strict=True)]


def sample_points(seed, size, dtype, parameters):
    rng = np.random.default_rng(seed)
    signed = checks.probabilities(rng, size) * rng.choice([-1, 1], size)
    return np.array([*(checks.concentrations(rng, size) for _ in range(parameters)), signed], dtype)


def check_gamma(points, dtype, order):
    points = points[:, evaluate(gamma, dtype, *points)[0][:, 0] > 1e-30]
    got = evaluate(gamma, dtype, *points)[: order + 1]
    want = reference(gamma_root, mp.exp, order, points, np.log(got[0][:, 0]))
    checks.assert_close(got, want, points, dtype)


def check_beta(points, dtype, order):
    got = evaluate(beta, dtype, *points)[: order + 1]
    want = reference(beta_root, mp.mpf, order, points, got[0][:, 0])
    checks.assert_close(got, want, points, dtype)


def test_gamma_quantile_and_derivatives_match_mpmath(dtype):
    check_gamma(sample_points(0, 27, dtype, 1), dtype, ORDER[dtype])


def test_beta_quantile_and_derivatives_match_mpmath(dtype):
    check_beta(sample_points(0, 18, dtype, 2), dtype, ORDER[dtype])


def test_far_tails_match_mpmath(dtype):
    signed = np.array([1, -1]) * np.finfo(dtype).tiny * 10
    check_gamma(checks.grid([1e-4, 0.3, 1.1, 20, 1e5], signed).astype(dtype), dtype, 0)
    check_beta(checks.grid([0.3, 1e3], [1.5, 1e6], signed).astype(dtype), dtype, 0)


def test_a_tiny_concentration_inverts_the_exponential_integral(dtype):
    x = np.array([1e-5, 0.3, 1.5, 8])
    got = evaluate(gamma, dtype, 1e-30, -1e-30 * scipy_special.exp1(x))[0][:, 0]
    np.testing.assert_allclose(got, x, rtol=128 * np.finfo(dtype).eps)  # log(q) is about -70.


def test_a_symmetric_logit_keeps_its_digits_near_zero(dtype):
    a, p = checks.grid([1e18, 1e30], [1e-30, 0.01, 0.25, 0.5])
    got = evaluate(beta, dtype, a, a, p)[0][:, 0]
    want = np.sqrt(2 / a) * scipy_special.ndtri(p)
    np.testing.assert_allclose(got, want, rtol=64 * np.finfo(dtype).eps)


@pytest.mark.parametrize(("function", "parameters"), [(gamma, 1), (beta, 2)])
def test_quantiles_rise_for_any_parameters(function, parameters, dtype):
    signed = [1e-36, 1e-10, 0.01, 0.4, -0.3, -1e-3, -1e-12, -1e-36]
    points = checks.grid(*[checks.CONCENTRATIONS] * parameters, signed)
    x = evaluate(function, dtype, *points)[0].reshape(-1, len(signed))
    assert np.isfinite(x).all()
    assert (np.diff(x) >= -4 * np.finfo(dtype).eps * np.abs(x[:, 1:])).all()


@pytest.mark.parametrize(("function", "parameters", "low"), [(gamma, 1, 0), (beta, 2, -np.inf)])
def test_end_points_are_exact_and_flat(function, parameters, low, dtype):
    points = checks.grid(*[checks.CONCENTRATIONS] * parameters, [0, 1])
    value, *derivatives = evaluate(function, dtype, *points)
    np.testing.assert_array_equal(value[:, 0], np.where(points[-1] == 0, low, np.inf))
    assert all((d == 0).all() for d in derivatives)


def test_an_underflowed_gamma_quantile_is_flat():
    results = evaluate(gamma, np.float32, *checks.grid([1e-30, 1e-3], [1e-9, 0.5]))
    assert all((result == 0).all() for result in results)


@pytest.mark.parametrize(("function", "parameters"), [(gamma, 1), (beta, 2)])
def test_invalid_arguments_give_nan_and_leave_their_neighbours_alone(function, parameters, dtype):
    points = checks.grid(*[[2, np.nan, -1, 0, np.inf]] * parameters, [0.3, np.nan, 1.5, -np.inf])
    value = evaluate(function, dtype, *points)[0]
    assert np.isnan(value[1:]).all()
    assert value[0] == evaluate(function, dtype, *points[:, :1])[0]
