"""The one loop over pairs of a query and a point. It holds a tile at a time, also in reverse."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdist.nonparametric import metric

_BLOCK = 128


def _queries_per_tile() -> int:
    """A tile stays in the CPU's cache, and fills an accelerator."""
    return 1024 if jax.default_backend() == "cpu" else 65_536


def _even_part(count: int, most: int) -> int:
    """A size that cuts `count` with little padding."""
    size = -(-count // -(-count // most))
    # The CPU's vector loops take 32 floats a step, and leave a remainder to scalar code.
    return size if size < 32 else -(-size // 32) * 32


def a_counted_point(points: Array, weights: Array) -> Array:
    """The first point of some weight. `argmax` would take ten times as long on the CPU."""
    rows = jnp.arange(len(weights), dtype=jnp.int32)
    return points[jnp.where(weights > 0, rows, len(weights) - 1).min()]


def _in_blocks(array: Array, size: int, mode: str) -> Array:
    padding = [(0, -len(array) % size)] + [(0, 0)] * (array.ndim - 1)
    return jnp.pad(array, padding, mode).reshape(-1, size, *array.shape[1:])


class Pairs(NamedTuple):
    """A tile, with a row for each point and a column for each query.

    XLA's CPU loops are vectorised only if the slice that changes runs down the rows.
    """

    squares: Array
    offset: metric.ByAxis  # The query less the point, in bandwidths.
    weights: Array
    indices: Array


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Cloud:
    """Weighted points in blocks. The padding has weight zero."""

    coordinates: Array
    weights: Array
    scale: Array
    origin: Array

    @classmethod
    def of(cls, points: Array, weights: Array, scale: Array) -> Self:
        origin = lax.stop_gradient(a_counted_point(points, weights))
        size = _even_part(len(points), _BLOCK)
        coordinates = _in_blocks(metric.placed(scale, origin, points), size, "edge").mT
        return cls(coordinates, _in_blocks(weights, size, "constant"), scale, origin)

    @property
    def dimension(self) -> int:
        return len(self.origin)

    def in_blocks_of(self, size: int) -> Self:
        """The same points, with several blocks joined into one of about this size."""
        count = _even_part(len(self.weights), max(size // self.weights.shape[1], 1))
        coordinates = _in_blocks(self.coordinates, count, "edge").swapaxes(1, 2)
        weights = _in_blocks(self.weights, count, "constant").reshape(len(coordinates), -1)
        coordinates = coordinates.reshape(*coordinates.shape[:2], -1)
        return dataclasses.replace(self, coordinates=coordinates, weights=weights)

    def filled(self, queries: Array, value: float) -> Array:
        """An array with the shape of a tile."""
        return jnp.full((self.weights.shape[1], len(queries)), value, queries.dtype)

    def fold(
        self, step: Callable[[Any, Pairs], Any], state: Any, queries: Array, unroll: int = 1
    ) -> Any:
        """Pass `state` through `step` with the pairs of these queries and each block in turn."""
        placed = metric.placed(self.scale, self.origin, queries).T
        factors = metric.factors(self.scale)

        def visit(state: Any, block: tuple[Array, Array, Array]) -> tuple[Any, None]:
            coordinates, weights, indices = block

            def difference(axis: Any) -> Array:
                return placed[axis][None] - coordinates[axis][:, None]

            squares = metric.squared_distances(factors, difference, self.dimension)
            offset = functools.partial(metric.offset, factors, difference)
            return step(state, Pairs(squares, offset, weights[:, None], indices[:, None])), None

        indices = jnp.arange(self.weights.size, dtype=jnp.int32).reshape(self.weights.shape)
        blocks = self.coordinates, self.weights, indices
        return lax.scan(jax.checkpoint(visit, prevent_cse=False), state, blocks, unroll=unroll)[0]


def by_tiles(function: Callable[..., Any], *arrays: Any, cost: int = _BLOCK) -> Any:
    """Apply a function of rows a tile at a time. `cost` counts the values that one row makes."""
    count = len(arrays[0])
    if count == 0:
        ones = jax.tree.map(lambda x: jnp.zeros((1, *x.shape[1:]), x.dtype), arrays)
        return jax.tree.map(lambda x: x[:0], function(*ones))
    size = _even_part(count, max(_queries_per_tile() * _BLOCK // cost, 1))
    tiles = jax.tree.map(lambda x: _in_blocks(x, size, "edge"), arrays)
    results = lax.map(jax.checkpoint(lambda tile: function(*tile), prevent_cse=False), tiles)
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:count], results)


def update_rows(function: Callable[[Any], Any], is_chosen: Array, state: Any) -> Any:
    """Replace the chosen rows of `state` by `function` of them. The others cost no pairs."""
    count, size = len(is_chosen), _even_part(len(is_chosen), _queries_per_tile() // 8)
    (order,) = jnp.nonzero(is_chosen, size=-(-count // size) * size, fill_value=count)

    def update(tile: Array, state: Any) -> Any:
        rows = order.reshape(-1, size)[tile]
        new = function(jax.tree.map(lambda x: x[jnp.where(rows < count, rows, rows[0])], state))
        return jax.tree.map(lambda x, new: x.at[rows].set(new, mode="drop"), state, new)

    return lax.fori_loop(0, -(-is_chosen.sum() // size), update, state)


@jax.custom_batching.custom_vmap
def in_any_member(flag: Array) -> Array:
    """Under `vmap`, one flag for the whole batch, as a `cond` on many would run both branches."""
    return flag


@in_any_member.def_vmap
def _in_any_member_batched(size: int, is_batched: Any, flags: Array) -> tuple[Array, bool]:
    return in_any_member(flags.any()), False
