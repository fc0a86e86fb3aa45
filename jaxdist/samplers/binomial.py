"""Binomial draws."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.samplers import counts
from jaxdist.samplers.rejection import rejection_sample
from jaxdist.samplers.variates import Words


@jax.jit
def binomial(key: Array, total_count: Array, probs: Array, complement: Array) -> Array:
    """Draws of the default integer type, saturating at its maximum, and -1 where invalid.

    `complement` is `1 - probs` to full relative precision.
    """
    valid = is_count(total_count) & (jnp.minimum(probs, complement) >= 0)
    valid &= jnp.maximum(probs, complement) <= 1
    n, probs = jnp.where(valid, total_count, 0.0), jnp.where(valid, probs, 0.0)
    draws = successes(key, n, jnp.zeros_like(n), probs, jnp.where(valid, complement, 1.0))
    return jnp.where(valid, draws, -1)


def is_count(x: Array) -> Array:
    return (x >= 0) & (x < jnp.inf) & (x == jnp.floor(x))


def successes(key: Array, n: Array, extra: Array, probs: Array, complement: Array) -> Array:
    """Draw from `n + extra` trials, where `extra` is what rounding the count to `n` lost."""
    flipped, too_large = probs > complement, n * probs > counts.saturating_mean()
    p = jnp.where(too_large, 0.0, jnp.minimum(probs, complement))
    coarse, fine, fraction = _split_mean(n, extra, p)
    small = coarse + fine < counts.INVERSION_LIMIT
    offset = rejection_sample(key, _propose, n, p, coarse + fine, fraction)
    # The unsigned sums may wrap on the way, but end in range.
    whole = jnp.where(small, 0, _wrap(coarse) + _wrap(fine))
    rarer = whole + offset.astype(whole.dtype)
    draws = counts.saturate(jnp.where(flipped, _wrap(n) + _wrap(extra) - rarer, rarer))
    return jnp.where(too_large, jnp.iinfo(draws.dtype).max, draws)


def _wrap(x: Array) -> Array:
    """Convert a whole number to the unsigned type, modulo that type's range."""
    unsigned = counts.integer_types()[1]
    period, size = 2.0 ** jnp.iinfo(unsigned).bits, jnp.abs(x)
    wrapped = (size - period * jnp.floor(size / period)).astype(unsigned)
    return jnp.where(x < 0, -wrapped, wrapped)


def _split_mean(n: Array, extra: Array, p: Array) -> tuple[Array, Array, Array]:
    """The mean as two whole numbers and a fraction.

    Rounding the product would shift a float32 law by up to 64. Factors of half the precision
    multiply exactly (Dekker 1971).
    """
    half = (jnp.finfo(n.dtype).nmant + 1) // 2
    n_high, p_high = counts.leading_bits(n, half), counts.leading_bits(p, half)
    coarse = jnp.floor(n_high * p_high)
    rest = (n_high * p_high - coarse) + n_high * (p - p_high) + (n - n_high + extra) * p
    return coarse, jnp.floor(rest), rest - jnp.floor(rest)


def _propose(
    words: Words, n: Array, p: Array, whole: Array, fraction: Array
) -> tuple[Array, Array]:
    mean, odds = whole + fraction, p / (1 - p)

    def log_mass(offset: Array) -> Array:
        # Two Poisson counts, given their sum (Loader 2000).
        excess = offset - fraction
        hits = counts.log_poisson_mass(whole + offset, mean, excess)
        misses = counts.log_poisson_mass(n - whole - offset, n - mean, -excess)
        return hits + misses - counts.log_poisson_mass(n, n, jnp.zeros_like(n))

    deviation = jnp.sqrt(mean * (1 - p))
    offset, accepted = counts.transformed_rejection(words, fraction, deviation, p, log_mass)
    count = counts.invert(words, lambda k: jnp.maximum(n - (k - 1), 0) * odds * (1 / k))
    small = whole < counts.INVERSION_LIMIT
    return jnp.where(small, count, offset), small | accepted
