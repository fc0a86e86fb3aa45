"""`fit_stream`, the entry point."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxdist.core.distribution import Distribution
from jaxdist.core.fittable import Leaves
from jaxdist.fitting import uncertainty
from jaxdist.fitting.arguments import check_family
from jaxdist.fitting.assembly import assemble
from jaxdist.fitting.fit import read_settings
from jaxdist.fitting.objective import objective_for
from jaxdist.fitting.problem import Problem
from jaxdist.fitting.result import FitResult
from jaxdist.fitting.solver import Solution, conclude, explains_everything, solve_from
from jaxdist.fitting.status import Status
from jaxdist.fitting.streams.ascent import ascend_stream, evaluate
from jaxdist.fitting.streams.passes import Stream
from jaxdist.fitting.streams.source import Source

_solve_from = jax.jit(solve_from, static_argnums=0)
_assemble = jax.jit(assemble, static_argnums=0)


def fit_stream(
    family: type[Distribution],
    chunks: Iterable[Any] | Callable[[], Iterable[Any]],
    *,
    progress: bool | None = None,
    axis: int = 0,
    missing: Literal["invalid", "omit"] = "invalid",
    fixed: Mapping[str, Any] | None = None,
    prior: Any = None,
    truncation: tuple[Any, Any] | None = None,
    num_categories: int | None = None,
    event_ndims: int | None = None,
    init: Mapping[str, Any] | None = None,
    optimizer: optax.GradientTransformation | None = None,
    max_steps: int | None = None,
    tol: float | None = None,
    stderr: bool = False,
) -> FitResult:
    """Fit data that is larger than memory. The result and the other arguments are `fit`'s.

    Args:
        chunks: Arrays of any lengths along `axis`, or `Censored` values, or dicts of `"data"` and
            `"weights"`. An exponential family reads them once. Any other reads them for each step,
            so it needs a list, or a function that returns a new iterator.
        progress: Whether to show a bar for each pass. By default it shows on a terminal.

    >>> import jaxdist as jd
    >>> float(fit_stream(jd.Poisson, ([n, n + 1] for n in range(5))).params["rate"])
    2.5
    """
    check_family(family)
    settings, source = read_settings(optimizer, max_steps, tol), Source(chunks, axis, progress)
    if family._has_categories and num_categories is None:
        raise ValueError(
            "The classes cannot be counted before the last chunk. Pass num_categories."
        )
    for value in [*(fixed or {}).items(), *(("", end) for end in truncation or ())]:
        _check_shared(family, axis, *value)
    options = {"missing": missing, "fixed": fixed, "prior": prior, "truncation": truncation}
    options |= {"num_categories": num_categories, "event_ndims": event_ndims, "init": init}
    stream = Stream(family, source, axis, options)
    problem, count = stream.problem, jnp.asarray(stream.count, stream.layout.dtype)
    if stream.statistics is not None:
        solution = _solve_from(settings, problem, stream.statistics, stream.is_invalid)
    else:
        estimate = ascend_stream(stream, settings)
        at_edge = explains_everything(problem, stream.sample, estimate)
        solution = conclude(problem, estimate, count, stream.is_invalid, at_edge)
    size = count
    if not source.has_weights and stream.count.max() <= jnp.iinfo(jnp.result_type(int)).max:
        size = jnp.asarray(stream.count.astype(int))
    directions = _directions(stream, solution, count) if stderr else None
    result = _assemble(stream.layout, problem, solution, size, directions)
    stream.report(result.status)
    return result


def _check_shared(family: type[Distribution], axis: int, name: str, value: Any) -> None:
    event_ndims = family._fields[name].constraint.event_ndims if name in family._fields else 0
    if np.ndim(value) > max(event_ndims, axis) and np.shape(value)[axis] != 1:
        raise ValueError(
            f"In a stream, {name or 'truncation'} must be the same for every observation."
        )


@jax.jit
def _curvature(problem: Problem, statistics: Any) -> jax.Array:
    start = problem.fixed | problem.init
    chart = problem.chart(start)
    return objective_for(chart, start, problem, statistics)(chart.locate({})).hessian


def _directions(stream: Stream, solution: Solution, count: jax.Array) -> Leaves:
    problem, moves = uncertainty.smooth_part(stream.problem, solution.leaves), {}
    if problem.free:
        start = problem.fixed | problem.init
        chart = problem.chart(start)
        if stream.statistics is not None:
            hessian = _curvature(problem, stream.statistics)
        else:
            hessian = evaluate(stream, problem, start, chart.locate({}), is_walled=False).hessian
        moves = uncertainty.from_curvature(chart, hessian, count)
    return uncertainty.with_undefined(moves, solution.leaves, solution.status == Status.CONVERGED)
