"""`fit`, the entry point."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, Literal

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxdist.core.arrays import as_numbers, is_traced, nan_unless
from jaxdist.core.distribution import Distribution
from jaxdist.core.parameters import spellings
from jaxdist.fitting import diagnosis, labels
from jaxdist.fitting.arguments import Arrays, Layout, read_arguments, whole_number
from jaxdist.fitting.arrangement import Problem, arrange, to_batch, to_observations
from jaxdist.fitting.implicit import solve_all
from jaxdist.fitting.loop import Settings
from jaxdist.fitting.result import FitResult
from jaxdist.fitting.solver import Solution
from jaxdist.fitting.status import Status


def fit(
    family: type[Distribution],
    data: Any,
    *,
    axis: int = 0,
    weights: Any = None,
    groups: Any = None,
    num_groups: int | None = None,
    missing: Literal["invalid", "omit"] = "invalid",
    fixed: Mapping[str, Any] | None = None,
    num_categories: int | None = None,
    init: Mapping[str, Any] | None = None,
    optimizer: optax.GradientTransformation | None = None,
    max_steps: int | None = None,
    tol: float | None = None,
) -> FitResult:
    """Fit a family to one data set or a batch of them, by maximum likelihood.

    Args:
        family: A class such as `jd.Gamma`.
        data: Of shape `(n, *batch, *event)`, as `sample` returns it.
        axis: The observation axis. The other axes before the event's are separate data sets.
        weights: Frequency weights, along `axis` or with the data's rank. A value with weight
            zero is ignored whatever it holds.
        groups: A label for each observation along `axis`. Each group is fitted on its own.
        num_groups: Says that `groups` are codes from 0, which also works under `jit`.
        missing: "omit" drops NaN values and missing labels. By default a NaN makes its data set
            invalid, and a missing label is an error.
        fixed: Known parameters. One that differs by data set or observation has the data's rank.
        num_categories: The number of classes, which is otherwise read from concrete data.
        init: Starting values for some parameters, one for all or one per data set.
        optimizer: Any optax optimizer. By default a closed form is used where there is one, and
            `newton()` elsewhere.
        max_steps: By default 200 for `newton()` and 10,000 for other optimizers.
        tol: The distance from the maximum at which to stop, in standard deviations of one
            observation. Zero runs all of `max_steps`.

    Raises:
        ValueError: For a bad argument, or outside `jit` for a single data set that has no fit.

    Warns:
        FitWarning: Outside `jit`, once, if any other fit did not converge.

    >>> import jaxdist as jd
    >>> result = jd.fit(jd.Normal, [1, 3, 10, 14], groups=["a", "a", "b", "b"])
    >>> result.groups.tolist(), result.params["loc"].tolist()
    (['a', 'b'], [2.0, 12.0])
    """
    if not (isinstance(family, type) and issubclass(family, Distribution)):
        raise TypeError(f"family must be a class such as jd.Normal, but got {family!r}.")
    settings = _settings(optimizer, max_steps, tol)
    values, num_groups = as_numbers(data, "data"), whole_number("num_groups", num_groups, 1)
    if groups is None and num_groups is not None:
        raise ValueError("num_groups was given without groups.")
    codes, names = (None, None) if groups is None else labels.encode(groups, num_groups)
    if names is not None and not len(names.values):
        raise ValueError("groups holds no labels: it is empty, or every label is missing.")
    layout, arrays = read_arguments(
        family,
        values,
        weights,
        codes,
        fixed,
        init,
        axis=axis,
        missing=missing,
        num_groups=None if names is None else len(names.values),
        num_categories=num_categories,
    )
    result, has_unlabelled_rows = _compiled_fit(layout, settings, arrays)
    is_coarse = diagnosis.loses_spread(values, layout, arrays)
    if not is_traced(has_unlabelled_rows) and has_unlabelled_rows:
        raise ValueError(
            'Some labels in groups are missing or out of range. Pass missing="omit" to leave '
            "those rows out."
        )
    diagnosis.report(result.status, layout, arrays, is_coarse)
    return result if names is None else dataclasses.replace(result, _labels=names)


def _settings(optimizer: Any, max_steps: Any, tol: Any) -> Settings:
    if optimizer is not None and not isinstance(optimizer, optax.GradientTransformation):
        raise TypeError(f"optimizer must be like optax.adam(0.05), but got {optimizer!r}.")
    if tol is not None and not float(tol) >= 0:
        raise ValueError(f"tol must be zero or more, but got {tol!r}.")
    return Settings(optimizer, whole_number("max_steps", max_steps, 0), tol and float(tol))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _compiled_fit(
    layout: Layout, settings: Settings, arrays: Arrays
) -> tuple[FitResult, Array | None]:
    problem = arrange(layout, arrays)
    solution = solve_all(layout.family, settings, problem.data, problem.fixed, problem.init)
    if problem.has_unlabelled_rows is not None:
        # Such a row might belong to any group.
        spoiled = problem.has_unlabelled_rows
        status = jnp.where(spoiled, Status.INVALID_DATA, solution.status).astype(jnp.int32)
        solution = Solution(*nan_unless(~spoiled, solution[:2]), status, solution.num_steps)  # type: ignore[call-arg]
    return _result(layout, problem, solution), problem.has_unlabelled_rows


def _result(layout: Layout, problem: Problem, solution: Solution) -> FitResult:
    family, data, fitted = layout.family, problem.data, solution.leaves
    leaves, neutral = fitted | problem.fixed, family._neutral_parameters(data)
    unknown = {name: neutral[name] * jnp.nan for name in data.covariates}
    law = family._from_leaves(**to_batch(leaves | unknown, layout))
    distribution, template = law, None
    if data.covariates:
        per_row = to_observations(data.spread(leaves) | data.covariates, layout)
        distribution, template = family._from_leaves(**per_row), law
    first_names = [group[0] for name, group in spellings(family._fields).items() if name in fitted]
    return FitResult(
        distribution,
        {name: getattr(law, name) for name in first_names},
        *to_batch(
            (solution.log_likelihood, data.size(), solution.num_steps, solution.status), layout
        ),
        _template=template,
        _varying=tuple(data.covariates),
        _num_parameters=family._chart(neutral, tuple(fitted)).size if fitted else 0,
        _batch_rank=len(layout.batch_shape),
    )
