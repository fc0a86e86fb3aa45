"""Move pytrees whose leaves lead with a batch shape to one axis of members, and back."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxdist.core.arrays import Shape


def joint_shape(**shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = " and ".join(f"{name} has {shape}" for name, shape in shapes.items() if shape)
        raise ValueError(f"The batch shapes must broadcast, but {listed}.") from None


def broadcast(tree: Any, rank: int, shape: Shape) -> Any:
    """From a batch shape of `rank` axes to `shape`."""
    return jax.tree.map(lambda x: jnp.broadcast_to(x, shape + x.shape[rank:]), tree)


def flatten(tree: Any, rank: int) -> Any:
    return jax.tree.map(lambda x: x.reshape(math.prod(x.shape[:rank]), *x.shape[rank:]), tree)


def unflatten(tree: Any, shape: Shape) -> Any:
    return jax.tree.map(lambda x: x.reshape(shape + x.shape[1:]), tree)


def over_data_sets(function: Callable[[Any], Any], tree: Any, shape: Shape, of_data: Shape) -> Any:
    """Apply a function of one value per data set to `tree`, whose batch `shape` may hold more."""
    of_data = (1,) * (len(shape) - len(of_data)) + of_data
    shared = [axis for axis, size in enumerate(of_data) if size != shape[axis]]
    if not shared:
        return unflatten(function(flatten(tree, len(shape))), shape)
    axis, rest = shared[0], shape[: shared[0]] + shape[shared[0] + 1 :]
    others = of_data[:axis] + of_data[axis + 1 :]
    return jax.vmap(lambda part: over_data_sets(function, part, rest, others), axis, axis)(tree)
