"""What the two extreme-value families share."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxdist.core import constraints
from jaxdist.core.coordinates import Coordinate, Shift
from jaxdist.core.distribution import Distribution
from jaxdist.core.fittable import Leaves
from jaxdist.core.parameters import parameter
from jaxdist.distributions.continuous.location_scale import LocationScale
from jaxdist.distributions.continuous.student_t_likelihood import CollapsingScale
from jaxdist.special.elementary import expm1_ratio, log1p, log1p_ratio


class _TailIndex(Shift):
    def has_diverged(self, theta: Array) -> Array:
        # Below -1 the density is infinite at the upper end, which the largest value can reach.
        # An ascent that follows that end only creeps toward -1.
        return self.value(theta)[:, None] < -0.999

    def second_starts(self) -> tuple[Array, Array]:
        return jnp.full_like(self.origin, -0.5), jnp.full_like(self.origin, 0.5)


class ExtremeValue(LocationScale):
    """The law of `z = expm1(concentration y) / concentration`, where `y` has a standard law.

    Both directions are written as ratios that are smooth at zero, so a concentration of zero is
    an ordinary value, for derivatives too.
    """

    concentration: Array = parameter(constraints.real)

    def __init__(self, loc: Any, scale: Any, concentration: Any) -> None:
        Distribution.__init__(self, loc, scale, concentration)

    def _end(self, sign: int) -> Array:
        """The lower (-1) or upper (1) end that the concentration gives the support."""
        is_bounded = sign * self.concentration < 0
        end = self.loc - self.scale / jnp.where(is_bounded, self.concentration, 1.0)
        return jnp.where(is_bounded, end, sign * jnp.inf)

    def _unwarp(self, z: Array) -> Array:
        # A point just inside the support can round to its end.
        growth = jnp.maximum(self.concentration * z, jnp.finfo(z.dtype).epsneg - 1)
        # Far out, the ratio's derivative would square the growth, and overflow.
        is_far = growth > 1
        far = log1p(growth) / jnp.where(is_far, self.concentration, 1.0)
        return jnp.where(is_far, far, z * log1p_ratio(jnp.where(is_far, 0.0, growth)))

    def _warp(self, y: Array) -> Array:
        return warp(y, self.concentration)

    @classmethod
    def _coordinate(cls, name: str, start: Leaves) -> Coordinate:
        if name == "concentration":
            return _TailIndex(start[name], 0.25)
        return CollapsingScale(start[name]) if name == "scale" else super()._coordinate(name, start)


def warp(y: Array, concentration: Array) -> Array:
    return y * expm1_ratio(concentration * y)
