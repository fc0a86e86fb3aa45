"""Data that is too far from zero for its float type to hold the differences."""

import warnings
from typing import Any

import jax
import numpy as np

from jaxdist.core.arrays import is_traced
from jaxdist.data.rounding import unrounded
from jaxdist.nonparametric.samples import with_stand_ins
from jaxdist.solvers.status import FitWarning

# The share of a range, or of a bin, by which rounding may move a point.
_HARMLESS = 1e-3
# The share by which rounding the edges may change a bin's width, and so its density.
_HARMLESS_STRETCH = 1e-2


def _warn(owner: str, dtype: np.dtype, effect: str, stacklevel: int) -> None:
    warnings.warn(
        f"{owner}: {dtype} cannot hold the spread of this data, which is far from zero. {effect}"
        "Subtract an offset, or turn on jax_enable_x64.",
        FitWarning,
        stacklevel=stacklevel + 1,
    )


def _before_rounding(given: Any, data: Any, weights: Any) -> np.ndarray | None:
    return None if given.dtype == data.dtype or is_traced(weights) else unrounded(given)


def warn_if_coarse(owner: str, given: Any, data: Any, weights: Any, stacklevel: int) -> None:
    if (given := _before_rounding(given, data, weights)) is None:
        return
    # A thousand rows are enough to show that the spread dwarfs the rounding.
    rows = slice(None, None, len(given) // 1000 + 1)
    seen = with_stand_ins(given, weights)[rows].astype(float)
    rounding = abs(seen - seen.astype(data.dtype)).max(0)
    if np.any(rounding > _HARMLESS * np.ptp(seen, axis=0), where=np.ptp(seen, axis=0) > 0):
        _warn(owner, data.dtype, "", stacklevel)


def points_to_recount(given: Any, data: Any, weights: Any, edges: list[Any]) -> np.ndarray | None:
    """The points in float64, if rounding them could move a good part of a bin's to the next."""
    if given.dtype == data.dtype or is_traced(edges):
        return None
    gaps = [(np.spacing(abs(e[1:] / 2 + e[:-1] / 2)), np.diff(e)) for e in jax.device_get(edges)]
    if not any((gap > _HARMLESS * width).any() for gap, width in gaps):
        return None
    points = _before_rounding(given, data, weights)
    if points is None or np.array_equal(points, jax.device_get(data), equal_nan=True):
        return None
    return points.astype(float)


def as_bin_numbers(points: np.ndarray, edges: list[np.ndarray]) -> tuple[np.ndarray, list[Any]]:
    """Points and edges that give the same counts, and are small whole numbers."""

    def numbers(column: np.ndarray, edges: np.ndarray) -> np.ndarray:
        bins = np.searchsorted(edges[1:-1], column, "right")
        return np.where((edges[0] <= column) & (column <= edges[-1]), bins, -1)

    columns = list(map(numbers, points.reshape(len(points), -1).T, edges))
    return np.stack(columns, -1), [np.arange(len(axis)) for axis in edges]


def warn_if_stretched(exact: list[np.ndarray], rounded: list[np.ndarray]) -> None:
    pairs = zip(exact, rounded, strict=True)
    if (
        stretch := max(abs(np.diff(r) / np.diff(e) - 1).max() for e, r in pairs)
    ) > _HARMLESS_STRETCH:
        effect = f"The counts are exact, but the bins' widths are off by up to {stretch:.0%}. "
        _warn("Histogram", rounded[0].dtype, effect, stacklevel=3)
