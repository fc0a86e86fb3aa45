"""Both log tails of the regularized incomplete gamma function.

Near zero the lower tail is a power series (DLMF 8.7.1). Elsewhere, put `t = x exp(s)` in the
integral that runs from `x` away from `a`. With `s` of that side's sign it becomes

    x**a exp(-x) / gamma(a)  *  integral of exp(-(x - a) s - x (exp(s) - 1 - s)) ds,

in which nothing cancels. A fixed quadrature rule takes the place of both the usual continued
fraction and the usual expansion for large `a`.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdist.special.derivatives import divide, forward_derivatives, known_exp, log, with_value
from jaxdist.special.elementary import is_double, log1p
from jaxdist.special.rising_factorial import log_factorial_of_fraction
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
    power_series,
)


def _is_upper(a: Array, x: Array) -> Array:
    return (x >= a) & ~in_series_range(x, x < a)


def _log_unit(a: Array, x: Array) -> tuple[Array, Array]:
    """Whether `x` is in the bulk of a narrow law, and there the log of `a`, its unit."""
    is_narrow = (a > 100) & (abs(x - a) < a / 2)
    return is_narrow, jnp.log(jnp.where(is_narrow, a, 1.0))


def _log_mass_and_hazard(a: Array, position: Array, log_x: Array, x: Array) -> tuple[Array, Array]:
    """`position` is the log of `x` in its unit, and `x` moves only with that and `a`.

    A fit moves `a` and `x` together. The second derivatives in each alone are about `a`, and
    would cancel to about 1.
    """
    terms, nodes = (24, 36) if is_double(a) else (14, 14)
    is_narrow, log_unit = _log_unit(a, x)
    relative = jnp.where(is_narrow, divide(x - a, a), 0.0)
    relative = with_value(known_exp(position, 1 + lax.stop_gradient(relative)), relative)
    log_x = with_value(position + log_unit, log_x)
    x = known_exp(log_x, x)
    excess = with_value(jnp.where(is_narrow, a * relative, x - a), x - a)
    log_kernel = log_gamma_gap(a) - deviance(a, log_x, x, excess)

    series = power_series(a, lambda _: -x, terms)
    # log(x**a / gamma(1 + a)). For a small `a` the upper tail is made of its last digits.
    log_power = jnp.where(
        a < 1, a * log_x - log_factorial_of_fraction(a), log_kernel + x - jnp.log(a)
    )

    side = jnp.where(x < a, -1, 1).astype(a.dtype)
    slope = side * excess
    integral = decay_integral(lambda s: slope * s + x * exp_remainder(side * s), slope, x, nodes)

    near_zero = in_series_range(x, x < a)
    return (
        jnp.where(near_zero, log_power + log1p(series), log_kernel + log(integral)),
        jnp.where(near_zero, a * jnp.exp(-x) / (1 + series), divide(jnp.ones_like(a), integral)),
    )


_differentiable = forward_derivatives(_log_mass_and_hazard, 2)


def gamma_tail(a: Array, log_x: Array, x: Array) -> Tail:
    """The well conditioned tail, for valid arguments of one shape. `x` moves with `log_x`."""
    log_mass, hazard = _differentiable(a, log_x - _log_unit(a, x)[1], log_x, x)
    return Tail(log_mass, hazard, _is_upper(a, x))


@jax.jit
def log_gamma_tails(a: Array, x: Array, log_x: Array | None = None) -> tuple[Array, Array]:
    """Return `log P(a, x)` and `log Q(a, x)`, each to relative precision.

    Args:
        a: The concentration. Anything but a positive, finite number gives NaN.
        x: The point. A negative one gives NaN.
        log_x: Its logarithm, which stands in where `x` is tiny or has underflowed.
    """
    a, x, log_x = jnp.broadcast_arrays(a, x, best_log(x, log_x))
    valid = is_concentration(a) & (x >= 0) & ~jnp.isnan(log_x)
    at_start, at_end = log_x == -jnp.inf, x == jnp.inf
    inside = valid & ~at_start & ~at_end
    tail = gamma_tail(
        jnp.where(inside, a, 1.0), jnp.where(inside, log_x, 0.0), jnp.where(inside, x, 1.0)
    )
    return both_tails(tail, at_start, at_end, valid)
