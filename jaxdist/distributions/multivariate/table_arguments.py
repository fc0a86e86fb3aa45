"""Read and check a `JointTable`'s arguments, whose rank is not fixed as other families' is."""

import math
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdist.core import constraints, parameters
from jaxdist.core.arrays import as_numbers, cast_on_host, float_dtype
from jaxdist.distributions.multivariate.value_table import distinct_values


class WholeValues(tuple):
    """Values that were given as integers. They are stored as floats, so that `grad` takes them."""


jax.tree_util.register_pytree_node(
    WholeValues, lambda values: (tuple(values), None), lambda _, leaves: WholeValues(leaves)
)


def read(probs: Any, values: Any) -> tuple[Array, tuple[Array, ...]]:
    """The table and each variable's values, all with the whole batch shape."""
    probs = as_numbers(probs, "JointTable: probs")
    shape = np.shape(probs)
    if values is None:
        values = [np.arange(size) for size in shape]
    if not isinstance(values, Iterable):
        raise ValueError(f"JointTable: values must list each variable's values, but got {values}.")
    listed: list[Any] = [as_numbers(v, "JointTable: values") for v in values]
    shapes, split = [np.shape(v) for v in listed], len(shape) - len(listed)
    sizes, shown = shape[split:], f"probs has shape {shape} and values have shapes {shapes}"
    if not listed or split < 0 or 0 in sizes or [s[-1:] for s in shapes] != [(n,) for n in sizes]:
        raise ValueError(
            f"JointTable: probs must have an axis for each variable, as long as that variable's "
            f"values, but {shown}."
        )
    try:
        batch_shape = np.broadcast_shapes(shape[:split], *(s[:-1] for s in shapes))
    except ValueError:
        raise ValueError(f"JointTable: the batch shapes must broadcast, but {shown}.") from None

    dtype = float_dtype([probs, *listed])
    table = cast_on_host(probs, dtype)
    with jax.ensure_compile_time_eval():
        flat = table.reshape(*shape[:split], math.prod(sizes))
    parameters.check_value("JointTable: probs", constraints.simplex, flat)
    are_integers = [not jnp.issubdtype(v.dtype, jnp.floating) for v in listed]
    stored = []
    for i, given in enumerate(listed):
        what, rounded = f"JointTable: values[{i}]", cast_on_host(given, dtype)
        if are_integers[i]:
            parameters.check_exact(what, given, rounded)
        parameters.check_value(what, distinct_values, rounded)
        stored.append(jnp.broadcast_to(jnp.asarray(rounded, dtype), (*batch_shape, sizes[i])))
    kind = WholeValues if isinstance(values, WholeValues) or all(are_integers) else tuple
    return jnp.broadcast_to(jnp.asarray(table, dtype), batch_shape + sizes), kind(stored)
