"""Whether float32 can tell the values of a data set apart."""

from typing import Any

import numpy as np

from jaxdist.core.arrays import is_traced
from jaxdist.data.censored import Censored
from jaxdist.data.layout import Arrays, Layout

# With fewer distinct floats across its range, rounding adds over 0.3% to a data set's variance.
_MIN_LEVELS = 32


def _finite_bound(bounds: Censored) -> np.ndarray | None:
    if not isinstance(bounds.lower, np.ndarray):
        return None
    return np.where(np.isfinite(bounds.lower), bounds.lower, bounds.upper)


def is_too_coarse(original: Any, layout: Layout, arrays: Arrays) -> bool:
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
