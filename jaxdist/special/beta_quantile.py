"""The inverse of the regularized incomplete beta function, as a logit.

The logit holds both `x` and `1 - x` to relative precision, and outlasts the underflow of either.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.special.derivatives import divide, keep_rule
from jaxdist.special.elementary import log1p
from jaxdist.special.gamma_quantile import gamma_guess
from jaxdist.special.incomplete_beta import beta_tail
from jaxdist.special.saddle_point import log_ratio
from jaxdist.special.tail_inversion import Target, halley_step, iterate, make_target
from jaxdist.special.tail_sums import Tail, is_concentration


def _tail_and_score(a: Array, b: Array, logit: Array) -> tuple[Tail, Array]:
    mirrored = logit > 0
    log_odds = jnp.where(mirrored, -logit, logit)
    odds = jnp.exp(log_odds)
    near, far = odds / (1 + odds), 1 / (1 + odds)
    # b x - a y. Near 1/2, rounding x and y would lose a small logit, so it is used directly.
    central = (b - a) / 2 + (a + b) / 2 * jnp.tanh(logit / 2)
    outer = jnp.where(mirrored, b * far - a * near, b * near - a * far)
    excess = jnp.where(log_odds > -1, central, outer)
    return beta_tail(a, b, mirrored, log_odds - log1p(odds), near, excess), -excess


def _guess(a: Array, b: Array, target: Target) -> Array:
    z = target.normal_score()
    # The logit is a difference of two log-gamma variables. Match its first three cumulants.
    u, v = 1 / (a - 0.5), 1 / (b - 0.5)
    middle = log_ratio(a - 0.5, b - 0.5) + z * jnp.sqrt(u + v) + (z * z - 1) * (v - u) / 6

    # For a <= b, the variable -(b + (a - 1) / 2) log(1 - x) is nearly gamma with concentration a.
    swap = a > b
    small, large = jnp.minimum(a, b), jnp.maximum(a, b)
    log_p, log_q = target
    oriented = Target(jnp.where(swap, log_q, log_p), jnp.where(swap, log_p, log_q))
    _, log_gamma = gamma_guess(small, oriented, jnp.where(swap, -z, z))
    log_w = log_gamma - jnp.log(large + (small - 1) / 2)
    w = jnp.exp(log_w)
    skewed = jnp.where(log_w < -16, log_w, w + jnp.log(-jnp.expm1(-w)))

    guess = jnp.where(small > 2 + z * z / 2, middle, jnp.where(swap, -skewed, skewed))
    # With two small parameters each log tail is nearly straight, and any start will do.
    return jnp.where(large < 1, 0.0, guess)


@jax.custom_jvp
@jax.jit
def _solve(a: Array, b: Array, target: Target) -> Array:
    def advance(logit: Array) -> tuple[Array, Array]:
        step, last = halley_step(target, *_tail_and_score(a, b, logit), jnp.abs(logit))
        return logit + step, last

    # A symmetric law's median is exact, where a step would leave a rounding error.
    centred = (a == b) & (target.log_p == target.log_q)
    start = jnp.where(centred, 0.0, _guess(a, b, target))
    return iterate(advance, start, centred | ~jnp.isfinite(start))


@_solve.defjvp
def _solve_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    """The implicit function theorem, applied to the residual at the quantile."""
    logit = keep_rule(_solve)(*primals)
    point = jnp.where(jnp.isinf(logit), 0.0, logit)

    def residual(a: Array, b: Array, target: Target) -> tuple[Array, Array]:
        tail, _ = _tail_and_score(a, b, point)
        return target.residual(tail), tail.hazard

    _, change, hazard = jax.jvp(residual, primals, tangents, has_aux=True)
    return logit, jnp.where(jnp.isinf(logit), 0.0, divide(change, hazard))


@jax.jit
def beta_quantile_logit(a: Array, b: Array, p: Array, q: Array) -> Array:
    """Return `log(x / (1 - x))` for the `x` at which `I_x(a, b) = p`.

    Args:
        a: The power of `x`. Anything but a positive, finite number gives NaN.
        b: The power of `1 - x`, likewise.
        p: The lower probability. A negative one gives NaN.
        q: `1 - p`, likewise. The value and the derivatives come from the smaller of the two.
    """
    a, b, p, q = jnp.broadcast_arrays(a, b, p, q)
    valid = is_concentration(a) & is_concentration(b) & (p >= 0) & (q >= 0)
    inside = valid & (p > 0) & (q > 0)
    logit = _solve(jnp.where(inside, a, 1.0), jnp.where(inside, b, 1.0), make_target(p, q, inside))
    return jnp.where(valid, jnp.where(p == 0, -jnp.inf, jnp.where(q == 0, jnp.inf, logit)), jnp.nan)
