"""Sums by label that stay right in float32, without sorting.

A plain scatter adds a segment's terms one by one, so its error grows with their number and it
stops counting at 2**24. Here terms are dealt into slots of about `_FAN_IN`, and the slots are
added in a tree, which gives the logarithmic error of pairwise summation (Higham 1993). The rows
never move, so data sharded over observations stays where it is.
"""

import dataclasses
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdist.special.derivatives import with_value

_FAN_IN = 128


def _scramble(index: Array) -> Array:
    """Hash row numbers, so that periodic labels do not all land in the same few slots."""
    index = index * jnp.uint32(0x9E3779B1)
    index = (index ^ (index >> 15)) * jnp.uint32(0x85EBCA6B)
    return (index >> 1).astype(jnp.int32)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Segments:
    """A route from each row up through the slots to its segment."""

    ids: Array
    routes: tuple[Array, ...]
    lengths: Array  # The number of rows in each segment.
    sizes: tuple[int, ...] = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, ids: Array, num_segments: int) -> Self:
        """Plan sums over the leading axes of terms labelled by `ids`, all in range."""
        routes, sizes, row_ids = [], [], ids
        counts = lengths = jnp.zeros(num_segments, jnp.int32).at[ids].add(1)
        position = _scramble(lax.broadcasted_iota(jnp.uint32, ids.shape, 0))
        longest, total = len(ids), ids.size
        while longest > _FAN_IN:
            longest, total = longest // _FAN_IN + 1, total // _FAN_IN + num_segments
            counts = counts // _FAN_IN + 1
            first = jnp.cumsum(counts, dtype=jnp.int32) - counts
            routes.append(first[ids] + lax.rem(position, counts[ids]))
            sizes.append(total)
            # Slots past the last segment's own hold zeros, and are counted with it.
            ids = jnp.cumsum(jnp.zeros(total, jnp.int32).at[first[1:]].add(1), dtype=jnp.int32)
            position = jnp.arange(total, dtype=jnp.int32)
        return cls(row_ids, (*routes, ids), lengths, (*sizes, num_segments))

    def sum(self, terms: Array) -> Array:
        for route, size in zip(self.routes, self.sizes, strict=True):
            slots = jnp.zeros((size, *terms.shape[route.ndim :]), terms.dtype)
            terms = slots.at[route].add(terms, **_IN_BOUNDS)
        return terms

    def spread(self, values: Array) -> Array:
        """Give each row its segment's value. The transpose is `sum`, so gradients are as exact."""
        routed = values
        for route in reversed(self.routes):
            routed = routed.at[route].get(**_IN_BOUNDS)
        return with_value(routed, values.at[self.ids].get(**_IN_BOUNDS))


_IN_BOUNDS: dict = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
