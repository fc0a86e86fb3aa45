"""`fit`, the entry point."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, Literal

import jax.numpy as jnp
import optax
from jax import Array

from jaxdist.core.arrays import nan_unless
from jaxdist.core.distribution import Distribution
from jaxdist.core.sharding import jit_on_any_mesh
from jaxdist.fitting import diagnosis, labels, uncertainty
from jaxdist.fitting.arguments import read_arguments, read_data, whole_number
from jaxdist.fitting.arrangement import arrange
from jaxdist.fitting.assembly import assemble
from jaxdist.fitting.blocks import map_blocks
from jaxdist.fitting.implicit import solve_all
from jaxdist.fitting.layout import Arrays, Layout
from jaxdist.fitting.loop import Settings
from jaxdist.fitting.result import FitResult
from jaxdist.fitting.solver import Solution
from jaxdist.fitting.status import Status


def fit(
    family: type[Distribution] | Callable[[Any], Distribution],
    data: Any,
    *,
    axis: int = 0,
    weights: Any = None,
    groups: Any = None,
    num_groups: int | None = None,
    missing: Literal["invalid", "omit"] = "invalid",
    fixed: Mapping[str, Any] | None = None,
    prior: Any = None,
    truncation: tuple[Any, Any] | None = None,
    num_categories: int | None = None,
    event_ndims: int | None = None,
    init: Any = None,
    optimizer: optax.GradientTransformation | None = None,
    max_steps: int | None = None,
    tol: float | None = None,
    stderr: bool = False,
) -> FitResult:
    """Fit a family to one data set or a batch of them, by maximum likelihood or MAP.

    Args:
        family: A class such as `jd.Gamma`, or a function from parameters to a distribution.
        data: Of shape `(n, *batch, *event)`, as `sample` returns it, or `Censored`.
        axis: The observation axis. The other axes before the event's are separate data sets.
        weights: Frequency weights, along `axis` or with the data's rank. A value with weight
            zero is ignored whatever it holds.
        groups: A label for each observation along `axis`. Each group is fitted on its own.
        num_groups: Says that `groups` are codes from 0, which also works under `jit`.
        missing: "omit" drops NaN values and missing labels. By default a NaN makes its data set
            invalid, and a missing label is an error.
        fixed: Known parameters. One that differs by data set or observation has the data's rank.
        prior: Distributions by parameter name, or a function from one data set's parameters to a
            log density. The fit is then the posterior's mode in those parameters.
        truncation: `(low, high)`, the range outside which values could not be seen. Each end is
            None, or is shaped like `weights`. The result is the law before truncation.
        num_categories: The number of classes, which is otherwise read from concrete data.
        event_ndims: How many last axes make one observation of an `Independent` law.
        init: Starting values for some parameters, one for all or one per data set. A function
            needs it, and there it is any pytree.
        optimizer: Any optax optimizer. By default a closed form is used where there is one, and
            `newton()` elsewhere.
        max_steps: By default 200 for `newton()` and 10,000 for other optimizers.
        tol: The distance from the maximum at which to stop, in standard deviations of one
            observation. Zero runs all of `max_steps`.
        stderr: Whether to find standard errors, which `covariance` and `interval` need too.

    Raises:
        ValueError: For a bad argument, or outside `jit` for a single data set that has no fit.

    Warns:
        FitWarning: Outside `jit`, once, if any other fit did not converge.

    >>> import jaxdist as jd
    >>> result = jd.fit(jd.Normal, [1, 3, 10, 14], groups=["a", "a", "b", "b"])
    >>> result.groups.tolist(), result.params["loc"].tolist()
    (['a', 'b'], [2.0, 12.0])
    """
    result, diagnose = attempt(
        family,
        data,
        axis=axis,
        weights=weights,
        groups=groups,
        num_groups=num_groups,
        missing=missing,
        fixed=fixed,
        prior=prior,
        truncation=truncation,
        num_categories=num_categories,
        event_ndims=event_ndims,
        init=init,
        optimizer=optimizer,
        max_steps=max_steps,
        tol=tol,
        stderr=stderr,
    )
    diagnose()
    return result


def attempt(
    family: Any,
    data: Any,
    *,
    groups: Any = None,
    num_groups: int | None = None,
    optimizer: Any = None,
    max_steps: int | None = None,
    tol: float | None = None,
    stderr: bool = False,
    **options: Any,
) -> tuple[FitResult, Callable[[], None]]:
    """Fit, and leave it to the caller when to raise or warn about data sets that failed."""
    settings = read_settings(optimizer, max_steps, tol)
    values, num_groups = read_data(data), whole_number("num_groups", num_groups, 1)
    codes, names = labels.read_groups(groups, num_groups)
    num_groups = None if names is None else len(names.values)
    layout, arrays = read_arguments(family, values, codes=codes, num_groups=num_groups, **options)
    result, has_unlabelled_rows = compiled_fit(layout, settings, bool(stderr), arrays)
    is_coarse = diagnosis.loses_spread(values, layout, arrays)
    labels.check_labelled(has_unlabelled_rows)
    diagnose = functools.partial(diagnosis.report, result.status, layout, arrays, is_coarse)
    return result if names is None else dataclasses.replace(result, _labels=names), diagnose


def read_settings(optimizer: Any, max_steps: Any, tol: Any) -> Settings:
    if optimizer is not None and not isinstance(optimizer, optax.GradientTransformation):
        raise TypeError(f"optimizer must be like optax.adam(0.05), but got {optimizer!r}.")
    if tol is not None and not float(tol) >= 0:
        raise ValueError(f"tol must be zero or more, but got {tol!r}.")
    return Settings(optimizer, whole_number("max_steps", max_steps, 0), tol and float(tol))


@jit_on_any_mesh(num_static=3)
def compiled_fit(
    layout: Layout, settings: Settings, stderr: bool, arrays: Arrays
) -> tuple[FitResult, Array | None]:
    problem, has_unlabelled_rows = arrange(layout, arrays)
    solution = solve_all(settings, problem)
    if has_unlabelled_rows is not None:
        # Such a row might belong to any group.
        leaves, total = nan_unless(~has_unlabelled_rows, solution[:2])
        status = jnp.where(has_unlabelled_rows, Status.INVALID_DATA, solution.status)
        solution = Solution(leaves, total, status.astype(jnp.int32), solution.num_steps)
    directions = uncertainty.directions(problem, solution) if stderr else None
    size = map_blocks(lambda block: block.data.size(), problem)
    return assemble(layout, problem, solution, size, directions), has_unlabelled_rows
