"""Gaps between a convex function and its tangent, from which divergences are built.

Each is of second order in the distance between its arguments, so the textbook difference of
first-order terms would leave only rounding. Here each has a series or an integral instead.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdist.special.elementary import (
    in_log1p_series_range,
    is_double,
    log1p,
    log_or_minus_inf,
    saturating_exp,
)
from jaxdist.special.gauss_legendre import gauss_legendre
from jaxdist.special.saddle_point import log_ratio, unit_deviance
from jaxdist.special.stirling import stirling_error, stirling_error_at_reciprocal


def exp_remainder(x: Array) -> Array:
    """`exp(x) - 1 - x`."""
    near = abs(x) < 1
    return unit_deviance(
        jnp.where(near, jnp.expm1(jnp.where(near, x, 0)), saturating_exp(x) - 1), x
    )


def log_change(top: Array, bottom: Array, change: Array) -> Array:
    """`log(top / bottom)`, where `change = top - bottom` is known better than the two are."""
    near = in_log1p_series_range(change / bottom)
    return jnp.where(near, log1p(jnp.where(near, change, 0) / bottom), log_ratio(top, bottom))


def log_mass_ratio(x: Array, y: Array, change: Array | None = None) -> Array:
    """`log(x / y)` for masses that may be zero. It is `-inf` wherever `x` is."""
    both = (x > 0) & (y > 0)
    top, bottom = jnp.where(both, x, 1), jnp.where(both, y, 1)
    log = log_ratio(top, bottom) if change is None else log_change(top, bottom, change)
    return jnp.where(both, log, log_difference(log_or_minus_inf(x), log_or_minus_inf(y)))


def log_difference(log_x: Array, log_y: Array) -> Array:
    """`log_x - log_y`, which is `-inf` wherever `log_x` is."""
    return jnp.where(log_x == -jnp.inf, -jnp.inf, log_x - log_y)


def deviance(x: Array, y: Array, log_x_over_y: Array) -> Array:
    """`x log(x / y) - x + y`, which is never negative."""
    near = abs(log_x_over_y) < 1
    log = jnp.where(jnp.isinf(log_x_over_y), 1, log_x_over_y)
    value = jnp.where(near, x * exp_remainder(-jnp.where(near, log, 0)), x * (log - 1) + y)
    return jnp.where(log_x_over_y == jnp.inf, jnp.inf, value)


def taylor_remainder(bend: Callable[[Array], Array], like: Array) -> Array:
    """`f(1) - f(0) - f'(0)`, from `bend = f''`. Singularities must be a unit away from [0, 1]."""
    rule = jnp.asarray(gauss_legendre(12 if is_double(like) else 6), like.dtype)
    nodes, weights = rule.T.reshape(2, -1, *(1,) * like.ndim)
    return (weights * (1 - nodes) * bend(nodes)).sum(0)


def stirling_elasticity(x: Array) -> Array:
    """`x` times the derivative of `stirling_error`."""
    small = x < 1
    low, t = jnp.where(small, x, 1.0), 1 / jnp.where(small, x + 1, x)
    shifted = -jax.jvp(stirling_error_at_reciprocal, (t,), (t,))[1]
    recurrence = low * (log1p(low) - jnp.log(low)) - (low + 0.5) * t
    return jnp.where(small, shifted * low * t + recurrence, shifted)


def _gap_bend(x: Array) -> Array:
    """`x**2 trigamma(x) - x`, which lies between 1/2 and 1."""
    small = x < 1
    low, t = jnp.where(small, x, 1.0), 1 / jnp.where(small, x + 1, x)

    def slope_at(t: Array) -> Array:
        return jax.jvp(stirling_error_at_reciprocal, (t,), (jnp.ones_like(t),))[1]

    slope, curve = jax.jvp(slope_at, (t,), (t,))
    shifted = 0.5 + t * (2 * slope + curve)
    return jnp.where(small, 1 - low + (low * t) ** 2 * (shifted + low + 1), shifted)


def gap_divergence(a: Array, b: Array, change: Array | None = None) -> Array:
    """The divergence between gamma laws of one mean, with concentrations `a` and `b`.

    That is how far `log_gamma_gap` at `b` lies below its tangent at `a`. `change` is `b - a`.
    """
    a, b, change = jnp.broadcast_arrays(a, b, b - a if change is None else change)
    near = in_log1p_series_range(lax.stop_gradient(change / a))
    step = jnp.where(near, change, 0)[None]

    def bend(t: Array) -> Array:
        x = a[None] + t * step
        return (step / x) ** 2 * _gap_bend(x)

    errors = stirling_error(b) - stirling_error(a)
    far = change / a * (0.5 - stirling_elasticity(a)) - log_ratio(b, a) / 2 + errors
    return jnp.where(near, taylor_remainder(bend, a), far)
