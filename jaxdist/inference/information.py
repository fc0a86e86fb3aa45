"""The errors of an estimate, from the curvature at its maximum."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.core.arrays import nan_unless, select
from jaxdist.core.fittable import Leaves
from jaxdist.models.model import Reduced
from jaxdist.models.objective import objective_for
from jaxdist.models.problem import Problem
from jaxdist.solvers.solution import Curvature, Solution
from jaxdist.solvers.status import Status
from jaxdist.special import linalg
from jaxdist.special.derivatives import keep_rule
from jaxdist.special.elimination import factorise


def smooth_part(problem: Problem, fitted: Leaves) -> Problem:
    """Hold the coefficients that have no curvature, and keep the other estimates in `init`."""
    held = {name: fitted[name] for name in problem.model.nonsmooth if name in fitted}
    return problem.holding(held).replace(init={n: x for n, x in fitted.items() if n not in held})


def curvature_at(problem: Problem, data: Reduced) -> Curvature:
    """At `init`."""
    start = problem.known() | problem.init
    chart = problem.chart(start)
    theta, objective = (
        chart.locate({}),
        objective_for(chart, start, problem, data, is_differentiable=True),
    )
    return Curvature(objective(theta).hessian, chart.slopes(theta))


def _afresh(problem: Problem, leaves: Leaves, is_interior: Array) -> Curvature | None:
    neutral = problem.neutral()
    fitted = {name: select(is_interior, leaf, neutral[name]) for name, leaf in leaves.items()}
    smooth = smooth_part(problem.harmless(is_interior), fitted)
    data = smooth.digest() if smooth.has_statistics else smooth.data
    return curvature_at(smooth, data) if smooth.free else None


@jax.custom_jvp
def _from_solver(curvature: Curvature, problem: Problem, leaves: Leaves, is_interior: Array) -> Any:
    """The solver's own curvature saves compiling the Hessian twice, but has no derivative."""
    return curvature


@_from_solver.defjvp
def _from_solver_jvp(primals: Any, tangents: Any) -> Any:
    afresh = functools.partial(_afresh, is_interior=primals[3])
    return jax.jvp(afresh, primals[1:3], tangents[1:3])


def directions(problem: Problem, solution: Solution) -> Leaves:
    """Independent errors of one standard deviation in the fitted leaves, along a last axis."""
    arguments = problem, solution.leaves, solution.status == Status.CONVERGED
    if solution.curvature is None:
        curvature = _afresh(*arguments)
    else:
        curvature = keep_rule(_from_solver)(solution.curvature, *arguments)
    return from_curvature(solution._replace(curvature=curvature), problem.data.count())


def from_curvature(solution: Solution, count: Array) -> Leaves:
    """They are NaN unless the maximum is interior and regular, and for a leaf without curvature."""
    is_interior, fitted, moves = solution.status == Status.CONVERGED, solution.leaves, {}
    if solution.curvature is not None:
        hessian, slopes = solution.curvature
        hessian = select(is_interior, hessian, linalg.identity_like(hessian))
        rows, pivots, curvatures = jax.vmap(factorise)(hessian)
        # A pivot at the rounding level belongs to a direction that the data does not determine.
        is_regular = ((curvatures > 8 * jnp.finfo(pivots.dtype).eps) & (curvatures == pivots)).all(
            -1
        )
        size = jax.lax.rsqrt(pivots * jnp.where(is_interior, count, 1)[:, None])
        roots = nan_unless(is_regular, rows * size[..., None])
        moves = {
            name: jnp.einsum("s...i,sji->s...j", slope, roots, precision="highest")
            for name, slope in slopes.items()
        }
    if moves.keys() != fitted.keys():
        count_of_moves = max((move.shape[-1] for move in moves.values()), default=0)
        moves = {
            name: jnp.concatenate([moves[name], jnp.zeros_like(leaf)[..., None]], -1)
            if name in moves
            else jnp.full((*leaf.shape, count_of_moves + 1), jnp.nan, leaf.dtype)
            for name, leaf in fitted.items()
        }
    return nan_unless(is_interior, moves)
