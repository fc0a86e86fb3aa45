"""The ends of a percentile interval, from the values of many refits."""

import math

import jax.numpy as jnp
from jax import Array, lax

from jaxdist.core.arrays import is_traced


def _upper_end(values: Array, is_counted: Array, tail: Array | float, most: int) -> Array:
    # Picking the few largest takes a small part of the time of a sort.
    ordered = lax.top_k(jnp.where(is_counted, values, -jnp.inf), most)[0]
    count = is_counted.sum(-1, keepdims=True).astype(values.dtype)
    place = jnp.clip((count + 1) * tail - 1, 0, jnp.maximum(count - 1, 0))
    outer, inner = (
        jnp.take_along_axis(ordered, rounded(place).astype(jnp.int32), -1, mode="clip")
        for rounded in (jnp.floor, jnp.ceil)
    )
    between = outer + (place - jnp.floor(place)) * (inner - outer)
    end = jnp.where(jnp.isinf(outer) | jnp.isinf(inner), outer, between)[..., 0]
    is_known = is_counted.any(-1) & ~(is_counted & jnp.isnan(values)).any(-1)
    return jnp.where(is_known, end, jnp.nan)


def percentile_ends(values: Array, is_counted: Array, level: float) -> tuple[Array, Array]:
    """Along the last axis. Of `n` values, the share `p` lies at rank `(n + 1) p`.

    That makes the coverage of a pivot exact (Davison and Hinkley 1997).
    """
    tail, count = (1 - level) / 2, values.shape[-1]
    most = count if is_traced(level) else min(math.ceil((count + 1) * tail) + 1, count)
    return -_upper_end(-values, is_counted, tail, most), _upper_end(values, is_counted, tail, most)
