"""A histogram's edges, from counts, arrays or NumPy's rules."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxdist.core.arrays import as_numbers, is_traced
from jaxdist.data.reading import whole_number
from jaxdist.nonparametric.samples import Sample, as_floats

_MAX_BINS = 2**27


def _check_size(count: float) -> None:
    if count > _MAX_BINS:
        raise ValueError(
            f"Histogram: {count:,.0f} bins are too many for memory. Use at most {_MAX_BINS:,}."
        )


def read_edges(data: Any, weights: Any, bins: Any, span: Any) -> list[Any]:
    """The edges along each axis."""
    columns = data.reshape(len(data), -1).T
    if data.ndim == 1 or isinstance(bins, str) or not hasattr(bins, "__len__"):
        bins = [bins] * len(columns)
    if span is None or all(end is not None and np.ndim(end) == 0 for end in span):
        span = [span] * len(columns)
    for name, given in (("bins", bins), ("range", span)):
        if len(given) != len(columns):
            raise ValueError(
                f"Histogram: {name} needs an entry for each of the {len(columns)} axes, but has "
                f"{len(given)}."
            )
    _check_size(math.prod(int(n) for n in bins if isinstance(n, int | np.integer)))
    edges = [
        _along(column, weights, *given) for column, *given in zip(columns, bins, span, strict=True)
    ]
    _check_size(math.prod(len(axis) - 1 for axis in edges))
    return edges


def _along(values: Any, weights: Any, bins: Any, span: Any) -> Any:
    if not isinstance(bins, str) and np.ndim(bins):
        edges = as_floats(as_numbers(bins, "Histogram: bins"), values.dtype)
    elif not is_traced((values, weights, span)):
        values, weights = jax.device_get((values, weights))
        edges = _on_host(values, weights, bins, span).astype(values.dtype)
    elif isinstance(bins, str):
        raise ValueError(
            f"Histogram: the rule {bins!r} needs concrete data. Under jit, vmap or grad, give "
            "bins as a count or as edges."
        )
    else:
        low, high = (
            span if span is not None else (end[0] for end in Sample.of(values, weights).extent())
        )
        margin = jnp.where(low == high, 0.5, 0)
        count = whole_number("bins", bins, 1) or 1
        edges = jnp.linspace(low - margin, high + margin, count + 1, dtype=values.dtype)
    return checked(edges)


def checked(edges: Any) -> Any:
    is_list = edges.ndim == 1 and len(edges) > 1
    if not is_list or not (is_traced(edges) or _is_rising(jax.device_get(edges))):
        raise ValueError(
            f"Histogram: the edges must be two or more finite numbers that rise in {edges.dtype}, "
            f"but got {edges}. If the data is far from zero, subtract an offset."
        )
    return edges


def _is_rising(edges: np.ndarray) -> bool:
    return bool(np.isfinite(edges).all() and (edges[1:] > edges[:-1]).all())


def _on_host(values: np.ndarray, weights: Any, bins: Any, span: Any) -> np.ndarray:
    values = (values if weights is None else values[weights > 0]).astype(float)
    if not isinstance(bins, str):
        whole_number("bins", bins, 1)
    elif bins == "fd":  # The one rule that an outlier can drive past any memory.
        seen = values if span is None else values[(values >= span[0]) & (values <= span[1])]
        if len(seen) and (
            width := 2 * np.ptp(np.percentile(seen, [25, 75])) / len(seen) ** (1 / 3)
        ):
            _check_size(np.ptp(values if span is None else span) / width)
    return np.histogram_bin_edges(values, bins, span)
