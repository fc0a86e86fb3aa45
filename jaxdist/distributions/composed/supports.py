"""The supports of composed laws, which depend on the parameters of their parts."""

import dataclasses
import math
from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from jaxdist.bijectors.bijector import Bijector
from jaxdist.core.arrays import with_rank
from jaxdist.core.constraints import Constraint, Each, Interval


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Span(Interval):
    """An interval whose ends are included for some members of the batch and not for others."""

    has_low: Any = False
    has_high: Any = False

    def contains(self, x: Array) -> Array:
        fields = jnp.asarray(x), self.low, self.high, self.has_low, self.has_high
        x, low, high, has_low, has_high = jnp.broadcast_arrays(*fields)
        inside = ((x > low) | (has_low & (x == low))) & ((x < high) | (has_high & (x == high)))
        inside &= jnp.isfinite(x)
        return inside & (x == jnp.floor(x)) if self.is_discrete else inside

    def __repr__(self) -> str:
        return f"{'a whole number ' * self.is_discrete}between {self.low} and {self.high}"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Mapped(Constraint):
    """The vectors that a bijector makes of a set. Each entry lies in `hull`."""

    base: Constraint
    bijector: Bijector
    hull: Interval
    event_ndims: int

    def contains(self, x: Array) -> Array:
        in_hull = Each(self.hull, self.event_ndims).contains(x)
        return in_hull & self.base.contains(self.bijector.inverse(x))

    def feasible_like(self, x: Array) -> Array:
        point = jnp.broadcast_arrays(self.base.feasible_like(x), x)[0]
        return self.round_inward(self.bijector.forward(point))

    def round_inward(self, x: Array) -> Array:
        return self.hull.round_inward(x)

    def __repr__(self) -> str:
        return f"the image under {type(self.bijector).__name__} of what is {self.base}"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Union(Constraint):
    """The union of a batch of sets over its last axis."""

    base: Constraint
    batch_ndims: int
    event_ndims: int
    is_discrete: bool

    def _beside_members(self, x: Array) -> Array:
        x = jnp.expand_dims(jnp.asarray(x), -1 - self.event_ndims)
        return with_rank(x, self.batch_ndims + 1 + self.event_ndims)

    def contains(self, x: Array) -> Array:
        return self.base.contains(self._beside_members(x)).any(-1)

    def feasible_like(self, x: Array) -> Array:
        x = self._beside_members(x)
        points = jnp.broadcast_arrays(self.base.feasible_like(x), x)[0]
        return jnp.take(points, 0, axis=-1 - self.event_ndims)

    def __repr__(self) -> str:
        return f"{self.base}, for some component"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class WithZero(Interval):
    """The least interval that holds another and zero."""

    @classmethod
    def of(cls, other: Any) -> Self:
        low, high = other.low, other.high
        is_constant = isinstance(low, float | int)
        includes_low = other.includes_low or isinstance(other, Span) or (is_constant and low >= 0)
        low = min(low, 0.0) if is_constant else jnp.minimum(low, 0)
        high = max(high, 0.0) if isinstance(high, float | int) else jnp.maximum(high, 0)
        includes_high = other.includes_high or isinstance(other, Span)
        return cls(low, high, includes_low, includes_high, other.is_discrete)

    def contains(self, x: Array) -> Array:
        return (super().contains(x) & (abs(x) < math.inf)) | (x == 0)

    def round_inward(self, x: Array) -> Array:
        return jnp.where(x == 0, x, super().round_inward(x))


def entry_interval(support: Constraint) -> Interval | None:
    """The interval of each entry, if the set is a box."""
    while isinstance(support, Each):
        support = support.base
    return support if isinstance(support, Interval) else None


def innermost(support: Constraint) -> Constraint:
    """The set of the plain family at the bottom of a composition."""
    while isinstance(support, Each | Mapped | Union):
        support = support.base
    return support


def full_bounds(interval: Interval, shape: tuple[int, ...], dtype: Any) -> tuple[Array, Array]:
    low, high = interval.bounds_like(jnp.zeros(shape, dtype))
    return jnp.broadcast_to(low, shape), jnp.broadcast_to(high, shape)
