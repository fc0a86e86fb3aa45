"""The loss that optimizers see: each data set's mean negative log-likelihood, in a chart."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.core.coordinates import Chart, Location
from jaxdist.core.distribution import Distribution
from jaxdist.core.fittable import Expand, Leaves
from jaxdist.core.observations import Observations
from jaxdist.core.statistics import Statistics


class Evaluation(NamedTuple):
    value: Array  # (sets,)
    gradient: Array  # (sets, size)
    hessian: Any  # (sets, size, size), or None where it is not worth its cost


Objective = Callable[[Array], Evaluation]


def mean_log_likelihood(
    family: type[Distribution], data: Observations | Statistics, leaves: Leaves
) -> Array:
    if isinstance(data, Statistics):
        return family._from_leaves(**leaves)._mean_log_prob(data)  # type: ignore[attr-defined]
    law = family._from_leaves(**(data.spread(leaves) | data.covariates))
    return data.mean(law.log_prob(data.values))


def gradient_of(loss: Callable[[Array], Array], theta: Array) -> tuple[Array, Array]:
    """Data sets are independent, so one backward pass gives each its own gradient."""
    value, pull_back = jax.vjp(loss, theta)
    return pull_back(jnp.ones_like(value))[0], value


def by_autodiff(loss: Callable[[Array], Array]) -> Objective:
    def evaluate(theta: Array) -> Evaluation:
        def along(direction: Array) -> tuple[Array, Array, Array]:
            tangent = jnp.broadcast_to(direction, theta.shape)
            return jax.jvp(lambda t: gradient_of(loss, t), (theta,), (tangent,), has_aux=True)

        directions = jnp.eye(theta.shape[1], dtype=theta.dtype)
        gradient, hessian, value = jax.vmap(along, out_axes=(None, 1, None))(directions)
        return Evaluation(value, gradient, hessian)

    return evaluate


def _by_expansion(expand: Expand, chart: Chart, start: Leaves) -> Objective:
    free = list(chart.coordinates)

    def evaluate(theta: Array) -> Evaluation:
        coordinates = {name: jnp.zeros_like(theta[:, 0]) for name in start}
        value, gradient, hessian = expand(coordinates | dict(zip(free, theta.T, strict=True)))
        hessian |= {(b, a): entry for (a, b), entry in hessian.items()}
        rows = [jnp.stack([hessian[a, b] for b in free], -1) for a in free]
        return Evaluation(-value, -jnp.stack([gradient[a] for a in free], -1), -jnp.stack(rows, -2))

    return evaluate


def objective_for(
    family: type[Distribution], chart: Chart, start: Leaves, data: Observations | Statistics
) -> Objective:
    """The fastest route that the family offers. `start` holds the fixed parameters too."""
    if isinstance(data, Statistics) or not data.covariates:
        expand = family._expansion(data, start, tuple(chart.coordinates))
        if expand is not None:
            return _by_expansion(expand, chart, start)
    location = chart.coordinates.get("loc")
    if isinstance(location, Location) and isinstance(data, Observations):
        data = data.replace(values=data.values - data.spread(location.origin))
        centred = Location(jnp.zeros_like(location.origin), location.unit)
        chart = dataclasses.replace(chart, coordinates=chart.coordinates | {"loc": centred})
    return by_autodiff(lambda t: -mean_log_likelihood(family, data, start | chart.values(t)))
