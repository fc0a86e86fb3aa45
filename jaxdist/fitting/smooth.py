"""Maximise over the parameters that a gradient can find."""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxdist.core.fittable import Leaves
from jaxdist.fitting import validity
from jaxdist.fitting.loop import Settings, ascend
from jaxdist.fitting.objective import objective_for
from jaxdist.fitting.problem import Problem
from jaxdist.fitting.start import starting_point
from jaxdist.fitting.status import Status


class Estimate(NamedTuple):
    leaves: Leaves  # The fitted parameters alone.
    mean_log_likelihood: Array
    status: Array
    num_steps: Array


def closed_form(settings: Settings, problem: Problem, summary: Any) -> Leaves | None:
    if not problem.free:
        return {}
    has_covariates = bool(problem.data.covariates) and not problem.has_statistics
    if settings.optimizer is not None or not problem.is_plain or has_covariates:
        return None
    leaves = problem.family._closed_form(summary, problem.fixed)
    return leaves and {name: leaves[name] for name in problem.free}


def maximise(settings: Settings, problem: Problem, summary: Any, is_fittable: Array) -> Estimate:
    reduced = summary if problem.has_statistics else problem.data
    leaves = closed_form(settings, problem, summary)
    if leaves is not None:
        zeros = jnp.zeros(problem.data.num_sets, jnp.int32)
        mean = problem.mean_log_likelihood(reduced, leaves | problem.fixed)
        return Estimate(leaves, mean, zeros, zeros)

    start = starting_point(problem, summary, reduced)
    chart = problem.chart(start, is_walled=True)
    has_start = validity.has_valid_parameters(problem.family, {n: start[n] for n in problem.free})
    objective_of = functools.partial(objective_for, chart, start, problem)
    theta, runs = chart.locate(problem.init), is_fittable & has_start
    ascent = ascend(objective_of, reduced, chart, theta, runs, settings, problem.has_movable_rows)
    leaves, mean = chart.values(ascent.theta), -ascent.loss
    if problem.prior:
        mean = problem.mean_log_likelihood(reduced, leaves | problem.fixed)
    status = jnp.where(has_start, ascent.status, Status.DEGENERATE).astype(jnp.int32)
    return Estimate(leaves, mean, status, ascent.num_steps)
