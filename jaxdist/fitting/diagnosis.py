"""Outside `jit`, say in words what went wrong with a fit."""

import warnings
from typing import Any

import jax
import numpy as np

from jaxdist.core.arrays import is_traced
from jaxdist.fitting import validity
from jaxdist.fitting.arrangement import arrange
from jaxdist.fitting.censored import Censored
from jaxdist.fitting.layout import Arrays, Layout
from jaxdist.fitting.status import FitWarning, Status, count_statuses, describe_counts

# With fewer distinct floats across its range, rounding adds over 0.3% to a data set's variance.
_MIN_LEVELS = 32
_COARSE = (
    "The data's spread is too small beside its size for float32 to hold. Subtract an offset or "
    "change the units first, or turn on jax_enable_x64."
)


def _finite_bound(bounds: Censored) -> np.ndarray | None:
    if not isinstance(bounds.lower, np.ndarray):
        return None
    return np.where(np.isfinite(bounds.lower), bounds.lower, bounds.upper)


def loses_spread(original: Any, layout: Layout, arrays: Arrays) -> bool:
    """Whether rounding host data to float32 blurred the differences within some data set."""
    if isinstance(original, Censored):
        original, cast = (_finite_bound(bounds) for bounds in (original, arrays.values))
        arrays = arrays._replace(values=cast)
    if not isinstance(original, np.ndarray) or layout.dtype != np.float32 or not original.size:
        return False
    if original.dtype == np.float32 or np.array_equal(original, arrays.values, equal_nan=True):
        return False
    rows = np.moveaxis(original, layout.axis, 0).astype(float, copy=False)
    if arrays.codes is None or is_traced(arrays.codes):
        low, high = np.fmin.reduce(rows), np.fmax.reduce(rows)
    else:
        assert layout.num_groups is not None
        # Rows without a label fall in an extra group at the end, which is dropped.
        codes = np.clip(np.nan_to_num(arrays.codes, nan=-1), -1, layout.num_groups).astype(int)
        ends = np.full((2, layout.num_groups + 1, *rows.shape[1:]), np.nan)
        np.fmin.at(ends[0], codes, rows)
        np.fmax.at(ends[1], codes, rows)
        low, high = ends[:, :-1]
    with np.errstate(all="ignore"):
        size = np.maximum(abs(low), abs(high)).astype(np.float32)
        gap = np.maximum(np.spacing(size), np.finfo(np.float32).tiny)
        return bool(np.any((high > low) & (high - low < _MIN_LEVELS * gap)))


def warn_if_coarse(original: Any, layout: Layout, arrays: Arrays) -> None:
    if loses_spread(original, layout, arrays):
        warnings.warn(_COARSE, FitWarning, stacklevel=3)


def first_fault(layout: Layout, arrays: Arrays, first_row: int) -> str:
    if not all(getattr(leaf, "is_fully_addressable", True) for leaf in jax.tree.leaves(arrays)):
        return "on some host, a value or weight is NaN, infinite or outside its allowed range."
    problem = arrange(layout, jax.tree.map(jax.numpy.asarray, jax.device_get(arrays)))[0]
    present = True if problem.data.present is None else problem.data.present
    for subject, values, constraint in validity.requirements(problem):
        fails = ~constraint.contains(values) & present
        if not fails.any():
            continue
        row, column = np.argwhere(fails)[0]
        value = np.asarray(values[min(row, len(values) - 1), min(column, values.shape[1] - 1)])
        fault = f"the {subject} at index {first_row + row} is {value!s}"
        if np.isnan(value).any():
            return f'{fault}. Pass missing="omit" to leave out missing values.'
        if subject == "value" and (value == 0).any():
            fault += ", and a zero cannot be fitted"
        return f"{fault}. Each {subject} must be {constraint}."
    return "a fixed parameter or a prior's parameter is not valid."


def _cause(status: Status, layout: Layout, arrays: Arrays, first_row: int) -> str:
    if status == Status.EMPTY:
        return "the data is empty, or all of it is missing or has weight zero."
    if status == Status.INVALID_DATA:
        return first_fault(layout, arrays, first_row)
    if arrays.model is not None or arrays.prior:
        return (
            "there is no maximum, or the likelihood or prior is zero or NaN where the ascent "
            "begins. Check that the model allows every value, and try another init."
        )
    return (
        "the likelihood has no maximum. The data is constant, or has too few distinct values or "
        "too many ties. Add data, or hold a parameter with fixed=."
    )


def report(
    statuses: Any, layout: Layout, arrays: Arrays, is_coarse: bool, first_row: int = 0
) -> None:
    """Raise for a single data set that has no fit, and else give at most one warning."""
    family, notes = layout.name, [_COARSE] * is_coarse
    statuses = np.zeros(0, int) if is_traced(statuses) else on_this_host(statuses)
    if statuses.ndim == 0 and statuses > Status.MAX_STEPS and not is_traced(arrays):
        if is_coarse:
            warnings.warn(_COARSE, FitWarning, stacklevel=3)
        status = Status(int(statuses))
        cause = _cause(status, layout, arrays, first_row)
        raise ValueError(f"Cannot fit {family} ({status.name}): {cause}")
    if statuses.max(initial=0) > Status.BOUNDARY:
        counts = count_statuses(statuses)
        failed = sum(count for status, count in counts.items() if status > Status.BOUNDARY)
        notes.append(
            f"{failed:,} of {statuses.size:,} {family} fits did not converge "
            f"({describe_counts(counts)}). See result.status."
        )
        if Status.MAX_STEPS in counts:
            notes.append("For MAX_STEPS, raise max_steps or try another optimizer or init.")
    if notes:
        warnings.warn(" ".join(notes), FitWarning, stacklevel=3)


def on_this_host(statuses: jax.Array) -> np.ndarray:
    if statuses.is_fully_addressable or statuses.is_fully_replicated:
        return np.asarray(statuses)
    shards = [shard for shard in statuses.addressable_shards if shard.replica_id == 0]
    return np.concatenate([np.zeros(0, int), *(np.ravel(shard.data) for shard in shards)])
