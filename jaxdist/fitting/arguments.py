"""Read and check the arguments of a fit on the host, before anything is compiled."""

import dataclasses
import operator
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxdist.core import parameters
from jaxdist.core.arrays import Shape, as_numbers, cast_on_host, float_dtype, is_traced
from jaxdist.core.distribution import Distribution

# Guards against identifiers passed as classes, which would ask for gigabytes of counts.
_MAX_INFERRED_CATEGORIES = 2**20


@dataclasses.dataclass(frozen=True)
class Layout:
    """Everything about a call's data that selects a compiled program."""

    family: type[Distribution]
    dtype: np.dtype
    axis: int
    observation_shape: Shape  # The data's shape without its event axes.
    omits_missing: bool
    num_groups: int | None
    num_categories: int | None = None

    @property
    def num_rows(self) -> int:
        return self.observation_shape[self.axis]

    @property
    def column_shape(self) -> Shape:
        return self.observation_shape[: self.axis] + self.observation_shape[self.axis + 1 :]

    @property
    def batch_shape(self) -> Shape:
        """The shape of the results. Groups come first."""
        return (() if self.num_groups is None else (self.num_groups,)) + self.column_shape

    def varies_by_row(self, name: str, value: Any) -> bool:
        batch_rank = np.ndim(value) - self.family._fields[name].constraint.event_ndims
        return batch_rank > 0 and np.shape(value)[self.axis] != 1


class Arrays(NamedTuple):
    """The call's arrays, in the user's layout and spellings."""

    values: Any
    weights: Any
    codes: Any
    fixed: dict[str, Any]
    init: dict[str, Any]


def whole_number(name: str, value: Any, least: int) -> int | None:
    if value is None:
        return None
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number, at least {least}, but got {value!r}.")
    return int(value)


def read_arguments(
    family: type[Distribution],
    values: Any,
    weights: Any,
    codes: Any,
    fixed: Any,
    init: Any,
    *,
    axis: int,
    missing: str,
    num_groups: int | None,
    num_categories: int | None,
) -> tuple[Layout, Arrays]:
    if missing not in ("invalid", "omit"):
        raise ValueError(f'missing must be "invalid" or "omit", but got {missing!r}.')
    fixed, init = _read_named(family, "fixed", fixed), _read_named(family, "init", init)
    _check_free_parameters(family, fixed, init)
    shape, dtype = np.shape(values), float_dtype([values, *fixed.values()])
    axis, rank = _observation_axis(family, shape, axis)
    layout = Layout(family, dtype, axis, shape[:rank], missing == "omit", num_groups)
    if codes is not None and np.shape(codes) != (layout.num_rows,):
        raise ValueError(
            f"groups must have one label for each of the {layout.num_rows} observations along "
            f"axis {axis}, but has shape {np.shape(codes)}."
        )
    if weights is not None:
        weights = cast_on_host(_shaped_weights(as_numbers(weights, "weights"), layout), dtype)
    fixed, init = ({n: cast_on_host(v, dtype) for n, v in d.items()} for d in (fixed, init))
    arrays = Arrays(cast_on_host(values, dtype), weights, codes, fixed, init)
    if family._has_categories:
        layout = dataclasses.replace(layout, num_categories=_categories(arrays, num_categories))
    elif num_categories is not None:
        raise ValueError(f"{family.__name__} has no categories. Leave num_categories out.")
    _check_named(layout, arrays)
    return layout, arrays


def _observation_axis(family: type[Distribution], shape: Shape, axis: int) -> tuple[int, int]:
    """Return the axis counted from the front, and the number of axes before the event's."""
    event_ndims = family._event_ndims()
    rank, axis = len(shape) - event_ndims, operator.index(axis)
    if rank < 1 or 0 in shape[rank:]:
        expected = ", ".join(["observations", "...", *["dimension"] * event_ndims])
        raise ValueError(f"{family.__name__} fits data of shape ({expected}), but got {shape}.")
    if not (0 <= axis < rank or -len(shape) <= axis < -event_ndims):
        note = f", and its last {event_ndims} hold one observation" if event_ndims else ""
        raise ValueError(
            f"axis={axis} is not an observation axis: the data has shape {shape}{note}."
        )
    return axis % len(shape), rank


def _stretches_to(shape: Shape, target: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)


def _shaped_weights(weights: Any, layout: Layout) -> Any:
    """Give the weights the rank of the observations."""
    shape, target = np.shape(weights), layout.observation_shape
    if shape in ((), (layout.num_rows,)):
        shape = tuple(np.size(weights) if i == layout.axis else 1 for i in range(len(target)))
    elif shape[len(target) :] == (1,) * layout.family._event_ndims():
        shape = shape[: len(target)]
    if len(shape) != len(target) or not _stretches_to(shape, target):
        raise ValueError(
            f"weights must have shape ({layout.num_rows},), or the rank of the observations' shape "
            f"{target} and broadcast to it, but has shape {np.shape(weights)}."
        )
    return np.reshape(weights, shape)


def _read_named(family: type[Distribution], argument: str, given: Any) -> dict[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise TypeError(f"{argument} must be a dict from parameter names to values, not {given!r}.")
    parameters.check_names(family.__name__, family._fields, given)
    return {name: as_numbers(value, f"{argument}[{name!r}]") for name, value in given.items()}


def _check_free_parameters(family: type[Distribution], fixed: dict, init: dict) -> None:
    for name, group in parameters.spellings(family._fields).items():
        if fixed.keys() & group and init.keys() & group:
            raise ValueError(f"{group[0]} is in both fixed and init. Leave it out of one.")
        if family._fields[name].constraint.is_discrete and not fixed.keys() & group:
            raise ValueError(f"{family.__name__} cannot fit {name}. Pass fixed={{{name!r}: ...}}.")


def _check_named(layout: Layout, arrays: Arrays) -> None:
    """Check the shapes of `fixed` and `init`, and their values where those are concrete."""
    size = layout.num_categories or np.shape(arrays.values)[-1]
    for name, value in (arrays.fixed | arrays.init).items():
        constraint, is_fixed = layout.family._fields[name].constraint, name in arrays.fixed
        what = f"{layout.family.__name__}: {'fixed' if is_fixed else 'init'}[{name!r}]"
        batch, event = parameters.split_shape(what, value.shape, constraint.event_ndims)
        if event and event[0] != size:
            raise ValueError(f"{what} must have dimension {size}, but has shape {value.shape}.")
        if not is_fixed and not _stretches_to(batch, layout.batch_shape):
            raise ValueError(
                f"{what} must be one value, or one per data set with batch shape "
                f"{layout.batch_shape}, but has shape {value.shape}."
            )
        target = layout.observation_shape
        if is_fixed and batch and not (len(batch) == len(target) and _stretches_to(batch, target)):
            raise ValueError(
                f"{what} must be one value, or have the rank of the observations' shape {target} "
                f"and broadcast to it, but has shape {value.shape}. Give it length 1 along axis "
                f"{layout.axis} for one value per data set."
            )
        # A value per observation is data, and spoils only its own data set. A NaN among the
        # starts is how an earlier result marks a data set that it could not fit.
        if not (is_fixed and layout.varies_by_row(name, value)):
            parameters.check_value(what, constraint, value, allow_nan=bool(batch) and not is_fixed)


def _categories(arrays: Arrays, num_categories: int | None) -> int:
    given = [v.shape[-1] for v in (arrays.fixed | arrays.init).values() if v.ndim]
    if num_categories is not None or given:
        return whole_number("num_categories", num_categories, 1) or given[0]
    if is_traced(arrays.values):
        raise ValueError("The classes cannot be counted in traced data. Pass num_categories.")
    values = arrays.values
    xp = np if isinstance(values, np.ndarray) else jnp
    with jax.ensure_compile_time_eval():
        counts = xp.isfinite(values) & (values == xp.floor(values))
        if arrays.weights is not None and not is_traced(arrays.weights):
            counts = counts & (arrays.weights != 0)
        largest = int(xp.max(xp.where(counts, values, 0), initial=0))
    if largest >= _MAX_INFERRED_CATEGORIES:
        raise ValueError(
            f"The data has class {largest}. Number the classes from 0, or pass num_categories."
        )
    return largest + 1
