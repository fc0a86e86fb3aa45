"""Finish a slow run of EM with Newton's method, which knows how far the maximum is."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdist.core.charts import Chart
from jaxdist.core.coordinates import Coordinate, LogOdds
from jaxdist.core.fittable import Leaves
from jaxdist.core.observations import Observations
from jaxdist.models.derivatives import Evaluation, Objective, by_autodiff
from jaxdist.solvers.em.steps import DataSet, Mixture, Rows
from jaxdist.solvers.loop import Settings, ascend, first_state
from jaxdist.solvers.restarts import Outcome

# A Hessian costs about as much as one step of EM for each coordinate.
_MAX_COORDINATES = 128


@dataclasses.dataclass(frozen=True)
class _Components(Coordinate):
    """All of a mixture's components. `chart` takes each for a data set of its own."""

    chart: Chart

    def _apart(self, theta: Array) -> Array:
        return theta.reshape(-1, self.chart.size)

    def _together(self, x: Array) -> Array:
        return x.reshape(self.origin.shape)

    def value(self, theta: Array) -> Any:
        return self.chart.values(self._apart(theta))

    def locate(self, value: Any) -> Array:
        return self._together(self.chart.locate(value))

    def resolution(self, theta: Array) -> Array:
        return (
            self._together(self.chart.resolution(self._apart(theta))) / jnp.finfo(theta.dtype).eps
        )

    def has_diverged(self, theta: Array) -> Array:
        return self._together(self.chart.has_diverged(self._apart(theta)))

    def is_at_limit(self, theta: Array, step: Array) -> Array:
        return self._together(self.chart.is_at_limit(self._apart(theta), self._apart(step)))


def _merged(leaves: Leaves) -> Leaves:
    return {name: x.reshape(-1, *x.shape[2:]) for name, x in leaves.items()}


def can_finish(data: DataSet) -> bool:
    """EM alone moves a parameter that is not smooth."""
    outline = jax.eval_shape(lambda data: jax.tree.map(lambda x: x[0], data).outline, data)
    sizes = []
    jax.eval_shape(lambda problem: sizes.append(problem.num_coordinates), outline)
    size = sizes[0] * outline.data.num_sets + data.num_components - 1
    return not outline.nonsmooth and 0 < size <= _MAX_COORDINATES


def _chart(data: DataSet, start: Mixture) -> Chart:
    coordinates: dict[str, Coordinate] = {"log_weights": LogOdds(start.log_weights)}
    if start.leaves:
        known = jax.vmap(lambda data: data.outline.known())(data)
        own = data.model.chart(_merged(known | start.leaves), tuple(start.leaves))
        origin = own.locate({}).reshape(len(start.log_weights), -1)
        coordinates["leaves"] = _Components(origin, own)
    return Chart(coordinates)


def _mixture(chart: Chart, theta: Array) -> Mixture:
    values: Any = chart.values(theta)
    leaves = values.get("leaves", {})
    leaves = {name: x.reshape(len(theta), -1, *x.shape[1:]) for name, x in leaves.items()}
    return Mixture(jax.nn.log_softmax(values["log_weights"]), leaves)


def _objective(data: DataSet, chart: Chart, count: Array) -> Objective:
    def total(data: DataSet, mixture: Mixture, rows: Rows) -> Array:
        log_density = jax.nn.logsumexp(data.log_joint(mixture, rows), 1)
        return jnp.where(rows.weights > 0, rows.weights * log_density, 0).sum()

    def evaluate(theta: Array) -> Evaluation:
        def of_tile(rows: Rows) -> Evaluation:
            def loss(theta: Array) -> Array:
                return -jax.vmap(total)(data, _mixture(chart, theta), rows) / count

            return by_autodiff(loss, rows.values.size * data.num_components)(theta)

        tiles = jax.tree.map(lambda x: x.swapaxes(0, 1), data.tiles)
        return jax.tree.map(lambda x: x.sum(0), lax.map(of_tile, tiles))

    return evaluate


def finish(
    data: DataSet, start: Mixture, is_wanted: Array, tol: float | None
) -> tuple[Mixture, Outcome, Array]:
    """The mixtures, how each ascent ended, and which component moved furthest."""
    chart, count = _chart(data, start), data.tiles.weights.sum((1, 2))
    settings, objective = Settings(tol=tol, restarts=False), _objective(data, chart, count)
    first = first_state(chart.locate({}), is_wanted, settings, chart)
    counted = Observations(jnp.zeros_like(count)[None], count[None])
    best = ascend(lambda *_: objective, counted, chart, first, settings).best
    own = chart.split(best.theta).get("leaves", jnp.zeros_like(start.log_weights))
    moves = abs(own).reshape(*start.log_weights.shape, -1).max(-1)
    return _mixture(chart, best.theta), best, moves == moves.max(-1, keepdims=True)
