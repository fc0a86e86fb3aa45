"""Read and check a call's data on the host, before anything is compiled."""

import math
import operator
from typing import Any

import jax
import numpy as np

from jaxdist.core import limits
from jaxdist.core.arrays import Shape, as_numbers, cast_on_host
from jaxdist.core.observations import Bounds
from jaxdist.data.censored import Censored
from jaxdist.data.layout import Arrays, Layout
from jaxdist.data.sparse import is_sparse


def whole_number(name: str, value: Any, least: int) -> int | None:
    if value is None:
        return None
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number, at least {least}, but got {value!r}.")
    return int(value)


def read_count(name: str, value: Any) -> int | None:
    """A number of things that each need memory of their own."""
    count = whole_number(name, value, 1)
    limits.check_size(name, count or 0, limits.max_count())
    return count


def check_choice(what: str, name: Any, choices: Any) -> None:
    if not isinstance(name, str) or name not in choices:
        raise ValueError(f"{what} must be one of {', '.join(choices)}, but got {name!r}.")


def stretches_to(shape: Shape, target: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)


def read_data(data: Any) -> Any:
    return data if isinstance(data, Censored) else as_numbers(data, "data")


def shape_of(values: Any) -> Shape:
    return values.shape if isinstance(values, Censored) else np.shape(values)


def read_layout(
    name: str,
    shape: Shape,
    dtype: np.dtype,
    event_ndims: int,
    entry_ndims: int = 0,
    *,
    axis: int,
    missing: str,
    num_groups: int | None,
) -> Layout:
    """The layout of data of this shape, whose last `event_ndims` axes are the law's own event."""
    if missing not in ("invalid", "omit"):
        raise ValueError(f'missing must be "invalid" or "omit", but got {missing!r}.')
    inner, axis = event_ndims + entry_ndims, operator.index(axis)
    if len(shape) <= inner or 0 in shape[len(shape) - inner :]:
        expected = ", ".join(["observations", "...", *["dimension"] * inner])
        raise ValueError(f"{name} fits data of shape ({expected}), but got {shape}.")
    if not (0 <= axis < len(shape) - inner or -len(shape) <= axis < -inner):
        note = f", and its last {inner} hold one observation" if inner else ""
        raise ValueError(
            f"axis={axis} is not an observation axis: the data has shape {shape}{note}."
        )
    rank = len(shape) - event_ndims
    shapes, omits = (shape[:rank], shape[rank:]), missing == "omit"
    return Layout(name, dtype, axis % len(shape), *shapes, omits, num_groups, None, entry_ndims)


def read_arrays(layout: Layout, values: Any, weights: Any, codes: Any, truncation: Any) -> Arrays:
    if codes is not None:
        _check_groups(layout, codes)
    if weights is not None:
        weights = _per_observation("weights", weights, layout)
    truncation = _read_truncation(truncation, layout)
    if layout.event_shape and (truncation is not None or isinstance(values, Censored)):
        raise ValueError(f"Censoring and truncation need a scalar law, which {layout.name} is not.")
    if not is_sparse(values):
        values = jax.tree.map(lambda x: cast_on_host(x, layout.dtype), values)
    return Arrays(values, weights, codes, truncation, {}, {})


def read_regressor(what: str, given: Any, dtype: np.dtype) -> Any:
    """Floats take the data's type. Integers stay as they are, since they may be indices."""
    value = given if type(given) in (int, bool) else as_numbers(given, what)
    if isinstance(value, jax.Array):
        return value.astype(dtype) if value.dtype.kind not in "iub" else value
    value = np.asarray(value)
    narrow = jax.dtypes.canonicalize_dtype(value.dtype) if value.dtype.kind in "iub" else None
    fits = narrow is not None and np.array_equal(value.astype(narrow), value)
    return value.astype(narrow) if fits else cast_on_host(value, dtype)


def _check_groups(layout: Layout, codes: Any) -> None:
    if layout.is_joint:
        raise ValueError("With groups, a model's law may vary only along the observation axis.")
    if np.shape(codes) != (layout.num_rows,):
        raise ValueError(
            f"groups must have one label for each of the {layout.num_rows} observations along "
            f"axis {layout.axis}, but has shape {np.shape(codes)}."
        )
    count = math.prod(layout.batch_shape)
    limits.check_size("The number of groups times columns", count, limits.max_count())


def _read_truncation(truncation: Any, layout: Layout) -> Bounds | None:
    if truncation is None:
        return None
    if not isinstance(truncation, tuple | list) or len(truncation) != 2:
        raise ValueError(
            f"truncation must be (low, high), with None for an open side, but got {truncation!r}."
        )
    low, high = (
        None
        if end is None or (isinstance(end, float) and end == far)
        else _per_observation("truncation", end, layout)
        for end, far in zip(truncation, (-math.inf, math.inf), strict=True)
    )
    if isinstance(low, np.ndarray) and isinstance(high, np.ndarray) and (low > high).any():
        raise ValueError(f"truncation must have low below high, but got {truncation!r}.")
    return None if low is None and high is None else Bounds(low, high)


def _per_observation(what: str, given: Any, layout: Layout) -> Any:
    """Read weights or bounds, and give them the rank of the observations."""
    numbers = as_numbers(given, what)
    shape, target = np.shape(numbers), layout.observation_shape
    if shape in ((), (layout.num_rows,)):
        shape = tuple(np.size(numbers) if i == layout.axis else 1 for i in range(len(target)))
    elif shape[len(target) :] == (1,) * len(layout.event_shape):
        shape = shape[: len(target)]
    if len(shape) == len(target) - layout.entry_ndims:
        shape += (1,) * layout.entry_ndims
    if len(shape) != len(target) or not stretches_to(shape, target):
        raise ValueError(
            f"{what} must have shape ({layout.num_rows},), or the rank of the observations' shape "
            f"{target} and broadcast to it, but has shape {np.shape(numbers)}."
        )
    return cast_on_host(np.reshape(numbers, shape), layout.dtype)
