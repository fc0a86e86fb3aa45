"""Poisson draws."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.samplers import counts
from jaxdist.samplers.rejection import rejection_sample
from jaxdist.samplers.variates import Words


@jax.jit
def poisson(key: Array, rate: Array) -> Array:
    """Draws of the default integer type, saturating at its maximum, and -1 for an invalid rate."""
    valid = rate >= 0
    rate = jnp.where(valid, jnp.minimum(rate, counts.saturating_mean()), 0.0)
    unsigned = counts.integer_types()[1]
    whole = jnp.where(rate < counts.INVERSION_LIMIT, 0.0, rate).astype(unsigned)
    offset = rejection_sample(key, _propose, rate)
    return jnp.where(valid, counts.saturate(whole + offset.astype(unsigned)), -1)


def _propose(words: Words, rate: Array) -> tuple[Array, Array]:
    whole = jnp.floor(rate)
    fraction = rate - whole

    def log_mass(offset: Array) -> Array:
        return counts.log_poisson_mass(whole + offset, rate, offset - fraction)

    offset, accepted = counts.transformed_rejection(words, fraction, jnp.sqrt(rate), 0.0, log_mass)
    small = rate < counts.INVERSION_LIMIT
    return jnp.where(
        small, counts.invert(words, lambda k: rate * (1 / k)), offset
    ), small | accepted
