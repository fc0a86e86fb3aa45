"""Binomial draws."""

import jax
from jax import Array


def binomial(key: Array, total_count: Array, probs: Array, complement: Array) -> Array:
    return jax.random.binomial(key, total_count, probs, dtype=probs.dtype).astype(int)
