"""Statistics of any number of updates, whose rounding does not build up.

Merging each update into one total adds a rounding of that total every time. Here updates merge
into the lowest of several levels, and a level that has taken `_FAN_IN` merges moves up into the
next, as the digits of a counter do. That is pairwise summation (Higham 1993) in a fixed space.
"""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdist.core.arrays import select
from jaxdist.core.statistics import Statistics

_FAN_IN, _NUM_LEVELS = 16, 6

# Statistics, and the discount that they put on everything older.
Stretch = tuple[Any, Array]


def _join(older: Stretch, newer: Stretch) -> Stretch:
    faded = dataclasses.replace(older[0], count=older[0].count * newer[1])
    return faded.merge(newer[0]), older[1] * newer[1]


def _blank(like: Stretch) -> Stretch:
    return jax.tree.map(jnp.zeros_like, like[0]), jnp.ones_like(like[1])


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Tally:
    """Every array leads with an axis over members. The first two then have one over levels."""

    statistics: Any
    discounts: Array
    num_updates: Array
    is_invalid: Array

    @classmethod
    def empty(cls, like: Statistics) -> Self:
        """`like` gives the shapes and types of one update's statistics."""

        def levels(x: Any) -> Array:
            return jnp.zeros((x.shape[0], _NUM_LEVELS, *x.shape[1:]), x.dtype)

        counter, flags = (jnp.zeros(like.count.shape, kind) for kind in (jnp.int32, bool))
        return cls(jax.tree.map(levels, like), levels(like.count) + 1, counter, flags)

    def _level(self, index: Any) -> Stretch:
        return jax.tree.map(lambda x: x[:, index], (self.statistics, self.discounts))

    def _with_level(self, index: Any, level: Stretch) -> Self:
        statistics, discounts = jax.tree.map(
            lambda x, new: x.at[:, index].set(new), (self.statistics, self.discounts), level
        )
        return dataclasses.replace(self, statistics=statistics, discounts=discounts)

    def add(self, statistics: Statistics, discount: Array, is_invalid: Array) -> Self:
        """Discount what is held, and add an update."""
        update = select(is_invalid, _blank((statistics, discount)), (statistics, discount))
        tally = self._with_level(0, _join(self._level(0), update))
        number = (self.num_updates + 1) % _FAN_IN ** (_NUM_LEVELS - 1)

        def move_up(index: Array, tally: Any) -> Any:
            is_full = number % _FAN_IN ** jnp.int32(index + 1) == 0

            def move() -> Any:
                lower, upper = tally._level(index), tally._level(index + 1)
                lower, upper = select(is_full, (_blank(lower), _join(upper, lower)), (lower, upper))
                return tally._with_level(index, lower)._with_level(index + 1, upper)

            return lax.cond(is_full.any(), move, lambda: tally)

        tally = lax.cond(
            (number % _FAN_IN == 0).any(),
            lambda: lax.fori_loop(0, _NUM_LEVELS - 1, move_up, tally),
            lambda: tally,
        )
        return dataclasses.replace(
            tally, num_updates=number, is_invalid=self.is_invalid | is_invalid
        )

    def total(self) -> Any:
        def add_older(newer: Stretch, index: Array) -> tuple[Stretch, None]:
            return _join(self._level(index), newer), None

        return lax.scan(add_older, self._level(0), jnp.arange(1, _NUM_LEVELS))[0][0]
