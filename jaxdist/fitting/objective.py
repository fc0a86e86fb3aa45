"""The loss that optimizers see: each data set's negative log posterior per observation."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.core.coordinates import Chart, Shift
from jaxdist.core.exponential_family import ExponentialFamily
from jaxdist.core.fittable import Expand, Leaves
from jaxdist.core.observations import Observations
from jaxdist.core.statistics import Statistics
from jaxdist.fitting.problem import Problem, Reduced


class Evaluation(NamedTuple):
    value: Array  # (sets,)
    gradient: Array  # (sets, size)
    hessian: Any  # (sets, size, size), or None where it is not worth its cost


Objective = Callable[[Array], Evaluation]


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


def _by_expansion(expand: Expand, chart: Chart, start: Leaves, is_whole: bool) -> Objective:
    free = list(chart.coordinates)

    def evaluate(theta: Array) -> Evaluation:
        coordinates = {name: jnp.zeros_like(theta[:, 0]) for name in start}
        coordinates |= zip(free, theta.T, strict=True)
        value, gradient, hessian, omitted = expand(coordinates)
        if omitted and not is_whole:
            hessian |= {(name, name): hessian[name, name] + x for name, x in omitted.items()}
        hessian |= {(b, a): entry for (a, b), entry in hessian.items()}
        rows = [jnp.stack([hessian[a, b] for b in free], -1) for a in free]
        return Evaluation(-value, -jnp.stack([gradient[a] for a in free], -1), -jnp.stack(rows, -2))

    return evaluate


def _standardised(data: Observations, origin: Array, unit: Array) -> Observations:
    origin, unit = data.spread((origin, unit))

    def convert(x: Array) -> Array:
        largest = jnp.finfo(x.dtype).max
        return jnp.where(jnp.isinf(x), x, jnp.clip((x - origin) / unit, -largest, largest))

    covariates = dict(data.covariates)
    if "loc" in covariates:
        covariates["loc"] = convert(covariates["loc"])
    if "scale" in covariates:
        covariates["scale"] /= unit
    values, censoring, window = jax.tree.map(convert, (data.values, data.censoring, data.window))
    return data.replace(values=values, censoring=censoring, window=window, covariates=covariates)


def likelihood_in(
    chart: Chart, start: Leaves, problem: Problem, data: Reduced
) -> Callable[[Array], Array]:
    """The mean log-likelihood as a function of the coordinates."""
    if isinstance(data, Statistics) or not problem.family._is_location_scale:
        return lambda theta: problem.mean_log_likelihood(data, problem.fixed | chart.values(theta))

    # In the start's own units, the location is not limited by its rounding far from zero, and
    # second derivatives cannot overflow with the scale.
    origin, unit = jax.lax.stop_gradient((start["loc"], start["scale"]))
    standard = _standardised(data, origin, unit)
    log_jacobian = jnp.log(unit)
    if data.censoring is not None:
        log_jacobian *= data.mean(data.is_exact.astype(unit.dtype))
    location = chart.coordinates.get("loc")
    if isinstance(location, Shift):
        centred = Shift(location.origin - origin, location.unit)
        chart = dataclasses.replace(chart, coordinates=chart.coordinates | {"loc": centred})
        origin = jnp.zeros_like(origin)

    def likelihood(theta: Array) -> Array:
        leaves = problem.fixed | chart.values(theta)
        if "loc" in leaves:
            leaves["loc"] = (leaves["loc"] - origin) / unit
        if "scale" in leaves:
            leaves["scale"] /= unit
        return problem.mean_log_likelihood(standard, leaves) - log_jacobian

    return likelihood


def loss_in(
    chart: Chart, start: Leaves, problem: Problem, data: Reduced
) -> Callable[[Array], Array]:
    likelihood = likelihood_in(chart, start, problem, data)
    return lambda theta: -likelihood(theta) - problem.prior_share(data, chart.values(theta))


def _expansion(problem: Problem, start: Leaves, data: Reduced) -> Expand | None:
    if isinstance(data, Observations):
        allows_censoring = data.side is None or data.side in problem.family._expanded_censoring
        needs_statistics = issubclass(problem.family, ExponentialFamily)
        if data.covariates or data.window or needs_statistics or not allows_censoring:
            return None
    return problem.family._expansion(data, start, problem.free) if problem.has_own_chart else None


def objective_for(
    chart: Chart,
    start: Leaves,
    problem: Problem,
    data: Reduced,
    *,
    may_expand: bool = True,
    is_whole: bool = True,
) -> Objective:
    """The fastest route that the family offers.

    `start` holds the fixed parameters too. The objective `is_whole` unless others are added to it.
    """
    expand = _expansion(problem, start, data) if may_expand else None
    if expand is None:
        return by_autodiff(loss_in(chart, start, problem, data))
    of_data = _by_expansion(expand, chart, start, is_whole and not problem.prior)
    if not problem.prior:
        return of_data
    of_prior = by_autodiff(lambda theta: -problem.prior_share(data, chart.values(theta)))
    return lambda theta: jax.tree.map(jnp.add, of_data(theta), of_prior(theta))
