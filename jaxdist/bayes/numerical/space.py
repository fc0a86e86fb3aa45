"""The unconstrained coordinates that a posterior is integrated over, and its variables in them."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdist.core import constraints, parameters
from jaxdist.core.coordinates import Chart, Shift, Stretch, TailWeight, WhitenedShift
from jaxdist.core.fittable import Leaves
from jaxdist.fitting import kinks
from jaxdist.fitting.closure import Closure
from jaxdist.fitting.function_model import FunctionProblem
from jaxdist.fitting.problem import Problem, Reduced, between, entrywise
from jaxdist.fitting.start import starting_point, within_walls
from jaxdist.special.elementary import log_softmax


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Space:
    """Every array leads with an axis over data sets.

    Attributes:
        variables: The name under which the prior is a density of each free parameter.
        start: Every parameter's value at the origin, the fixed ones too.
        walls: The range that the prior and the data leave a parameter, if less than its own.
    """

    family: Any = dataclasses.field(metadata={"static": True})
    variables: tuple[str, ...] = dataclasses.field(metadata={"static": True})
    start: Leaves
    walls: dict[str, tuple[Array, Array]]

    @classmethod
    def of(cls, problem: Problem, summary: Any, reduced: Reduced) -> Self:
        family, walls = problem.family, problem.prior.walls(problem.family)
        names = parameters.spellings(family._fields)
        variables = tuple(
            next((n for n in names[name] if n in problem.prior.laws), names[name][0])
            for name in problem.free
        )
        held = {}
        if family._nonsmooth:
            held = kinks.family_estimates(problem, problem.data)
        for name, side in family._cliffs.items():
            if name in held and problem.data.censoring is None:
                walls[name] = _with_cliff(problem, walls.get(name), held[name], side)
        held = within_walls(problem, held)
        start = starting_point(problem.replace(fixed=problem.fixed | held), summary, reduced)
        return cls(family, variables, lax.stop_gradient(start | held), walls)

    @property
    def free(self) -> tuple[str, ...]:
        return tuple(parameters.canonical(self.family._fields, name) for name in self.variables)

    def chart(self) -> Chart:
        chart = self.family._chart(self.start, self.free)
        fields = self.family._fields
        # A prior on logits also sees their common level, which the likelihood ignores.
        whole = [n for n in self.variables if fields[n].constraint is constraints.log_weights]
        if self.walls:
            chart = Chart({n: self.family._coordinate(n, self.start) for n in self.free})
        coordinates = {
            name: Stretch(own.origin) if isinstance(own, TailWeight) else own  # Which folds.
            for name, own in chart.coordinates.items()
        }
        coordinates |= {name: Shift(self.start[name]) for name in whole}
        for name, ends in self.walls.items():
            coordinates[name] = between(entrywise(self.family, name, self.start), *ends)
        return dataclasses.replace(chart, coordinates=coordinates)

    def centred(self) -> tuple[Self, Array | None]:
        """With `loc` taken from its start, which is also returned, so that it keeps its digits."""
        if not isinstance(self.chart().coordinates.get("loc"), Shift | WhitenedShift):
            return self, None
        origin = self.start["loc"]
        return dataclasses.replace(self, start=self.start | {"loc": 0 * origin}), origin

    def params(self, theta: Array, model: Closure | None) -> Any:
        """The parameters under their first names, and under any other that the prior uses."""
        leaves = self.chart().values(theta)
        if model is not None:
            return jax.vmap(model)(leaves["point"])[0]
        names, law = parameters.spellings(self.family._fields), self.family._from_leaves(**leaves)
        return {n: getattr(law, n) for n in (*(names[f][0] for f in self.free), *self.variables)}

    def log_jacobian(self, theta: Array) -> Array:
        """The volume of the prior's variables in a unit of `theta`."""
        chart = self.chart()

        def entries(theta: Array) -> tuple[Array, Array]:
            law = self.family._from_leaves(**chart.values(theta))
            parts, volumes = zip(*(_entries(law, name) for name in self.variables), strict=True)
            return jnp.concatenate(parts, -1), sum(volumes, jnp.zeros_like(theta[:, 0]))

        def along(direction: Array) -> Any:
            tangent = jnp.broadcast_to(direction, theta.shape)
            return jax.jvp(entries, (theta,), (tangent,), has_aux=True)[1:]

        directions = jnp.eye(chart.size, dtype=theta.dtype)
        slopes, volume = jax.vmap(along, out_axes=(2, None))(directions)
        return _log_determinant(slopes) + volume


def _with_cliff(problem: Problem, wall: Any, cliff: Array, side: int) -> tuple[Array, Array]:
    """Keep a parameter on the side of the data where the likelihood is not zero."""
    low, high = wall or (jnp.full_like(cliff, -jnp.inf), jnp.full_like(cliff, jnp.inf))
    has_data = (problem.data.count() > 0).reshape(-1, *(1,) * (cliff.ndim - 1))
    cliff = jnp.where(has_data, cliff, -side * jnp.inf)
    return (jnp.maximum(low, cliff), high) if side > 0 else (low, jnp.minimum(high, cliff))


def _entries(law: Any, name: str) -> tuple[Array, Array | float]:
    """As many numbers as a parameter has freedoms, and the log of its volume in a unit of them."""
    field = law._fields[name]
    if field.spelling_of == "logits":  # In logits, where a probability near 1 keeps its slope.
        logits = law.logits
        if not field.constraint.event_ndims:
            logits = jnp.stack([jnp.zeros_like(logits), logits], -1)
        return logits[:, 1:] - logits[:, :1], log_softmax(logits).sum(-1)
    value = getattr(law, name)
    if isinstance(field.constraint, constraints.Simplex):
        return value[:, 1:], 0.0
    if isinstance(field.constraint, constraints.LowerCholesky | constraints.PositiveDefinite):
        return value[:, *np.tril_indices(value.shape[-1])], 0.0
    return value.reshape(len(value), -1), 0.0


def _log_determinant(matrix: Array) -> Array:
    if matrix.shape[-1] == 1:
        return jnp.log(abs(matrix[:, 0, 0]))
    if matrix.shape[-1] > 3:
        return jnp.linalg.slogdet(matrix)[1]
    # The closed form is far faster, and with unit rows it cannot overflow.
    unit = lax.stop_gradient(abs(matrix).max(-1, keepdims=True))
    return jnp.log(abs(jnp.linalg.det(matrix / unit))) + jnp.log(unit).sum((1, 2))


def model_of(problem: Problem) -> Closure | None:
    return problem.model if isinstance(problem, FunctionProblem) else None
