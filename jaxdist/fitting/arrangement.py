"""Move a call's arrays from the user's layout to rows and columns, and results back."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.core.arrays import first_that_holds, nan_unless, with_rank
from jaxdist.core.constraints import Interval
from jaxdist.core.fittable import Leaves
from jaxdist.core.observations import Bounds, GroupedObservations, Observations
from jaxdist.core.parameters import canonical
from jaxdist.fitting import prior
from jaxdist.fitting.censored import Censored
from jaxdist.fitting.function_model import FunctionProblem
from jaxdist.fitting.layout import Arrays, Layout
from jaxdist.fitting.problem import Problem


def _to_grid(x: Array, layout: Layout, event_ndims: int) -> Array:
    """Reshape to `(rows, columns, *event)`, where an axis that does not vary has length 1."""
    rank = len(layout.observation_shape)
    x = jnp.moveaxis(with_rank(x.astype(layout.dtype), rank + event_ndims), layout.axis, 0)
    if layout.is_joint:
        x = jnp.broadcast_to(x, (layout.num_rows, *layout.column_shape, *x.shape[rank:]))
        return x.reshape(math.prod(x.shape[:rank]), 1, *x.shape[rank:])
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


def _known_values(layout: Layout, arrays: Arrays) -> tuple[Leaves, Leaves, Leaves]:
    """The fixed values per data set, those per observation, and the starts."""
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
    return fixed, covariates, init


def _observations(layout: Layout, arrays: Arrays, covariates: Leaves) -> Observations:
    values = jax.tree.map(lambda x: _to_grid(x, layout, len(layout.event_shape)), arrays.values)
    weights, window = jax.tree.map(
        lambda x: _to_grid(x, layout, 0), (arrays.weights, arrays.window)
    )
    data = Observations(values, weights, None, covariates, layout.num_categories, window=window)
    if isinstance(values, Censored):
        bounds = Bounds(values.lower, values.upper)
        data = data.replace(values=values.lower, censoring=bounds, side=values._side)
    return data.replace(present=_presence(layout, data))


def _stand_ins(problem: Problem) -> Array:
    """For each observation its exact value, or else a likely one within its bounds."""
    data, support = problem.data, problem.support()
    assert data.censoring is not None
    assert isinstance(support, Interval)
    exact = sum(end / 2 for end in data.censoring)
    low, high = data.censoring
    for first, last in (support.bounds_like(low), data.window or (None, None)):
        low = low if first is None else jnp.maximum(low, first)
        high = high if last is None else jnp.minimum(high, last)
    inner = first_that_holds(
        (jnp.isinf(high), low), (jnp.isinf(low), high), otherwise=low / 2 + high / 2
    )
    inner = jax.lax.stop_gradient(jnp.ceil(inner) if support.is_discrete else inner)
    values = jnp.where(data.is_exact, exact, inner)
    # A range as wide as the support says nothing, and borrows another observation's value.
    is_usable = support.contains(values)
    borrowed = data.spread(
        data.maximum(jnp.where(is_usable, jax.lax.stop_gradient(values), -jnp.inf))
    )
    borrowed = jnp.where(support.contains(borrowed), borrowed, support.feasible_like(values))
    return jnp.where(is_usable, values, borrowed)


def arrange(layout: Layout, arrays: Arrays) -> tuple[Problem, Array | None]:
    """Return the problem, and whether a row that counts has no label, if that can be."""
    fixed, covariates, init = _known_values(layout, arrays)
    data, has_unlabelled_rows = _observations(layout, arrays, covariates), None
    if layout.num_groups is not None:
        codes = arrays.codes
        labelled = (codes >= 0) & (codes < layout.num_groups) & (codes == jnp.floor(codes))
        has_unlabelled_rows = None if layout.omits_missing else data.any(~labelled[:, None]).any()
        data = GroupedObservations.of(data, codes, labelled, layout.num_groups)

    problem = Problem(layout.family, data, fixed, init, arrays.prior)
    if arrays.model is not None:
        joint_shape = layout.observation_shape if layout.is_joint else None
        problem = FunctionProblem(
            **vars(problem), model=arrays.model, axis=layout.axis, joint_shape=joint_shape
        )
    if arrays.prior.laws:
        spread = prior.per_set(arrays.prior, layout.family, problem.neutral(), layout.batch_shape)
        problem = problem.replace(prior=spread)
    if data.censoring is not None:
        problem = problem.replace(data=data.replace(values=_stand_ins(problem)))
    return problem, has_unlabelled_rows


def to_batch(tree: Any, layout: Layout) -> Any:
    """Give values per data set the result's batch shape."""
    return jax.tree.map(lambda x: x.reshape(layout.batch_shape + x.shape[1:]), tree)


def to_observations(tree: Any, layout: Layout) -> Any:
    """Give values per observation the data's own shape."""

    def restore(x: Array) -> Array:
        x = jnp.broadcast_to(x, (layout.num_rows, math.prod(layout.column_shape), *x.shape[2:]))
        return jnp.moveaxis(x.reshape(len(x), *layout.column_shape, *x.shape[2:]), 0, layout.axis)

    return jax.tree.map(restore, tree)
