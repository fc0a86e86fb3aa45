"""The joint cdf of two standard normal variables, to relative precision.

The cdf's derivative in the correlation is the density. Integrated from a correlation of -1, every
term is positive, so nothing cancels in the tails. With the correlation written as `tanh(u)`, which
keeps its distance from 1, the integrand is log-concave:
`exp(-(h**2 + k**2) / 4 - a exp(-2 u) - b exp(2 u)) / (2 pi cosh(u))`, where `a = (h + k)**2 / 8`
and `b = (h - k)**2 / 8`.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdist.special.derivatives import keep_rule
from jaxdist.special.elementary import HALF_LOG_TWO_PI, is_double, log1mexp, log1p
from jaxdist.special.gauss_legendre import gauss_legendre
from jaxdist.special.gaussian import log_normal_tails

# Further out than this, a bound counts as infinite.
_FAR = 1e15


def log_bivariate_normal_cdf(h: Array, k: Array, u: Array) -> Array:
    """`log P(X <= h, Y <= k)` at the correlation `tanh(u)`."""
    h, k, u = jnp.broadcast_arrays(h, k, u)
    is_far, least = (abs(h) > _FAR) | (abs(k) > _FAR), jnp.minimum(h, k)
    single = log_normal_tails(jnp.where(jnp.isinf(least), 0.0, least))[0]
    single = jnp.where(jnp.isinf(least), jnp.minimum(lax.stop_gradient(least), 0), single)
    return jnp.where(is_far, single, _log_cdf(jnp.where(is_far, 0, h), jnp.where(is_far, 0, k), u))


@jax.custom_jvp
def _log_cdf(h: Array, k: Array, u: Array) -> Array:
    return jnp.minimum(jnp.logaddexp(_log_mass_between(-k, h), _log_integral(h, k, u)), 0)


@_log_cdf.defjvp
def _log_cdf_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    h, k, u = primals
    value = keep_rule(_log_cdf)(h, k, u)
    along, across = (k + h) * jnp.exp(-u) / 2, (k - h) * jnp.exp(u) / 2
    log_slopes = (
        log_normal_tails(along + across)[0] - h * h / 2 - HALF_LOG_TWO_PI,
        log_normal_tails(along - across)[0] - k * k / 2 - HALF_LOG_TWO_PI,
        -((along + across) ** 2 + h * h) / 2 - _log_cosh(u) - 2 * HALF_LOG_TWO_PI,
    )
    moves = [jnp.exp(slope - value) * t for slope, t in zip(log_slopes, tangents, strict=True)]
    return value, moves[0] + moves[1] + moves[2]


def _log_cosh(u: Array) -> Array:
    return abs(u) + log1p(jnp.exp(-2 * abs(u))) - math.log(2)


def _log_mass_between(low: Array, high: Array) -> Array:
    """`log P(low < Z <= high)`, by quadrature where the two tails would cancel."""
    width, centre = high - low, abs(low + high) / 2
    offsets = [(width * (node - 0.5), weight) for node, weight in gauss_legendre(8)]
    mean = sum(weight * jnp.exp(-t * (centre + t / 2)) for t, weight in offsets)
    narrow = jnp.log(width * mean) - centre * centre / 2 - HALF_LOG_TWO_PI
    ends = jnp.where(low + high > 0, jnp.stack([-high, -low]), jnp.stack([low, high]))
    outer, inner = log_normal_tails(ends)[0]
    wide = inner + log1mexp(jnp.minimum(outer - inner, 0))
    return jnp.where(width > 0, jnp.where(width * (1 + centre) < 1, narrow, wide), -jnp.inf)


def _last_where(holds: Callable[[Array], Array], low: Array, high: Array, steps: int) -> Array:
    def halve(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        inside = holds(middle)
        return jnp.where(inside, middle, ends[0]), jnp.where(inside, ends[1], middle)

    return lax.fori_loop(0, steps, halve, (low, high))[1]


def _log_integral(h: Array, k: Array, top: Array) -> Array:
    depth, panels, order = (40.0, 10, 20) if is_double(h) else (19.0, 6, 12)

    def terms(u: Array) -> tuple[Array, Array]:
        return ((h + k) * jnp.exp(-u)) ** 2 / 8, ((h - k) * jnp.exp(u)) ** 2 / 8

    def rises(u: Array) -> Array:
        a, b = terms(u)
        return 2 * (a - b) > jnp.tanh(u)

    mode = _last_where(rises, jnp.minimum(top, -40), top, 60 if is_double(h) else 32)
    a, b = (term[None] for term in terms(mode))
    sides = jnp.stack([-jnp.ones_like(h), jnp.ones_like(h)])

    def fall(distance: Array) -> Array:
        """From the mode, since far in a tail the whole peak is narrower than its rounding."""
        v = sides * distance
        bend = _log_cosh(mode[None] + v) - _log_cosh(mode[None])
        return jnp.maximum(a * jnp.expm1(-2 * v) + b * jnp.expm1(2 * v) + bend, -1)

    near, far = (jnp.full_like(sides, end) for end in (-80.0, math.log(depth + 2)))
    reach = jnp.exp(_last_where(lambda log: fall(jnp.exp(log)) < depth, near, far, 12))
    reach = jnp.where(sides > 0, jnp.minimum(reach, (top - mode)[None]), reach)

    # Panels widen away from the mode, where the integrand has less and less to add.
    edges = np.linspace(0, 1, panels + 1) ** 2
    rule = [
        (start + width * node, width * weight)
        for start, width in zip(edges, np.diff(edges), strict=False)
        for node, weight in gauss_legendre(order)
    ]

    def add(total: Array, node: Array) -> tuple[Array, None]:
        return total + node[1] * jnp.exp(-fall(reach * node[0])), None

    total = lax.scan(add, jnp.zeros_like(reach), jnp.asarray(rule[::-1], h.dtype))[0]
    exponent = (h * h + k * k) / 4 + a[0] + b[0] + _log_cosh(mode)
    area = (reach * total).sum(0) / (2 * math.pi)
    return jnp.where(exponent == jnp.inf, -jnp.inf, jnp.log(area) - exponent)
