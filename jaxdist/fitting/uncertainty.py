"""The spread of an estimate, from the curvature at its maximum."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.core.arrays import nan_unless, select
from jaxdist.core.coordinates import Chart
from jaxdist.core.fittable import Leaves
from jaxdist.fitting.blocks import map_blocks
from jaxdist.fitting.objective import objective_for
from jaxdist.fitting.problem import Problem
from jaxdist.fitting.solver import Solution
from jaxdist.fitting.status import Status
from jaxdist.special import linalg


def smooth_part(problem: Problem, fitted: Leaves) -> Problem:
    """Hold the parameters that have no curvature, and keep the other estimates in `init`."""
    held = {name: fitted[name] for name in problem.family._nonsmooth if name in fitted}
    rest = {name: value for name, value in fitted.items() if name not in held}
    return problem.replace(fixed=problem.fixed | held, init=rest)


def directions(problem: Problem, solution: Solution) -> Leaves:
    """Independent errors of one standard deviation in the fitted leaves, along a last axis."""
    is_interior, neutral = solution.status == Status.CONVERGED, problem.neutral()
    fitted = {n: select(is_interior, leaf, neutral[n]) for n, leaf in solution.leaves.items()}
    smooth = smooth_part(problem.harmless(is_interior), fitted)
    moves = map_blocks(_smooth_directions, smooth) if smooth.free else {}
    return with_undefined(moves, fitted, is_interior)


def _smooth_directions(problem: Problem) -> Leaves:
    start = problem.known() | problem.init
    chart, reduced = problem.chart(start), problem.data
    if problem.has_statistics:
        reduced = problem.summary()
    hessian = objective_for(chart, start, problem, reduced)(chart.locate({})).hessian
    return from_curvature(chart, hessian, problem.data.count())


def from_curvature(chart: Chart, hessian: Array, count: Array) -> Leaves:
    """`hessian` is that of the mean loss at the chart's origin. If it is singular, all is NaN."""
    is_empty = count == 0
    hessian = select(is_empty, linalg.identity_like(hessian), hessian)
    unit = jax.lax.rsqrt(linalg.diagonal(hessian))
    factor = linalg.cholesky(unit[:, :, None] * hessian * unit[:, None])
    # A pivot at the rounding level belongs to a direction that the data does not determine.
    is_regular = (linalg.diagonal(factor) ** 2 > 8 * jnp.finfo(unit.dtype).eps).all(-1)
    unit /= jnp.sqrt(jnp.where(is_empty, 1, count))[:, None]
    roots = nan_unless(is_regular, unit[:, :, None] * linalg.invert_lower(factor).mT)
    origin = chart.locate({})
    return jax.vmap(lambda root: jax.jvp(chart.values, (origin,), (root,))[1], -1, -1)(roots)


def with_undefined(moves: Leaves, fitted: Leaves, is_interior: Array) -> Leaves:
    """Add a direction that is NaN in the parameters without one, and spoil the other statuses."""
    if moves.keys() != fitted.keys():
        size = max((move.shape[-1] for move in moves.values()), default=0) + 1
        moves = {
            name: jnp.concatenate([moves[name], jnp.zeros_like(leaf)[..., None]], -1)
            if name in moves
            else jnp.full((*leaf.shape, size), jnp.nan, leaf.dtype)
            for name, leaf in fitted.items()
        }
    return nan_unless(is_interior, moves)
