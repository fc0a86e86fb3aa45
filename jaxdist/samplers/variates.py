"""Random words, and the elementary variates that are made from them.

A word has as many bits as the float it becomes. `jax.random.uniform` keeps 23 of 32, may return
0, and so ends a normal at 5.4 deviations. Here every bit counts at both ends of the interval.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jaxdist.special.elementary import is_double, log1p, polynomial

Words = tuple[Array, Array]

# From tools/normal_coefficients.py. The relative errors are 7.3e-10 and 1.9e-19.
# fmt: off
_SINGLE = (
    (1.4756646256405672, 2.300927625241622, 1.1913771382634537, 0.23457714108753114,
     0.013749871855625269),
    (1.0, 1.7232923983579638, 0.996066159977033, 0.21883630493234796, 0.013744688663667914),
)
_DOUBLE = (
    (1.475664626635606, 4.9045261901237165, 6.852576795855873, 5.275885746464124,
     2.4692735876629417, 0.7309653076593636, 0.1373603613044704, 0.015821668422452202,
     0.0010206788737438814, 3.094982776475214e-05, 3.0362321376677676e-07),
    (1.0, 3.4876490153700788, 5.121870549263493, 4.1461365614238614, 2.0373496429448097,
     0.631271136353217, 0.12371054657825649, 0.014807107843052414, 0.0009865889329818659,
     3.0594040611764255e-05, 3.0361925166894035e-07),
)
# fmt: on


@jax.jit
def threefry(key: Array, a: Array, b: Array) -> Words:
    """Threefry-2x32 with 20 rounds. JAX's own is a loop on the CPU, which XLA cannot fuse."""
    schedule = key[0], key[1], key[0] ^ key[1] ^ jnp.uint32(0x1BD11BDA)
    a, b = a + schedule[0], b + schedule[1]
    for injection in range(1, 6):
        for turn in (13, 15, 26, 6) if injection % 2 else (17, 29, 16, 24):
            a += b
            b = a ^ (b << turn | b >> 32 - turn)
        a += schedule[injection % 3]
        b += schedule[(injection + 1) % 3] + injection
    return a, b


def random_words(seed: Array, index: Array, attempt: Array, dtype: DTypeLike) -> Words:
    """Two words for one attempt at one element, by hashing the counters (Salmon et al. 2011)."""

    def block(counter: Array) -> Words:
        return threefry(seed, counter, index)

    def joined(counter: Array) -> Array:
        high, low = block(counter)
        return (high.astype(jnp.uint64) << 32) | low.astype(jnp.uint64)

    if dtype == jnp.float64:
        return joined(2 * attempt), joined(2 * attempt + 1)
    return block(attempt)


def split_key(key: Array, count: int) -> Array:
    """Like `jax.random.split`, without the loop that takes the CPU a dozen kernels."""
    index = jnp.arange(count, dtype=jnp.uint32)
    pairs = jnp.stack(threefry(jax.random.key_data(key), jnp.zeros_like(index), index), -1)
    return jax.random.wrap_key_data(pairs, impl="threefry2x32")


def words(key: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    return jax.random.bits(key, shape, f"uint{jnp.finfo(dtype).bits}")


def folded_uniform(word: Array, fill: Array | float = 0.5) -> tuple[Array, Array]:
    """Whether a uniform variate is above 1/2, and its distance in (0, 1/2] from the nearer end.

    `fill`, in (0, 1], places the variate between two consecutive words.
    """
    bits = jnp.iinfo(word.dtype).bits
    steps = (word >> 1).astype(f"int{bits}").astype(f"float{bits}")
    return (word & 1) == 1, (steps + fill) * 2.0**-bits


def normal(word: Array) -> Array:
    upper, tail = folded_uniform(word)
    numerator, denominator = _DOUBLE if is_double(tail) else _SINGLE
    # One branch covers the quantile function, since a draw near 0 needs no relative precision.
    r = jnp.sqrt(-2 * jnp.log(tail)) - math.sqrt(2 * math.log(2))
    return jnp.where(upper, r, -r) * polynomial(r, numerator) / polynomial(r, denominator)


def exponential(word: Array) -> Array:
    upper, tail = folded_uniform(word)
    return -jnp.where(upper, log1p(-tail), jnp.log(tail))
