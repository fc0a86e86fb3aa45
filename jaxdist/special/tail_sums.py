"""The series and the quadrature that the incomplete gamma and beta functions share.

Both take a fixed number of steps. That bounds the cost, and it makes the derivatives converge
along with the value, which a test on the value would not: at integer parameters a sum can end
while its derivative goes on.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdist.special.derivatives import divide, with_value
from jaxdist.special.elementary import (
    in_log1p_series_range,
    is_double,
    log1mexp,
    log1p_remainder_series,
    log_or_minus_inf,
    polynomial,
)
from jaxdist.special.gauss_legendre import gauss_legendre


class Tail(NamedTuple):
    """The tail that is well conditioned at a point. The other one follows from it.

    Attributes:
        log_mass: Its log probability, to relative precision even where that is near zero.
        hazard: The size of the slope of `log_mass` in `log(x)` for gamma, `logit(x)` for beta.
        is_upper: Which tail it is.
    """

    log_mass: Array
    hazard: Array
    is_upper: Array


def both_tails(tail: Tail, at_start: Array, at_end: Array, valid: Array) -> tuple[Array, Array]:
    """Return the lower and upper log tails, with the end points and invalid inputs filled in."""
    # Where the tail underflows, its slope may overflow, and their product must still be zero.
    other = log1mexp(jnp.where(tail.log_mass < -1000, -1000.0, tail.log_mass))
    lower = jnp.where(tail.is_upper, other, tail.log_mass)
    upper = jnp.where(tail.is_upper, tail.log_mass, other)
    lower = jnp.where(at_start, -jnp.inf, jnp.where(at_end, 0.0, lower))
    upper = jnp.where(at_start, 0.0, jnp.where(at_end, -jnp.inf, upper))
    return jnp.where(valid, lower, jnp.nan), jnp.where(valid, upper, jnp.nan)


def is_concentration(a: Array) -> Array:
    return (a > 0) & (a < jnp.inf)


def best_log(x: Array, log_x: Array | None) -> Array:
    """`log(x)`, or the caller's `log_x` for an `x` so small that `1 / x**2` might overflow."""
    if log_x is None:
        return log_or_minus_inf(x)
    tiny = x < 1e-12
    return jnp.where(tiny, log_x, jnp.log(jnp.where(tiny, 1.0, x)))


def log_of(x: Array, formula: Array) -> Array:
    """`log(x)`, given a `formula` for it that cannot overflow but may cancel."""
    x = lax.stop_gradient(x)
    return with_value(formula, jnp.where((x > 1e-15) & (x < 1e15), jnp.log(x), formula))


def _deviance_and_log_ratio(
    a: Array, log_mean: Array, mean: Array, excess: Array
) -> tuple[Array, Array]:
    relative = excess / a
    near = in_log1p_series_range(relative)
    remainder = relative * log1p_remainder_series(relative)
    log_ratio = log_of(mean / a, log_mean - jnp.log(a))
    return (
        jnp.where(near, excess * remainder, excess - a * log_ratio),
        jnp.where(near, relative * (1 - remainder), log_ratio),
    )


@jax.custom_jvp
def deviance(a: Array, log_mean: Array, mean: Array, excess: Array) -> Array:
    """`excess - a log(mean / a)` with `excess = mean - a`, free of cancellation (Loader 2000).

    All four arguments must move together. Differentiate it in forward mode only.
    """
    return _deviance_and_log_ratio(a, log_mean, mean, excess)[0]


@deviance.defjvp
def _deviance_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    # The closed form compiles in a fraction of the time that the series' derivative takes.
    a, log_mean, _, excess = primals
    _, log_ratio = _deviance_and_log_ratio(*lax.stop_gradient(primals))
    relative = divide(excess, a)
    # Near the mean a difference of logarithms would cancel in the second derivative too.
    near = in_log1p_series_range(relative)
    log_ratio = with_value(jnp.where(near, jnp.log1p(relative), log_mean - jnp.log(a)), log_ratio)
    return deviance(*primals), excess * tangents[1] - log_ratio * tangents[0]


@jax.custom_jvp
def exp_remainder(x: Array) -> Array:
    """`exp(x) - 1 - x`, by its series where the difference cancels."""
    terms = 17 if is_double(x) else 9
    series = x * x * polynomial(x, [1 / math.factorial(k + 2) for k in range(terms)])
    return jnp.where(jnp.abs(x) < 1, series, jnp.exp(x) - 1 - x)


@exp_remainder.defjvp
def _exp_remainder_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    value = exp_remainder(*primals)
    return value, (value + primals[0]) * tangents[0]


def in_series_range(size: Array, below_mode: Array) -> Array:
    """Whether the power series serves, given that its terms fall as `size**k / k!`.

    Its terms alternate, and cancel soonest above the mode. Below the mode it is kept for longer,
    because there a small concentration gives the quadrature a long, slow tail.
    """
    return size <= jnp.where(below_mode, 2.0, 1.0)


def power_series(a: Array, factor: Callable[[Array], Array], terms: int) -> Array:
    """Sum `a / (a + k) * factor(1) * ... * factor(k) / k!` over `k >= 1`, smallest term first."""

    def add(total: Array, k: Array) -> tuple[Array, None]:
        return factor(k) * (1 / k) * (divide(a, a + k) + total), None

    return lax.scan(add, jnp.zeros_like(a), jnp.arange(terms, 0, -1, dtype=a.dtype))[0]


def decay_integral(
    exponent: Callable[[Array], Array], slope: Array, curvature: Array, nodes: int
) -> Array:
    """Integrate `exp(-exponent(s))` over `s >= 0`, for a convex exponent that rises from zero.

    The range is cut where the integrand falls below the rounding level. Scaled to that range
    it lies between an exponential and a double exponential, whatever the parameters are, so
    one Gauss-Legendre rule serves them all.

    Args:
        exponent: An elementwise function.
        slope: Its first derivative at zero.
        curvature: Its second derivative at zero.
        nodes: The size of the rule.
    """
    depth = 38.0 if is_double(slope) else 18.0

    def refine(_: Array, s: Array) -> Array:
        # Newton's method between logarithms, in which the exponent is nearly a straight line.
        value, growth = lax.stop_gradient(jax.jvp(exponent, (s,), (s,)))
        return s * jnp.exp(jnp.log(depth / value) * value / growth)

    start = depth / (slope + math.sqrt(depth) * jnp.sqrt(curvature))
    length = lax.fori_loop(0, 2, refine, lax.stop_gradient(start))

    def add(total: Array, node: Array) -> tuple[Array, None]:
        return total + node[1] * jnp.exp(-exponent(length * node[0])), None

    rule = jnp.asarray(gauss_legendre(nodes), slope.dtype)
    return length * lax.scan(add, jnp.zeros_like(length), rule)[0]
