"""Fit every data set of a problem: reduce, solve or iterate, and assign a status."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxdist.core.arrays import first_that_holds, nan_unless
from jaxdist.core.fittable import Leaves
from jaxdist.fitting import kinks, validity
from jaxdist.fitting.function_model import FunctionProblem, flattens_out
from jaxdist.fitting.loop import Settings
from jaxdist.fitting.problem import Problem, count_of
from jaxdist.fitting.smooth import Estimate, maximise
from jaxdist.fitting.status import Status


class Solution(NamedTuple):
    leaves: Leaves  # The fitted parameters alone.
    log_likelihood: Array
    status: Array
    num_steps: Array


def solve(settings: Settings, problem: Problem) -> Solution:
    summary = problem.summary()
    return solve_from(settings, problem, summary, validity.is_invalid(problem, summary))


def solve_from(settings: Settings, problem: Problem, summary: Any, is_invalid: Array) -> Solution:
    count = count_of(summary)
    method = kinks.search if problem.kinked else maximise
    estimate = method(settings, problem, summary, ~is_invalid & (count > 0))
    at_edge = explains_everything(problem, problem.data, estimate)
    if isinstance(problem, FunctionProblem):
        at_edge = flattens_out(problem, estimate.leaves)
    elif problem.is_plain:
        at_edge = problem.family._is_on_boundary(summary, problem.fixed)
    return conclude(problem, estimate, count, is_invalid, at_edge)


def explains_everything(problem: Problem, data: Any, estimate: Estimate) -> Array | bool:
    """Whether every censored value is all but certain, as happens only toward a limit."""
    if data.censoring is None or problem.prior or not problem.free:
        return False
    return ~data.any(data.is_exact) & (estimate.mean_log_likelihood > -1e-4)


def conclude(
    problem: Problem, estimate: Estimate, count: Array, is_invalid: Array, at_edge: Array | bool
) -> Solution:
    leaves, mean, status, num_steps = estimate
    has_maximum = validity.has_valid_parameters(problem.family, leaves) & ~jnp.isnan(mean)
    status = first_that_holds(
        (is_invalid, Status.INVALID_DATA),
        (count == 0, Status.EMPTY),
        (~has_maximum, Status.DEGENERATE),
        ((status == Status.CONVERGED) & at_edge, Status.BOUNDARY),
        otherwise=status,
    ).astype(jnp.int32)
    leaves, total = nan_unless(status <= Status.MAX_STEPS, (leaves, count * mean))
    return Solution(leaves, total, status, num_steps)
