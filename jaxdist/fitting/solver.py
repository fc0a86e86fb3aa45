"""Fit every data set of some observations: reduce, solve or iterate, and assign a status."""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxdist.core.arrays import first_that_holds, nan_unless
from jaxdist.core.distribution import Distribution
from jaxdist.core.exponential_family import ExponentialFamily
from jaxdist.core.fittable import Leaves
from jaxdist.core.observations import Observations
from jaxdist.core.parameters import spellings
from jaxdist.fitting import validity
from jaxdist.fitting.loop import Settings, ascend
from jaxdist.fitting.objective import mean_log_likelihood, objective_for
from jaxdist.fitting.start import starting_point
from jaxdist.fitting.status import Status


class Solution(NamedTuple):
    leaves: Leaves  # The fitted parameters alone.
    log_likelihood: Array
    status: Array
    num_steps: Array


def free_names(family: type[Distribution], data: Observations, fixed: Leaves) -> tuple[str, ...]:
    return tuple(n for n in spellings(family._fields) if n not in fixed | data.covariates)


def has_statistics(family: type[Distribution], data: Observations) -> bool:
    return issubclass(family, ExponentialFamily) and data.covariates.keys() <= {*family._covariates}


def _is_invalid(family: Any, data: Observations, reduced: Any, fixed: Leaves) -> Array:
    *others, of_values = validity.requirements(family, data, fixed)
    vouched = None if reduced is data else family._vouches_for_data(reduced)
    if vouched is None:
        is_invalid = validity.breaks(data, [*others, of_values])
    else:
        is_invalid = validity.breaks(data, others) | lax.cond(
            vouched.all(), lambda: ~vouched, lambda: validity.breaks(data, [of_values])
        )
    return is_invalid | jnp.logical_not(validity.has_valid_parameters(family, fixed))


def _summary(family: Any, data: Observations, fixed: Leaves) -> Any:
    """What the family's hooks read: its statistics if it has any, and else the observations."""
    return family._statistics(data, fixed) if issubclass(family, ExponentialFamily) else data


def solve(
    family: type[Distribution], settings: Settings, data: Observations, fixed: Leaves, init: Leaves
) -> Solution:
    free, count = free_names(family, data, fixed), data.count()
    summary = _summary(family, data, fixed)
    reduced = summary if has_statistics(family, data) else data
    is_invalid = _is_invalid(family, data, reduced, fixed)

    leaves: Leaves | None = None if free else {}
    if free and settings.optimizer is None and (reduced is not data or not data.covariates):
        leaves = family._closed_form(reduced, fixed)
    if leaves is None:
        start = starting_point(family, data, summary, fixed)
        chart = family._chart(start, free)
        has_start = validity.has_valid_parameters(family, {name: start[name] for name in free})
        objective_of = functools.partial(objective_for, family, chart, start)
        is_fittable = has_start & ~is_invalid & (count > 0)
        ascent = ascend(objective_of, reduced, chart, chart.locate(init), is_fittable, settings)
        leaves, mean = chart.values(ascent.theta), -ascent.loss
        status, num_steps = jnp.where(has_start, ascent.status, Status.DEGENERATE), ascent.num_steps
    else:
        leaves = {name: leaves[name] for name in free}
        mean = mean_log_likelihood(family, reduced, leaves | fixed)
        status = num_steps = jnp.zeros(data.num_sets, jnp.int32)

    has_maximum = validity.has_valid_parameters(family, leaves) & ~jnp.isnan(mean)
    at_edge = (status == Status.CONVERGED) & family._is_on_boundary(summary, fixed)
    status = first_that_holds(
        (is_invalid, Status.INVALID_DATA),
        (count == 0, Status.EMPTY),
        (~has_maximum, Status.DEGENERATE),
        (at_edge, Status.BOUNDARY),
        otherwise=status,
    ).astype(jnp.int32)
    leaves, total = nan_unless(status <= Status.MAX_STEPS, (leaves, count * mean))
    return Solution(leaves, total, status, num_steps)
