"""A gate on a continuous exponential family, whose likelihood reads only a few statistics.

The zeros tell of the gate alone, and the other values of the base alone. So a fit passes over the
data once, and not at every step.
"""

import dataclasses
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.core import parameters
from jaxdist.core.arrays import select
from jaxdist.core.exponential_family import ExponentialFamily
from jaxdist.core.fittable import Leaves
from jaxdist.core.observations import Observations
from jaxdist.core.statistics import Statistics, blend
from jaxdist.distributions.composed.flat import Flat


class ZerosAndRest(Statistics):
    """The share of zeros, and the base's statistics of the other values."""

    zeros: Array
    rest: Any

    def _merge(self, other: Self, count: Array, share: Array, other_share: Array) -> Self:
        zeros = blend(self.zeros, other.zeros, share, other_share)
        return type(self)(count, zeros, self.rest.merge(other.rest))

    def floored(self) -> tuple[Self, Array]:
        rest, is_lost = self.rest.floored()
        return dataclasses.replace(self, rest=rest), is_lost & (self.rest.count > 0)


def has_statistics(base: Any) -> bool:
    is_smooth = not base._nonsmooth and not base._data_support({}).is_discrete
    return issubclass(base, ExponentialFamily) and is_smooth


class WithStatistics(Flat):
    """The fitting hooks of an exponential family."""

    _has_statistics: ClassVar[bool] = True
    _may_vary_by_row: ClassVar[tuple[str, ...]] = ()
    _inner: ClassVar[Any]
    gate: Array

    @classmethod
    def _statistics(cls, data: Observations, fixed: Leaves) -> ZerosAndRest:
        is_zero, fixed = data.values == 0, cls._of_base(fixed)
        count, zeros = data.count(), data.mean(is_zero.astype(data.values.dtype))
        point = cls._inner._data_support({}).feasible_like(jnp.zeros((), count.dtype))
        others = data.replace(
            values=jnp.where(is_zero, point, data.values),
            present=~is_zero if data.present is None else data.present & ~is_zero,
            fixed_by_row=cls._of_base(data.fixed_by_row),
        )
        rest = cls._inner._statistics(others, fixed)
        # Where all are zeros, a stand-in of no weight keeps the base's terms and slopes finite.
        stand_in = dataclasses.replace(jax.tree.map(jnp.ones_like, rest), count=rest.count)
        return ZerosAndRest(count, zeros, select(rest.count == 0, stand_in, rest))

    def _mean_log_prob(self, statistics: ZerosAndRest) -> Array:
        zeros, count = statistics.zeros, statistics.count
        others = statistics.rest.count / jnp.where(count > 0, count, 1)
        log_gate = jnp.log(jnp.where(zeros > 0, self.gate, 1))
        log_rest = jnp.log1p(-jnp.where(others > 0, self.gate, 0))
        return zeros * log_gate + others * (log_rest + self.base._mean_log_prob(statistics.rest))

    @classmethod
    def _start(cls, data: Any, fixed: Leaves) -> Leaves:
        inner, start = cls._inner, cls._of_base(fixed)
        if not start.keys() >= parameters.spellings(inner._fields).keys():
            start = inner._start(data.rest, start) | start
        neutral = inner._neutral_parameters(Observations(jnp.zeros_like(data.count)[None]))
        start = select(data.rest.count > 0, start, {name: neutral[name] for name in start})
        is_inside = (data.zeros > 0) & (data.rest.count > 0)
        least = jnp.where(is_inside, 0, 0.25 / jnp.maximum(data.count, 2))
        gate = jnp.clip(data.zeros, least, 1 - least)
        return start | {"gate": jnp.minimum(gate, 1 - 1e-6)}

    @classmethod
    def _is_on_boundary(cls, data: Any, fixed: Leaves) -> Array | bool:
        return data.rest.count == 0

    @classmethod
    def _vouches_for_data(cls, statistics: ZerosAndRest, data: Observations) -> None:
        return None

    @classmethod
    def _features(cls, centre: Array, unit: Array) -> None:
        return None
