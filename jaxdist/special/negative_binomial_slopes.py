"""The negative binomial log mass in its log mean and `tau = 1 / total_count`, with two derivatives.

A regression needs them for every observation at every step. By hand they take a sixth of the
operations that autodiff of the saddle-point form does, and they cancel no more than it. With

    residual = (k - mean) / (1 + mean tau),  pull = residual tau,  growth = 1 + k tau,

the mass is its peak over the mean, less two deviances, in `pull` and in `-residual / k`.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero

from jaxdist.special.derivatives import keep_rule
from jaxdist.special.elementary import in_log1p_series_range, log1p_remainder_series
from jaxdist.special.saddle_point import log_negative_binomial_mass
from jaxdist.special.stirling import stirling_error_and_slopes, stirling_error_of_inverse


def _with_two_slopes(function: Any, x: Array) -> tuple[Array, Array, Array]:
    ones = jnp.ones_like(x)
    (value, slope), (_, bend) = jax.jvp(lambda x: jax.jvp(function, (x,), (ones,)), (x,), (ones,))
    return value, slope, bend


@jax.jit
def _expansion(k: Array, mean: Array, log_mean: Array, tau: Array) -> tuple[Array, tuple, tuple]:
    """The value, the two slopes, and the three second derivatives."""
    shrink, growth, is_zero = 1 / (1 + mean * tau), 1 + k * tau, k == 0
    residual, share, slack = (k - mean) * shrink, mean * shrink, 1 / growth
    pull, ratio = residual * tau, growth * shrink

    # `(pull - log1p(pull)) / pull**2` and its slope.
    near = in_log1p_series_range(pull)
    small, inverse = jnp.where(near, pull, 0.0), 1 / jnp.where(near, 1.0, pull)
    series, series_slope = jax.jvp(log1p_remainder_series, (small,), (jnp.ones_like(small),))
    remainder = jnp.where(near, series, (1 - jnp.log(ratio) * inverse) * inverse)
    far_slope = ((1 + mean * tau) * slack - 2 * remainder) * inverse
    remainder_slope = jnp.where(near, series_slope, far_slope)

    per_count = 1 / jnp.maximum(k, 1)
    excess = -residual * per_count
    is_close = in_log1p_series_range(excess)
    close = jnp.where(is_close, excess, 0.0)
    is_tiny = mean < 1e-20
    log_quotient = jnp.log(jnp.where(is_tiny, 1.0, mean) * ratio * per_count)
    log_quotient += jnp.where(is_tiny & ~is_zero, log_mean, 0.0)
    deviance = jnp.where(
        is_close, -residual * close * log1p_remainder_series(close), -residual - k * log_quotient
    )

    # Stirling's errors, of `k + 1 / tau`, of `1 / tau` and of `k`. They all vanish at `k = 0`.
    both = stirling_error_and_slopes(jnp.where(is_zero, 0.0, tau * slack))
    own = _with_two_slopes(stirling_error_of_inverse, tau)
    errors = both[0] - own[0] - stirling_error_and_slopes(per_count)[0]
    peak = errors - jnp.log(2 * math.pi * growth * jnp.maximum(k, 1)) / 2
    lean, squared = k * slack, slack * slack
    peak_slope = both[1] * squared - own[1] - lean / 2
    peak_bend = (both[2] * squared - 2 * both[1] * lean) * squared - own[2] + lean * lean / 2
    peak, peak_slope, peak_bend = (
        jnp.where(is_zero, 0.0, x) for x in (peak, peak_slope, peak_bend)
    )

    value = peak - jnp.where(is_zero, share, deviance) - residual * pull * remainder
    square = residual * residual
    tau_bend = square * (residual * shrink * remainder_slope - 2 * share * remainder) + peak_bend
    slopes = residual, square * remainder + peak_slope
    return value, slopes, (-share * ratio, -share * residual, tau_bend)


@jax.custom_jvp
def _slopes(k: Array, mean: Array, log_mean: Array, tau: Array) -> tuple[Array, Array]:
    return _expansion(k, mean, log_mean, tau)[1]


@jax.custom_jvp
def log_mass_by_mean(k: Array, mean: Array, log_mean: Array, tau: Array) -> Array:
    """`log_negative_binomial_mass`, for a `mean` that moves only with `log_mean`."""
    return _expansion(k, mean, log_mean, tau)[0]


def _moves(tangents: Any, of_log_mean: Array, of_tau: Array) -> Array:
    pairs = zip(tangents[2:], (of_log_mean, of_tau), strict=True)
    terms = [move * slope for move, slope in pairs if not isinstance(move, SymbolicZero)]
    return sum(terms[1:], terms[0]) if terms else jnp.zeros_like(of_tau)


def _by_autodiff(function: Any, primals: Any, tangents: Any) -> Any:
    """The rules by hand leave out the count, which only a derivative in the data moves."""
    pairs = zip(primals, tangents, strict=True)
    filled = tuple(jnp.zeros_like(x) if isinstance(t, SymbolicZero) else t for x, t in pairs)
    return jax.jvp(function, primals, filled)


def _log_mass_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    if not isinstance(tangents[0], SymbolicZero):
        return _by_autodiff(log_negative_binomial_mass, primals, tangents)
    return keep_rule(log_mass_by_mean)(*primals), _moves(tangents, *keep_rule(_slopes)(*primals))


def _slopes_jvp(primals: Any, tangents: Any) -> Any:
    if not isinstance(tangents[0], SymbolicZero):
        return _by_autodiff(lambda *point: _expansion(*point)[1], primals, tangents)
    _, slopes, (of_mean, mixed, of_tau) = _expansion(*primals)
    return slopes, (_moves(tangents, of_mean, mixed), _moves(tangents, mixed, of_tau))


log_mass_by_mean.defjvp(_log_mass_jvp, symbolic_zeros=True)
_slopes.defjvp(_slopes_jvp, symbolic_zeros=True)
