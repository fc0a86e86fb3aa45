"""Both log tails of the regularized incomplete beta function.

By symmetry `x <= 1/2`, so that `y = 1 - x` loses nothing. Near zero the lower tail is a power
series (DLMF 8.17.7). Elsewhere, move the logit of `x` by `s` in the integral that runs away from
the mean. With `s` of that side's sign, and `E(s) = exp(s) - 1 - s`, it becomes

    x**a y**b / B(a, b)  *  integral of exp(-(b x - a y) s) / (1 + x E(y s) + y E(-x s))**(a + b),

in which nothing cancels. A fixed quadrature rule takes the place of both the usual continued
fraction and the usual expansions for large parameters.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.special.derivatives import divide, forward_derivatives, known_exp, log, with_value
from jaxdist.special.elementary import is_double, log1p
from jaxdist.special.rising_factorial import log_rising_over_power
from jaxdist.special.stirling import log_gamma_gap
from jaxdist.special.tail_sums import (
    Tail,
    best_log,
    both_tails,
    decay_integral,
    deviance,
    exp_remainder,
    in_series_range,
    is_concentration,
    log_of,
    power_series,
)


def _log_kernel(a: Array, b: Array, log_x: Array, x: Array, log_y: Array, excess: Array) -> Array:
    """`log(x**a y**b / B(a, b))` in saddle-point form. Like terms are stacked to compile once."""
    total = a + b
    gaps = log_gamma_gap(jnp.stack([a, b, total]))
    deviances = deviance(
        jnp.stack([a, b]),
        jnp.stack([log_x, log_y]) + jnp.log(total)[None],
        jnp.stack([x, 1 - x]) * total[None],
        jnp.stack([excess, -excess]),
    )
    return gaps[0] + gaps[1] - gaps[2] - deviances[0] - deviances[1]


def _log_small_power(a: Array, b: Array, log_x: Array, x: Array) -> Array:
    """`log(x**a / (a B(a, b)))` for `a <= 1`, where the upper tail is made of its last digits."""
    rising = log_rising_over_power(jnp.stack([b, jnp.zeros_like(b)]), jnp.stack([a, a]))
    share = jnp.where(a < b, log1p(divide(a, b)), log_of(1 + a / b, jnp.log(a + b) - jnp.log(b)))
    return a * log_of(x * (1 + b), log_x + log1p(b)) + (rising[0] - rising[1]) - share


def _log_mass_and_hazard(
    a: Array, b: Array, log_x: Array, x: Array, excess: Array
) -> tuple[Array, Array]:
    terms, nodes = (54, 42) if is_double(a) else (25, 16)
    x = known_exp(log_x, x)
    y, log_y, total = 1 - x, log1p(-x), a + b
    excess = with_value(b * x - a * y, excess)
    log_kernel = _log_kernel(a, b, log_x, x, log_y, excess)

    series = power_series(a, lambda k: (k - b) * x, terms)
    log_power = jnp.where(
        a < 1, _log_small_power(a, b, log_x, x), log_kernel - b * log_y - jnp.log(a)
    )

    side = jnp.where(excess < 0, -1, 1).astype(a.dtype)
    slope = side * excess

    def exponent(s: Array) -> Array:
        bend = x * exp_remainder(side * y * s) + y * exp_remainder(-side * x * s)
        return slope * s + total * log1p(bend)

    integral = decay_integral(exponent, slope, total * x * y, nodes)

    near_zero = in_series_range(b * x, excess < 0)
    return (
        jnp.where(near_zero, log_power + log1p(series), log_kernel + log(integral)),
        jnp.where(
            near_zero, a * jnp.exp(b * log_y) / (1 + series), divide(jnp.ones_like(a), integral)
        ),
    )


_differentiable = forward_derivatives(_log_mass_and_hazard, 3)


def beta_tail(
    a: Array, b: Array, mirrored: Array, log_near: Array, near: Array, excess: Array
) -> Tail:
    """The well conditioned tail, for valid arguments of one shape.

    Args:
        a: The power of `x`.
        b: The power of `y = 1 - x`.
        mirrored: Whether `y` is the smaller of the two.
        log_near: The logarithm of the smaller one. It alone carries the point's derivatives.
        near: The smaller one.
        excess: `b x - a y`, which is zero at the mean.
    """
    a, b = jnp.where(mirrored, b, a), jnp.where(mirrored, a, b)
    excess = jnp.where(mirrored, -excess, excess)
    log_mass, hazard = _differentiable(a, b, log_near, near, excess)
    is_upper = (excess >= 0) & ~in_series_range(b * near, excess < 0)
    return Tail(log_mass, hazard, is_upper != mirrored)


@jax.jit
def log_beta_tails(
    a: Array, b: Array, x: Array, y: Array, log_x: Array | None = None, log_y: Array | None = None
) -> tuple[Array, Array]:
    """Return `log I_x(a, b)` and `log(1 - I_x(a, b))`, each to relative precision.

    Args:
        a: The power of `x`. Anything but a positive, finite number gives NaN.
        b: The power of `y`, likewise.
        x: The point. A negative one gives NaN.
        y: `1 - x`, likewise. The value and the derivatives come from the smaller of the two.
        log_x: The logarithm of `x`, which stands in where `x` is tiny or has underflowed.
        log_y: The same for `y`.
    """
    a, b, x, y, log_x, log_y = jnp.broadcast_arrays(
        a, b, x, y, best_log(x, log_x), best_log(y, log_y)
    )
    mirrored = y < x
    near, log_near = jnp.where(mirrored, y, x), jnp.where(mirrored, log_y, log_x)
    valid = is_concentration(a) & is_concentration(b) & (x >= 0) & (y >= 0) & ~jnp.isnan(log_near)
    at_edge = log_near == -jnp.inf
    inside = valid & ~at_edge
    excess = jnp.where(inside, b * x - a * y, 0.0)
    a, b = jnp.where(inside, a, 1.0), jnp.where(inside, b, 1.0)
    log_near, near = jnp.where(inside, log_near, -math.log(2)), jnp.where(inside, near, 0.5)
    tail = beta_tail(a, b, mirrored, log_near, near, excess)
    return both_tails(tail, at_edge & ~mirrored, at_edge & mirrored, valid)
