"""Random words, and the elementary variates that are made from them.

A word has as many bits as the float it becomes. `jax.random.uniform` keeps 23 of 32, may return
0, and so ends a normal at 5.4 deviations. Here every bit counts at both ends of the interval.
"""

import jax.numpy as jnp
from jax import Array
from jax.extend.random import threefry2x32_p
from jax.scipy.special import ndtri
from jax.typing import DTypeLike

from jaxdist.special.elementary import log1p

Words = tuple[Array, Array]


def random_words(seed: Array, index: Array, attempt: Array, dtype: DTypeLike) -> Words:
    """Two words for one attempt at one element, by hashing the counters (Salmon et al. 2011)."""

    def block(counter: Array) -> Words:
        high, low = threefry2x32_p.bind(*jnp.broadcast_arrays(seed[0], seed[1], counter, index))
        return high, low

    def joined(counter: Array) -> Array:
        high, low = block(counter)
        return (high.astype(jnp.uint64) << 32) | low.astype(jnp.uint64)

    if dtype == jnp.float64:
        return joined(2 * attempt), joined(2 * attempt + 1)
    return block(attempt)


def folded_uniform(word: Array, fill: Array | float = 0.5) -> tuple[Array, Array]:
    """Whether a uniform variate is above 1/2, and its distance in (0, 1/2] from the nearer end.

    `fill`, in (0, 1], places the variate between two consecutive words.
    """
    bits = jnp.iinfo(word.dtype).bits
    steps = (word >> 1).astype(f"int{bits}").astype(f"float{bits}")
    return (word & 1) == 1, (steps + fill) * 2.0**-bits


def normal(word: Array) -> Array:
    upper, tail = folded_uniform(word)
    lower = ndtri(tail)
    return jnp.where(upper, -lower, lower)


def exponential(word: Array) -> Array:
    upper, tail = folded_uniform(word)
    return -jnp.where(upper, log1p(-tail), jnp.log(tail))
