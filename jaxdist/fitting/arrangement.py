"""Move a call's arrays from the user's layout to rows and columns, and results back."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.core.arrays import nan_unless, with_rank
from jaxdist.core.fittable import Leaves
from jaxdist.core.observations import GroupedObservations, Observations
from jaxdist.core.parameters import canonical
from jaxdist.fitting.arguments import Arrays, Layout


class Problem(NamedTuple):
    data: Observations
    fixed: Leaves
    init: Leaves
    has_unlabelled_rows: Array | None = None


def _to_grid(x: Array, layout: Layout, event_ndims: int) -> Array:
    """Reshape to `(rows, columns, *event)`, where an axis that does not vary has length 1."""
    rank = len(layout.observation_shape)
    x = jnp.moveaxis(with_rank(x, rank + event_ndims), layout.axis, 0)
    if any(size != 1 for size in x.shape[1:rank]):
        x = jnp.broadcast_to(x, (len(x), *layout.column_shape, *x.shape[rank:]))
    return x.reshape(len(x), math.prod(x.shape[1:rank]), *x.shape[rank:])


def _per_set(x: Array, layout: Layout, event_ndims: int) -> Array:
    event_shape = x.shape[x.ndim - event_ndims :]
    x = jnp.broadcast_to(x, layout.batch_shape + event_shape)
    return x.reshape(math.prod(layout.batch_shape), *event_shape)


def _canonical(layout: Layout, name: str, value: Array) -> tuple[str, Array, int]:
    fields = layout.family._fields
    field, value = fields[name], value.astype(layout.dtype)
    if field.spelling_of:
        value = nan_unless(field.constraint.contains(value), field.to_canonical(value))
    return canonical(fields, name), value, field.constraint.event_ndims


def _presence(layout: Layout, data: Observations) -> Array | None:
    flags = [] if data.weights is None else [data.weights != 0]
    if layout.omits_missing:
        for array in jax.tree.leaves(data):
            flags.append(~jnp.isnan(array).any(tuple(range(2, array.ndim))))
    return jnp.stack(jnp.broadcast_arrays(*flags)).all(0) if flags else None


def arrange(layout: Layout, arrays: Arrays) -> Problem:
    fixed, covariates, init = {}, {}, {}
    for given, value in arrays.fixed.items():
        name, value, event_ndims = _canonical(layout, given, value)
        if layout.varies_by_row(name, value):
            covariates[name] = _to_grid(value, layout, event_ndims)
        else:
            value = value.squeeze(layout.axis) if value.ndim > event_ndims else value
            fixed[name] = _per_set(value, layout, event_ndims)
    for given, value in arrays.init.items():
        name, value, event_ndims = _canonical(layout, given, value)
        init[name] = _per_set(value, layout, event_ndims)

    values = _to_grid(arrays.values.astype(layout.dtype), layout, layout.family._event_ndims())
    weights = arrays.weights
    weights = None if weights is None else _to_grid(weights.astype(layout.dtype), layout, 0)
    data = Observations(values, weights, None, covariates, layout.num_categories)
    data = data.replace(present=_presence(layout, data))
    if layout.num_groups is None:
        return Problem(data, fixed, init)

    codes = arrays.codes
    labelled = (codes >= 0) & (codes < layout.num_groups) & (codes == jnp.floor(codes))
    grouped = GroupedObservations.of(data, codes, labelled, layout.num_groups)
    return Problem(
        grouped, fixed, init, None if layout.omits_missing else data.any(~labelled[:, None]).any()
    )


def to_batch(tree: Any, layout: Layout) -> Any:
    """Give values per data set the result's batch shape."""
    return jax.tree.map(lambda x: x.reshape(layout.batch_shape + x.shape[1:]), tree)


def to_observations(tree: Any, layout: Layout) -> Any:
    """Give values per observation the data's own shape."""

    def restore(x: Array) -> Array:
        x = jnp.broadcast_to(x, (layout.num_rows, math.prod(layout.column_shape), *x.shape[2:]))
        return jnp.moveaxis(x.reshape(len(x), *layout.column_shape, *x.shape[2:]), 0, layout.axis)

    return jax.tree.map(restore, tree)
