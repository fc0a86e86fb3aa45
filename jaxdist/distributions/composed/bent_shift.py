"""The fit of a shifted `Bent` family, as the law of `middle + width * expm1(bend * y) / bend`.

Data that leans the other way sends the shift to minus infinity, where the family's own parameters
round the likelihood away. In these coordinates that limit is an ordinary point.
"""

import dataclasses
import itertools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.core.bent import Bent
from jaxdist.core.charts import Chart, DerivedChart
from jaxdist.core.coordinates import Coordinate, Location
from jaxdist.core.fittable import Expand, Expansion, Leaves
from jaxdist.core.observations import Observations
from jaxdist.distributions.continuous.extreme_value import unwarp
from jaxdist.distributions.continuous.student_t_likelihood import CollapsingScale
from jaxdist.special.derivatives import with_value


def _least_bend(like: Array) -> float:
    """Below this, the parameters could no longer hold the law."""
    return float(jnp.finfo(like.dtype).eps) ** 0.45


@dataclasses.dataclass(frozen=True)
class _Bend(Coordinate):
    """`sinh(u)**2`, which makes the limit a quadratic maximum, as in `TailWeight`."""

    most: float

    def _u(self, theta: Array) -> Array:
        return jnp.arcsinh(jnp.sqrt(self.origin)) + theta[:, 0] / 2

    def exact(self, theta: Array) -> Array:
        return jnp.sinh(self._u(theta)) ** 2

    def value(self, theta: Array) -> Array:
        return with_value(self.exact(theta), jnp.maximum(self.exact(theta), _least_bend(theta)))

    def locate(self, value: Array) -> Array:
        return 2 * (jnp.arcsinh(jnp.sqrt(value)) - jnp.arcsinh(jnp.sqrt(self.origin)))[:, None]

    def has_diverged(self, theta: Array) -> Array:
        return self.exact(theta)[:, None] > 0.999 * self.most

    def is_at_limit(self, theta: Array, step: Array) -> Array:
        # Symmetric data has a quartic maximum there, toward which a step leaves 4/9 of the bend.
        most = jnp.maximum(0.6 * self.exact(theta), _least_bend(theta))
        return (self.exact(theta + step) < most)[:, None]

    def second_starts(self) -> tuple[Array, Array]:
        return jnp.full_like(self.origin, 0.1), jnp.full_like(self.origin, 0.6)

    def either_side(self, theta: Array) -> tuple[Array, Array]:
        low, high = (self.locate(jnp.full_like(self.origin, x)) for x in (0.01, 0.9 * self.most))
        back, on = super().either_side(theta)
        return jnp.clip(back, low, high), jnp.clip(on, low, high)


def chart(bent: Bent, start: Leaves) -> Chart:
    def to_parameters(middle: Array, width: Array, bend: Array) -> Leaves:
        size = width / bend
        return bent.to_parameters(size, bend) | {"shift": middle - size}

    def from_parameters(shift: Array, **own: Array) -> Leaves:
        size, bend = bent.from_parameters(**own)
        return {"middle": shift + size, "width": size * bend, "bend": bend}

    first = from_parameters(**start)
    coordinates = {
        "middle": Location(first["middle"], first["width"]),
        "width": CollapsingScale(first["width"]),
        "bend": _Bend(first["bend"], bent.most),
    }
    return DerivedChart(coordinates, to_parameters=to_parameters, from_parameters=from_parameters)


def expansion(bent: Bent, data: Observations, start: Leaves) -> Expand:
    own: Any = chart(bent, start).coordinates
    unit = own["width"].origin
    standard = (data.values - data.spread(own["middle"].origin)) / data.spread(unit)

    def mean_log_prob(theta: Array) -> Array:
        move, log_width, bend = data.spread((theta[0], theta[1], own["bend"].exact(theta[2:].T)))
        z = (standard - move) * jnp.exp(-log_width)
        y = unwarp(z, bend)
        terms = jnp.where(bend * z > -1, bent.log_density(bend, y) - bend * y, -jnp.inf)
        return data.mean(terms) - theta[1] - jnp.log(unit)

    def expand(coordinates: Leaves) -> Expansion:
        theta = jnp.stack([coordinates[name] for name in own])
        axes = jnp.broadcast_to(jnp.eye(3, dtype=theta.dtype)[..., None], (3, *theta.shape))

        def with_slopes(theta: Array) -> tuple[Array, Array]:
            value, pull_back = jax.vjp(mean_log_prob, theta)
            return value, pull_back(jnp.ones_like(value))[0]

        (value, slopes), (_, bends) = jax.vmap(
            lambda axis: jax.jvp(with_slopes, (theta,), (axis,)), out_axes=(None, 0)
        )(axes)
        pairs = itertools.combinations_with_replacement(enumerate(own), 2)
        hessian = {(a, b): bends[i, j] for (i, a), (j, b) in pairs}
        return Expansion(value, dict(zip(own, slopes, strict=True)), hessian)

    return expand
