"""Standard errors of what is reported, from the errors of the coefficients."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.core.arrays import with_trailing
from jaxdist.core.fittable import Leaves
from jaxdist.data.layout import Layout
from jaxdist.special import linalg


class Errors(NamedTuple):
    stderr: Any = None
    covariance: Array | None = None
    directions: list[Array] | None = None  # In the leaves of what an interval's function takes.


def _separate_entries(layout: Layout, directions: Leaves) -> Leaves:
    """Give each entry directions of its own, since their errors are independent."""
    count = math.prod(layout.entry_shape)

    def separate(x: Array) -> Array:
        entry = with_trailing(jnp.arange(len(x)) % count, x.ndim + 1)
        is_own = entry == jnp.arange(count).reshape((1,) * x.ndim + (count,))
        return jnp.where(is_own, x[..., None], 0).reshape(*x.shape[:-1], x.shape[-1] * count)

    return jax.tree.map(separate, directions)


def delta_method(
    layout: Layout, view: Callable[[Leaves], tuple[Any, Any]], fitted: Leaves, directions: Leaves
) -> Errors:
    """`view` gives the reported parameters, and what an interval's function takes."""
    if not fitted:
        raise ValueError("stderr=True needs a parameter to fit, but all of them are fixed.")
    directions = _separate_entries(layout, directions) if layout.entry_ndims else directions
    params, subject = jax.vmap(lambda move: jax.jvp(view, (fitted,), (move,))[1], -1, -1)(
        directions
    )
    rank = len(layout.result_shape)
    flat = [
        x.reshape(*x.shape[:rank], math.prod(x.shape[rank:-1]), x.shape[-1])
        for x in jax.tree.leaves(params)
    ]
    covariance = linalg.gram(jnp.concatenate(flat, -2))
    return Errors(jax.tree.map(linalg.norm, params), covariance, jax.tree.leaves(subject))
