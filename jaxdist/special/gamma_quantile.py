"""The inverse of the regularized incomplete gamma function."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln

from jaxdist.special.derivatives import divide, keep_rule
from jaxdist.special.incomplete_gamma import gamma_tail
from jaxdist.special.rising_factorial import log_factorial_of_fraction
from jaxdist.special.stirling import log_gamma_gap
from jaxdist.special.tail_inversion import Target, halley_step, iterate, make_target
from jaxdist.special.tail_sums import is_concentration


def gamma_guess(a: Array, target: Target, z: Array) -> tuple[Array, Array]:
    """Return a rough quantile and its logarithm, which are exact where it is below rounding.

    `z` is the normal score of the target.
    """
    log_a = jnp.log(a)
    log_factorial = jnp.where(
        a < 1, log_factorial_of_fraction(a), (a + 1) * log_a - a - log_gamma_gap(a)
    )
    # Near zero, P is about x**a exp(-a x / (a + 1)) / gamma(a + 1).
    log_leading = (target.log_p + log_factorial) / a
    leading = jnp.exp(log_leading) / (a + 1)
    log_low = log_leading + leading * (1 + 1.5 * leading)
    # In the middle, the cube root is nearly normal (Wilson and Hilferty 1931).
    shift = z / (3 * jnp.sqrt(a)) - 1 / (9 * a)
    middle = a + a * shift * (3 + shift * (3 + shift))
    # Far out, Q is about x**a exp(-x) / (gamma(a) (x + 1 - a)). Take one Newton step on that.
    depth = log_a - log_factorial - target.log_q
    rough = jnp.where(a < 1, jnp.maximum(depth, 0.5), middle)
    gap = depth - rough + a * jnp.log(rough) - jnp.log(rough + 1 - a)
    high = rough * jnp.exp(gap / (rough + 1 - a))

    is_low = jnp.where(a < 1, (leading < 0.2) | (z < 0), (leading < 0.2) & (z < 0))
    x = jnp.where((a < 1) | (middle > 3 * a + 3), high, middle)
    return jnp.where(is_low, jnp.exp(log_low), x), jnp.where(is_low, log_low, jnp.log(x))


@jax.custom_jvp
@jax.jit
def _solve(a: Array, target: Target) -> Array:
    def advance(x: Array) -> tuple[Array, Array]:
        step, last = halley_step(target, gamma_tail(a, jnp.log(x), x), a - x, 1.0)
        return x + x * jnp.expm1(step), last

    start, log_start = gamma_guess(a, target, target.normal_score())
    return iterate(advance, start, log_start < math.log(jnp.finfo(a.dtype).eps))


@_solve.defjvp
def _solve_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    """The implicit function theorem, applied to the residual at the quantile."""
    x = keep_rule(_solve)(*primals)
    point = jnp.where(x == 0, 1.0, x)

    def residual(a: Array, target: Target) -> tuple[Array, Array]:
        tail = gamma_tail(a, jnp.log(point), point)
        return target.residual(tail), tail.hazard

    _, change, hazard = jax.jvp(residual, primals, tangents, has_aux=True)
    return x, divide(x, hazard) * change


@jax.jit
def gamma_quantile(a: Array, p: Array, q: Array) -> Array:
    """Return the `x` at which `P(a, x) = p` and `Q(a, x) = q`.

    Args:
        a: The concentration. Anything but a positive, finite number gives NaN.
        p: The lower probability. A negative one gives NaN.
        q: `1 - p`, likewise. The value and the derivatives come from the smaller of the two.
    """
    a, p, q = jnp.broadcast_arrays(a, p, q)
    valid = is_concentration(a) & (p >= 0) & (q >= 0)
    inside = valid & (p > 0) & (q > 0)
    x = _solve(jnp.where(inside, a, 1.0), make_target(p, q, inside))
    return jnp.where(valid, jnp.where(p == 0, 0.0, jnp.where(q == 0, jnp.inf, x)), jnp.nan)


def log_gamma_quantile(a: Array, p: Array, q: Array) -> Array:
    """The logarithm of `gamma_quantile`, also where that underflows."""
    log_leading = (jnp.log(p) + gammaln(1 + a)) / a
    is_tiny = log_leading < math.log(jnp.finfo(a.dtype).eps) - 2
    x = gamma_quantile(jnp.where(is_tiny, 1.0, a), *(jnp.where(is_tiny, 0.5, x) for x in (p, q)))
    return jnp.where(is_tiny, log_leading, jnp.log(x))
