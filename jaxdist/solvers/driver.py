"""Fit every data set of a problem: reduce, solve or iterate, and weigh the evidence."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.core.arrays import nan_unless
from jaxdist.core.fittable import Leaves
from jaxdist.core.observations import Observations
from jaxdist.models import validity
from jaxdist.models.objective import objective_for
from jaxdist.models.problem import Problem, count_of
from jaxdist.solvers import nonsmooth
from jaxdist.solvers.loop import Settings
from jaxdist.solvers.smooth import maximise
from jaxdist.solvers.solution import Solution, decide, has_estimate
from jaxdist.special.elimination import newton_step
from jaxdist.special.linalg import matvec


def solve(settings: Settings, problem: Problem) -> Solution:
    digest = problem.digest()
    return solve_from(settings, problem, digest, validity.is_invalid(problem, digest))


def solve_from(settings: Settings, problem: Problem, digest: Any, is_invalid: Array) -> Solution:
    count = count_of(digest)
    method = nonsmooth.search if problem.nonsmooth else maximise
    solution = method(settings, problem, digest, ~is_invalid & (count > 0))
    is_at_edge: Array | bool
    if not problem.model.has_units:
        is_at_edge = _flattens_out(problem, solution.leaves)
    elif problem.is_plain:
        is_at_edge = problem.model.is_on_boundary(digest, problem.fixed)
    else:
        is_at_edge = explains_everything(problem, problem.data, solution, count)
    return conclude(problem, solution, count, is_invalid, is_at_edge)


def explains_everything(
    problem: Problem, data: Observations, solution: Solution, count: Array
) -> Array | bool:
    """Whether every censored value is all but certain, as happens only toward a limit."""
    if data.censoring is None or problem.prior or not problem.free:
        return False
    return ~data.any(data.is_exact) & (solution.log_likelihood > -1e-4 * count)


def _flattens_out(problem: Problem, fitted: Leaves) -> Array:
    """Whether the maximum lies at infinity, as when classes are separable.

    At an interior maximum the Newton step that is left changes nothing. On the way to a limit it
    takes away most of the curvature, whatever the coefficients' units.
    """
    chart = problem.chart(fitted)
    objective = objective_for(chart, fitted, problem, problem.data)

    def advance(theta: Array, unused: None) -> tuple[Array, tuple[Array, Array]]:
        _, gradient, hessian = objective(theta)
        step = jax.vmap(newton_step)(gradient, hessian)[0]
        return theta + step, (step, hessian)

    steps, hessians = jax.lax.scan(advance, chart.locate({}), length=2)[1]
    before, after = ((steps[0] * matvec(hessian, steps[0])).sum(-1) for hessian in hessians)
    return after < 0.6 * before


def conclude(
    problem: Problem, solution: Solution, count: Array, is_invalid: Array, is_at_edge: Array | bool
) -> Solution:
    leaves, total = solution.leaves, solution.log_likelihood
    has_maximum = validity.has_valid_parameters(problem.model, leaves) & ~jnp.isnan(total)
    status = decide(
        solution.status,
        is_invalid=is_invalid,
        is_empty=count == 0,
        has_no_maximum=~has_maximum,
        is_at_edge=is_at_edge,
    )
    leaves, total = nan_unless(has_estimate(status), (leaves, total))
    return solution._replace(leaves=leaves, log_likelihood=total, status=status)
