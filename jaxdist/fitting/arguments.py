"""Read and check the arguments of a fit on the host, before anything is compiled."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdist.core import parameters
from jaxdist.core.arrays import Shape, as_numbers, cast_on_host, float_dtype, is_traced
from jaxdist.core.distribution import Distribution
from jaxdist.core.observations import Bounds, Observations
from jaxdist.core.sharding import jit_on_any_mesh
from jaxdist.fitting import function_model
from jaxdist.fitting.censored import Censored
from jaxdist.fitting.layout import Arrays, Layout
from jaxdist.fitting.prior import read_prior

# Guards against identifiers passed as classes, which would ask for gigabytes of counts.
_MAX_INFERRED_CATEGORIES = 2**20


def whole_number(name: str, value: Any, least: int) -> int | None:
    if value is None:
        return None
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number, at least {least}, but got {value!r}.")
    return int(value)


def check_choice(what: str, name: Any, choices: Any) -> None:
    if not isinstance(name, str) or name not in choices:
        raise ValueError(f"{what} must be one of {', '.join(choices)}, but got {name!r}.")


def read_data(data: Any) -> Any:
    return data if isinstance(data, Censored) else as_numbers(data, "data")


def check_family(family: Any) -> None:
    if not (isinstance(family, type) and issubclass(family, Distribution)):
        raise TypeError(f"family must be a class such as jd.Normal, but got {family!r}.")
    if family._why_unfittable:
        raise ValueError(f"{family.__name__} cannot be fitted, since {family._why_unfittable}")
    if all(isinstance(field, parameters.Static) for field in family._fields.values()):
        raise TypeError(f"{family.__name__} declares no parameters to fit. Construct it directly.")
    if any(type(field) is not parameters.Parameter for field in family._fields.values()):
        raise TypeError(
            f"{family.__name__} is made of other parts, so it cannot be fitted as a class. Use "
            "truncation=, event_ndims= or fit_mixture, or pass a function that builds it, and init."
        )


def read_arguments(
    family: Any,
    values: Any,
    *,
    weights: Any = None,
    codes: Any = None,
    fixed: Any = None,
    init: Any = None,
    prior: Any = None,
    truncation: Any = None,
    axis: int = 0,
    missing: str = "invalid",
    num_groups: int | None = None,
    num_categories: int | None = None,
    event_ndims: int | None = None,
) -> tuple[Layout, Arrays]:
    if missing not in ("invalid", "omit"):
        raise ValueError(f'missing must be "invalid" or "omit", but got {missing!r}.')
    is_function = callable(family) and not isinstance(family, type)
    if is_function:
        if fixed or num_categories is not None or event_ndims is not None:
            raise ValueError(
                "A model that is a function takes no fixed, num_categories or event_ndims. Put "
                "them in the distribution that it returns."
            )
        layout, arrays = _read_function(family, values, init, prior, axis)
    else:
        layout, arrays = _read_family(family, values, fixed, init, axis, event_ndims)
    layout = dataclasses.replace(layout, omits_missing=missing == "omit", num_groups=num_groups)
    if codes is not None:
        _check_groups(layout, codes)
    if weights is not None:
        weights = _per_observation("weights", weights, layout)
    window = _read_truncation(truncation, layout)
    if layout.event_shape and (window is not None or isinstance(values, Censored)):
        raise ValueError(f"Censoring and truncation need a scalar law, which {layout.name} is not.")
    values = jax.tree.map(lambda x: cast_on_host(x, layout.dtype), values)
    arrays = arrays._replace(values=values, weights=weights, codes=codes, window=window)
    if is_function:
        return layout, arrays

    if family._has_categories:
        layout = dataclasses.replace(layout, num_categories=_categories(arrays, num_categories))
    elif num_categories is not None:
        raise ValueError(f"{family.__name__} has no categories. Leave num_categories out.")
    _check_named(layout, arrays)
    if prior is not None:
        known = {parameters.canonical(family._fields, name) for name in arrays.fixed}
        free = [name for name in parameters.spellings(family._fields) if name not in known]
        checked = read_prior(prior, family, _example(layout), free, layout.batch_shape)
        arrays = arrays._replace(prior=checked)
    return layout, arrays


def _shape_of(values: Any) -> Shape:
    return values.shape if isinstance(values, Censored) else np.shape(values)


def _read_family(
    family: Any, values: Any, fixed: Any, init: Any, axis: int, event_ndims: int | None
) -> tuple[Layout, Arrays]:
    check_family(family)
    fixed, init = read_named(family, "fixed", fixed), read_named(family, "init", init)
    _check_free_parameters(family, fixed, init)
    shape, dtype = _shape_of(values), float_dtype(jax.tree.leaves((values, fixed)))
    name, own = family.__name__, family._event_ndims()
    entry_ndims = (whole_number("event_ndims", event_ndims, own) or own) - own
    axis, rank = _observation_axis(name, shape, axis, own + entry_ndims), len(shape) - own
    layout = Layout(family, name, dtype, axis, shape[:rank], shape[rank:], False, None)
    fixed, init = ({n: cast_on_host(v, dtype) for n, v in d.items()} for d in (fixed, init))
    arrays = Arrays(values, None, None, fixed, init)
    return dataclasses.replace(layout, entry_ndims=entry_ndims), arrays


def _read_function(
    function: Callable[[Any], Distribution], values: Any, init: Any, prior: Any, axis: int
) -> tuple[Layout, Arrays]:
    init = function_model.read_init(init)
    shape, dtype = _shape_of(values), float_dtype(jax.tree.leaves((values, init)))
    model, point, traced_prior = function_model.trace_model(function, init, prior, dtype)
    law = jax.eval_shape(model, point)[1]
    name, event, batch = type(law).__name__, law.event_shape, law.batch_shape
    axis, rank = _observation_axis(name, shape, axis, len(event)), len(shape) - len(event)
    is_joint = batch not in ((), (1,), (shape[axis],))
    if shape[rank:] != event or (is_joint and not _stretches_to(batch, shape[:rank])):
        raise ValueError(
            f"The model's law has batch shape {batch} and event shape {event}, which do not line "
            f"up with the data's shape {shape}."
        )
    layout = Layout(function_model.Point, name, dtype, axis, shape[:rank], event, False, None)
    arrays = Arrays(values, None, None, {}, {"point": point}, None, traced_prior, model)
    return dataclasses.replace(layout, is_joint=is_joint), arrays


@functools.lru_cache
def _example(layout: Layout) -> dict[str, Any]:
    """The shapes of one data set's leaves."""

    def leaves() -> dict[str, Any]:
        values = jnp.zeros((1, 1, *layout.event_shape), layout.dtype)
        data = Observations(values, num_categories=layout.num_categories)
        return {name: x[0] for name, x in layout.family._neutral_parameters(data).items()}

    return jax.eval_shape(leaves)


def _check_groups(layout: Layout, codes: Any) -> None:
    if layout.is_joint:
        raise ValueError("With groups, a model's law may vary only along the observation axis.")
    if np.shape(codes) != (layout.num_rows,):
        raise ValueError(
            f"groups must have one label for each of the {layout.num_rows} observations along "
            f"axis {layout.axis}, but has shape {np.shape(codes)}."
        )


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


def _observation_axis(name: str, shape: Shape, axis: int, event_ndims: int) -> int:
    """Return the axis counted from the front."""
    rank, axis = len(shape) - event_ndims, operator.index(axis)
    if rank < 1 or 0 in shape[rank:]:
        expected = ", ".join(["observations", "...", *["dimension"] * event_ndims])
        raise ValueError(f"{name} fits data of shape ({expected}), but got {shape}.")
    if not (0 <= axis < rank or -len(shape) <= axis < -event_ndims):
        note = f", and its last {event_ndims} hold one observation" if event_ndims else ""
        raise ValueError(
            f"axis={axis} is not an observation axis: the data has shape {shape}{note}."
        )
    return axis % len(shape)


def _stretches_to(shape: Shape, target: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)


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
    if len(shape) != len(target) or not _stretches_to(shape, target):
        raise ValueError(
            f"{what} must have shape ({layout.num_rows},), or the rank of the observations' shape "
            f"{target} and broadcast to it, but has shape {np.shape(numbers)}."
        )
    return cast_on_host(np.reshape(numbers, shape), layout.dtype)


def read_named(family: type[Distribution], argument: str, given: Any) -> dict[str, Any]:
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
    size = layout.num_categories or _shape_of(arrays.values)[-1]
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


@jit_on_any_mesh()
def _largest_class(values: Array, weights: Array | None) -> Array:
    counts = jnp.isfinite(values) & (values == jnp.floor(values))
    return jnp.where(counts if weights is None else counts & (weights != 0), values, 0).max(
        initial=0
    )


def _categories(arrays: Arrays, num_categories: int | None) -> int:
    given = [v.shape[-1] for v in (arrays.fixed | arrays.init).values() if v.ndim]
    if num_categories is not None or given:
        return whole_number("num_categories", num_categories, 1) or given[0]
    if is_traced(arrays.values) or isinstance(arrays.values, Censored):
        raise ValueError(
            "The classes cannot be counted in traced or censored data. Pass num_categories."
        )
    with jax.ensure_compile_time_eval():
        weights = None if is_traced(arrays.weights) else arrays.weights
        largest = int(_largest_class(arrays.values, weights))
    if largest >= _MAX_INFERRED_CATEGORIES:
        raise ValueError(
            f"The data has class {largest}. Number the classes from 0, or pass num_categories."
        )
    return largest + 1
