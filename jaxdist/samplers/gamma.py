"""Gamma draws at unit rate."""

import jax
from jax import Array


def gamma(key: Array, concentration: Array) -> Array:
    return jax.random.gamma(key, concentration, dtype=concentration.dtype)


def log_gamma(key: Array, concentration: Array) -> Array:
    return jax.random.loggamma(key, concentration, dtype=concentration.dtype)
