"""Test whether data could come from a family, by a parametric bootstrap."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.core.arrays import pickles_portably
from jaxdist.core.distribution import Distribution
from jaxdist.core.fittable import Leaves
from jaxdist.core.observations import Observations
from jaxdist.distributions.composed.truncated import Truncated
from jaxdist.fitting import diagnosis
from jaxdist.fitting.arguments import (
    check_choice,
    check_family,
    read_arguments,
    read_data,
    whole_number,
)
from jaxdist.fitting.arrangement import arrange, to_batch
from jaxdist.fitting.assembly import assemble
from jaxdist.fitting.censored import Censored
from jaxdist.fitting.distances import DISTANCES, distance
from jaxdist.fitting.implicit import solve_all
from jaxdist.fitting.layout import Arrays, Layout
from jaxdist.fitting.loop import Settings
from jaxdist.fitting.problem import Problem
from jaxdist.fitting.result import FitResult
from jaxdist.fitting.status import Status

# Past this many simulated values, the samples are refitted in several batches.
_MAX_BATCH_VALUES = 2**25


@pickles_portably
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class GoodnessOfFit:
    """The test of each data set.

    Attributes:
        statistic: The distance between the data and its fit.
        p_value: The share of samples from the fit that lie as far from their own fits.
        num_samples: How many samples could be refitted. The others are left out.
        fit: The fit to the data.
    """

    statistic: Array
    p_value: Array
    num_samples: Array
    fit: FitResult = dataclasses.field(repr=False)


def goodness_of_fit(
    family: type[Distribution],
    data: Any,
    *,
    key: Array,
    num_samples: int = 999,
    statistic: Literal[
        "anderson_darling", "cramer_von_mises", "kolmogorov_smirnov"
    ] = "anderson_darling",
    axis: int = 0,
    missing: Literal["invalid", "omit"] = "invalid",
    fixed: Mapping[str, Any] | None = None,
    truncation: tuple[Any, Any] | None = None,
    num_categories: int | None = None,
) -> GoodnessOfFit:
    """Test a scalar family, continuous or discrete. A small p-value speaks against it.

    Tables of these statistics assume known parameters. Refitting every simulated sample allows for
    their having been estimated (Stute, Manteiga and Quindimil 1993). Other arguments are `fit`'s.

    >>> import jaxdist as jd
    >>> data = jnp.arange(40.0) ** 4
    >>> float(goodness_of_fit(jd.Normal, data, key=jax.random.key(0), num_samples=99).p_value)
    0.01
    """
    check_family(family)
    check_choice("statistic", statistic, DISTANCES)
    values = read_data(data)
    if family._event_ndims() or isinstance(values, Censored):
        raise ValueError("goodness_of_fit needs a scalar family, and data that is not censored.")
    layout, arrays = read_arguments(
        family,
        values,
        axis=axis,
        missing=missing,
        fixed=fixed,
        truncation=truncation,
        num_categories=num_categories,
    )
    test = _compiled(layout, statistic, whole_number("num_samples", num_samples, 1), arrays, key)
    diagnosis.report(
        test.fit.status, layout, arrays, diagnosis.loses_spread(values, layout, arrays)
    )
    return test


def _seen_law(problem: Problem, fitted: Leaves) -> Distribution:
    """The law of what can be observed, with a batch shape of `(rows or 1, data sets)`."""
    law = problem.law(problem.data, fitted | problem.fixed)
    law = type(law)(**law.params)
    return law if problem.data.window is None else Truncated(law, *problem.data.window)


def _distance(problem: Problem, fitted: Leaves, statistic: str) -> Array:
    return distance(statistic, _seen_law(problem, fitted), problem.data)


def _side_by_side(problem: Problem, samples: Array) -> Problem:
    """One problem for all the samples, which have shape `(copies, rows, data sets)`."""
    copies, num_rows, num_sets = samples.shape

    def repeat(x: Array, axis: int) -> Array:
        times = 1 if axis and x.shape[axis] != num_sets else copies
        return jnp.tile(x, [times if i == axis else 1 for i in range(x.ndim)])

    data: Observations = jax.tree.map(lambda x: repeat(x, 1), problem.data)
    values = samples.swapaxes(0, 1).reshape(num_rows, -1).astype(data.values.dtype)
    fixed = jax.tree.map(lambda x: repeat(x, 0), problem.fixed)
    return problem.replace(data=data.replace(values=values), fixed=fixed)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _compiled(
    layout: Layout, statistic: str, count: int, arrays: Arrays, key: Array
) -> GoodnessOfFit:
    problem = arrange(layout, arrays)[0]
    solution = solve_all(Settings(), problem)
    observed, law = (
        _distance(problem, solution.leaves, statistic),
        _seen_law(problem, solution.leaves),
    )
    shape = problem.data.values.shape
    law = jax.tree.map(lambda x: x[0], law) if law.batch_shape[0] == 1 else law
    num_batches = min(count, count * problem.data.values.size // _MAX_BATCH_VALUES + 1)
    copies = -(-count // num_batches)

    def simulate(key: Array) -> Array:
        samples = law.sample(key, (copies, *shape[: 2 - len(law.batch_shape)]))
        batch = _side_by_side(problem, samples)
        refit = solve_all(Settings(), batch)
        distances = _distance(batch, refit.leaves, statistic)
        return jnp.where(refit.status <= Status.BOUNDARY, distances, jnp.nan).reshape(copies, -1)

    simulated = jax.lax.map(simulate, jax.random.split(key, num_batches)).reshape(-1, shape[1])[
        :count
    ]
    # Counts give ties, which rounding must not break.
    as_far = simulated >= observed[None] * (1 - 1e-4)
    num_refits = (~jnp.isnan(simulated)).sum(0)
    p_value = ((1 + as_far.sum(0)) / (1 + num_refits)).astype(observed.dtype)
    is_tested = (solution.status <= Status.BOUNDARY) & (num_refits > 0)
    figures = observed, jnp.where(is_tested, p_value, jnp.nan), num_refits
    result = assemble(layout, problem, solution, problem.data.size(), None)
    return GoodnessOfFit(*to_batch(figures, layout), result)  # type: ignore[call-arg]
