"""Multinomial draws, as one binomial per category out of the trials that are left."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdist.samplers.binomial import is_count, successes
from jaxdist.samplers.counts import integer_types


@jax.jit
def multinomial(key: Array, total_count: Array, probs: Array) -> Array:
    """Counts along the last axis, of the default integer type, which sum to `total_count`.

    `probs` need not be normalized. Its other axes are those of `total_count`, or have length 1,
    since XLA would take seconds to sum a broadcast constant as it compiles.
    A draw is all -1 where a parameter is invalid, or the integer type cannot hold the total.
    """
    signed, unsigned = integer_types()
    total = probs.sum(axis=-1)
    # XLA would turn `exp(...) >= 0` into such a constant, so the minimum comes first.
    valid = (probs.min(axis=-1) >= 0) & (total > 0) & (total < jnp.inf)
    probs = jnp.moveaxis(jnp.where(valid[..., None], probs, 0.0), -1, 0)
    valid &= is_count(total_count) & (total_count < 2.0 ** (jnp.iinfo(signed).bits - 1))
    # Summed from the end, as 1 minus the earlier ones would cancel. So the last category with
    # any mass has a complement of exactly 0, and takes every trial that is left.
    later = lax.cumsum(probs[1:], reverse=True)

    def draw(left: Array, category: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        key, mass, rest = category
        n = left.astype(mass.dtype)
        extra = (left.astype(unsigned) - n.astype(unsigned)).astype(signed).astype(mass.dtype)
        both = jnp.where(mass + rest > 0, mass + rest, 1.0)
        count = successes(key, *jnp.broadcast_arrays(n, extra, mass / both, rest / both))
        return left - count, count

    keys = jax.random.split(key, len(later))
    trials = jnp.where(valid, total_count, 0.0).astype(signed)
    last, others = lax.scan(draw, trials, (keys, probs[:-1], later))
    draws = jnp.moveaxis(jnp.concatenate([others, last[None]]), 0, -1)
    return jnp.where(valid[..., None], draws, -1)
