"""Poisson draws."""

import jax
from jax import Array


def poisson(key: Array, rate: Array) -> Array:
    return jax.random.poisson(key, rate)
