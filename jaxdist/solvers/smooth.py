"""Maximise over the coefficients that a gradient can find."""

import functools
from typing import Any

from jax import Array

from jaxdist.core.charts import Chart
from jaxdist.core.fittable import Leaves
from jaxdist.models import validity
from jaxdist.models.objective import objective_for
from jaxdist.models.problem import Problem, count_of
from jaxdist.models.start import starting_point
from jaxdist.solvers.loop import Settings, State, ascend, first_state
from jaxdist.solvers.solution import Curvature, Solution, decide


def closed_form(settings: Settings, problem: Problem, digest: Any) -> Leaves | None:
    if not problem.free:
        return {}
    varies_by_row = bool(problem.data.fixed_by_row) and not problem.has_statistics
    if settings.optimizer is not None or not problem.is_plain or varies_by_row:
        return None
    leaves = problem.model.closed_form(digest, problem.fixed)
    return leaves and {name: leaves[name] for name in problem.free}


def begin(
    settings: Settings, problem: Problem, start: Leaves, is_fittable: Array
) -> tuple[Chart, State]:
    """A start that breaks its constraints says that there is no maximum."""
    chart = problem.chart(start, is_bounded=True)
    has_start = validity.has_valid_parameters(problem.model, {n: start[n] for n in problem.free})
    state = first_state(chart.locate(problem.init), is_fittable & has_start, settings)
    return chart, state._replace(status=decide(has_no_maximum=~has_start))


def finish(chart: Chart, state: State, count: Array) -> Solution:
    """With a prior, the log-likelihood here includes it."""
    hessian = state.hessian
    curvature = None if hessian is None else Curvature(hessian, chart.slopes(state.best))
    leaves = chart.values(state.best)
    return Solution(leaves, -count * state.loss, state.status, state.num_steps, curvature)


def maximise(settings: Settings, problem: Problem, digest: Any, is_fittable: Array) -> Solution:
    reduced = problem.reduced(digest)

    def log_likelihood(leaves: Leaves) -> Array:
        return count_of(reduced) * problem.mean_log_likelihood(reduced, leaves | problem.fixed)

    leaves = closed_form(settings, problem, digest)
    if leaves is not None:
        return Solution.exact(leaves, log_likelihood(leaves))
    start = starting_point(problem, digest)
    chart, state = begin(settings, problem, start, is_fittable)
    objective_of = functools.partial(objective_for, chart, start, problem)
    state = ascend(objective_of, reduced, chart, state, settings, problem.model.has_movable_rows)
    solution = finish(chart, state, count_of(reduced))
    if problem.prior:
        return solution._replace(log_likelihood=log_likelihood(solution.leaves))
    return solution
