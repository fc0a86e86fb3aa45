"""The one loop over pairs of a query and a point. It holds a tile at a time, also in reverse."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdist.core.tiles import Tiling
from jaxdist.nonparametric import metric
from jaxdist.special.platform import by_platform

_POINTS_PER_TILE = {"cpu": 128, "accelerator": 512}
# The CPU's is not a power of two, whose axes would compete for the same cache lines.
_QUERIES_PER_TILE = {"cpu": 352, "accelerator": 16_384}
# Narrower, since a climb's last steps have only a few rows left to move.
_ROWS_PER_UPDATE = {"cpu": 128, "accelerator": 8192}


def a_counted_point(points: Array, weights: Array) -> Array:
    """The first point of some weight. `argmax` would take ten times as long on the CPU."""
    rows = jnp.arange(len(weights), dtype=jnp.int32)
    return points[jnp.where(weights > 0, rows, len(weights) - 1).min()]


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
    tiling: Tiling = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, points: Array, weights: Array, scale: Array, block: int | None = None) -> Self:
        origin = lax.stop_gradient(a_counted_point(points, weights))
        tiling = Tiling.of(points, 0, block or by_platform(**_POINTS_PER_TILE))
        coordinates = tiling.split(metric.placed(scale, origin, points)).mT
        return cls(coordinates, tiling.split(weights, 0, "constant"), scale, origin, tiling)

    @property
    def dimension(self) -> int:
        return len(self.origin)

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

        indices = self.tiling.split(jnp.arange(self.tiling.length, dtype=jnp.int32))
        blocks = self.coordinates, self.weights, indices
        return lax.scan(jax.checkpoint(visit, prevent_cse=False), state, blocks, unroll=unroll)[0]


def by_tiles(function: Callable[..., Any], *arrays: Any, cost: int | None = None) -> Any:
    """Apply a function of rows a tile at a time. `cost` counts the values that one row makes."""
    if not len(arrays[0]):
        ones = jax.tree.map(lambda x: jnp.zeros((1, *x.shape[1:]), x.dtype), arrays)
        return jax.tree.map(lambda x: x[:0], function(*ones))
    block = by_platform(**_POINTS_PER_TILE)
    tiling = Tiling.of(arrays[0], 0, by_platform(**_QUERIES_PER_TILE) * block // (cost or block))
    tiles = jax.tree.map(tiling.split, arrays)
    results = lax.map(jax.checkpoint(lambda tile: function(*tile), prevent_cse=False), tiles)
    return jax.tree.map(tiling.join, results)


def update_rows(function: Callable[[Any], Any], is_chosen: Array, state: Any) -> Any:
    """Replace the chosen rows of `state` by `function` of them. The others cost no pairs.

    Each shard picks among its own rows, so that none moves to another device.
    """
    tiling = Tiling.of(is_chosen, 0, by_platform(**_ROWS_PER_UPDATE))
    shards, local, run = tiling.shards, tiling.length // tiling.shards, tiling.run
    is_chosen, state = jax.tree.map(
        lambda x: x.reshape(shards, local, *x.shape[1:]), (is_chosen, state)
    )
    order = jax.vmap(lambda c: jnp.nonzero(c, size=tiling.num_tiles * run, fill_value=local)[0])(
        is_chosen
    )

    def update(tile: Array, state: Any) -> Any:
        rows = order.reshape(shards, -1, run)[:, tile]
        sources = jnp.where(rows < local, rows, rows[:, :1])

        def pick(x: Array) -> Array:
            picked = jax.vmap(lambda x, rows: x.at[rows].get(mode="clip"))(x, sources)
            return picked.reshape(shards * run, *x.shape[2:])

        def put(x: Array, new: Array) -> Array:
            new = new.reshape(shards, run, *x.shape[2:])
            return jax.vmap(lambda x, rows, new: x.at[rows].set(new, mode="drop"))(x, rows, new)

        return jax.tree.map(put, state, function(jax.tree.map(pick, state)))

    state = lax.fori_loop(0, -(-is_chosen.sum(1).max() // run), update, state)
    return jax.tree.map(lambda x: x.reshape(tiling.length, *x.shape[2:]), state)


@jax.custom_batching.custom_vmap
def in_any_member(flag: Array) -> Array:
    """Under `vmap`, one flag for the whole batch, as a `cond` on many would run both branches."""
    return flag


@in_any_member.def_vmap
def _in_any_member_batched(size: int, is_batched: Any, flags: Array) -> tuple[Array, bool]:
    return in_any_member(flags.any()), False
