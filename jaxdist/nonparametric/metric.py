"""Offsets between points, in bandwidths, that stay right far from the origin.

A `scale` is a number, a number for each axis, or a lower triangular factor. Dividing points by it
and then subtracting would round away the offsets within a distant cluster. So points are only
`placed`, which loses nothing, and the division follows the subtraction.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdist.special import linalg
from jaxdist.special.derivatives import divide, with_value
from jaxdist.special.elementary import inverse_power_of_two, two_sum

# Up to here a matrix is applied to each pair. Beyond, it is applied to each point, in two floats.
_MAX_PAIRWISE_MATRIX = 3
_AXES_PER_STEP = 16

# Takes an axis, and gives that coordinate's differences for a tile of pairs.
ByAxis = Callable[[Any], Array]


def whiten(scale: Array, vectors: Array) -> Array:
    if scale.ndim == 2:
        return linalg.matvec(linalg.invert_lower(scale), vectors)
    return divide(vectors, jnp.broadcast_to(scale, vectors.shape))


def colour(scale: Array, vectors: Array) -> Array:
    if scale.ndim == 2:
        return linalg.matvec(scale, vectors)
    return vectors * jnp.broadcast_to(scale, vectors.shape)


def axis_widths(scale: Array, dimension: int) -> Array:
    """How far the unit ball reaches along each axis."""
    return linalg.row_norms(scale) if scale.ndim == 2 else jnp.broadcast_to(scale, (dimension,))


def log_volume(scale: Array, dimension: int) -> Array:
    if scale.ndim == 2:
        return linalg.log_diagonal_sum(scale)
    return jnp.log(axis_widths(scale, dimension)).sum()


def _is_whitened_first(scale: Array) -> bool:
    return scale.ndim == 2 and len(scale) > _MAX_PAIRWISE_MATRIX


def _halves(x: Array) -> tuple[Array, Array]:
    """Two short floats that add up to `x`, and whose products are exact (Dekker 1971)."""
    info = jnp.finfo(x.dtype)
    dropped, bits = (info.nmant + 2) // 2, lax.bitcast_convert_type(x, f"int{info.bits}")
    high = lax.bitcast_convert_type(bits >> dropped << dropped, x.dtype)
    return high, x - high


def _product_in_two_floats(matrix: Array, points: Array) -> tuple[Array, Array]:
    def add(total: tuple[Array, Array], columns: Any) -> tuple[Any, None]:
        (a, b), (c, d), (high, low) = _halves(columns[0][None]), _halves(columns[1][:, None]), total
        for term in (a * c, a * d, b * c, b * d):
            high, error = two_sum(high, term)
            low += error
        return (high, low), None

    return lax.scan(add, (jnp.zeros_like(points),) * 2, (matrix.T, points.T))[0]


def placed(scale: Array, origin: Array, points: Array) -> Array:
    """The coordinates to subtract. `origin`, near the data, keeps gradients from cancelling."""
    if scale.ndim == 0:
        return points * inverse_power_of_two(scale)
    if not _is_whitened_first(scale):
        return points
    high, low = _product_in_two_floats(*lax.stop_gradient((linalg.invert_lower(scale), points)))
    return jnp.concatenate([with_value(whiten(scale, points - origin[None]), high), low], -1)


def factors(scale: Array) -> Array:
    """What `offset` needs of the scale, which is worked out once for all tiles."""
    if scale.ndim == 2:
        return linalg.invert_lower(scale)
    return divide(
        jnp.ones_like(scale), scale * inverse_power_of_two(scale) if scale.ndim == 0 else scale
    )


def offset(factors: Array, difference: ByAxis, axis: Any) -> Array:
    """One coordinate of the offsets, in bandwidths."""
    if factors.ndim < 2:
        return difference(axis) * (factors[axis] if factors.ndim else factors)
    if _is_whitened_first(factors):
        return difference(axis) + difference(axis + len(factors))
    first, *rest = (factors[axis, k] * difference(k) for k in range(axis + 1))
    return sum(rest, first)


def squared_distances(factors: Array, difference: ByAxis, dimension: int) -> Array:
    def square(axis: Any) -> Array:
        return (offset(factors, difference, axis) if factors.ndim else difference(axis)) ** 2

    def add(total: Array, first: Any) -> tuple[Array, None]:
        return sum((square(first + k) for k in range(_AXES_PER_STEP)), total), None

    steps = (dimension - 1) // _AXES_PER_STEP
    first, *rest = map(square, range(steps * _AXES_PER_STEP, dimension))
    total = sum(rest, first)
    if steps:
        firsts = _AXES_PER_STEP * jnp.arange(steps, dtype=jnp.uint32)
        total = lax.scan(jax.checkpoint(add, prevent_cse=False), total, firsts)[0]
    return total if factors.ndim else total * factors**2
