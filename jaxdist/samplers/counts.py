"""What the Poisson and binomial samplers share.

A mean below 10 is drawn by inversion and a larger one by Hoermann's (1993) transformed rejection.
Float32 holds only every 64th integer near 1e9, so a large draw is found as an offset from the
whole part of the mean, and the two are added as integers.
"""

import itertools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdist.samplers.variates import Words, exponential, folded_uniform
from jaxdist.special.elementary import is_double
from jaxdist.special.saddle_point import log_gamma_density

INVERSION_LIMIT = 10


def integer_types() -> tuple[np.dtype, np.dtype]:
    """JAX's default integer type, and the unsigned one in which sums are formed."""
    return jax.dtypes.canonicalize_dtype(np.int64), jax.dtypes.canonicalize_dtype(np.uint64)


def saturating_mean() -> float:
    """A mean whose draws are all too large for the signed type, yet fit the unsigned one."""
    return 1.25 * 2.0 ** (jnp.iinfo(integer_types()[0]).bits - 1)


def saturate(count: Array) -> Array:
    """Convert from the unsigned type to the signed one."""
    signed, unsigned = integer_types()
    return jnp.minimum(count, unsigned.type(jnp.iinfo(signed).max)).astype(signed)


def invert(words: Words, ratio: Callable[[int], Array]) -> Array:
    """Draw a count with a mean below 10, from `ratio(k) = P(k) / P(k - 1)`.

    Each tail is summed from its own end. A single running sum would round away every
    probability below 1e-7 in float32.
    """
    upper, tail = folded_uniform(words[0], 2 * folded_uniform(words[1])[1])
    # Past these counts lies less than 2e-13 and 2e-21 of any such law.
    last = 52 if is_double(tail) else 40
    masses = [jnp.ones_like(tail)]
    for k in range(1, last + 1):
        masses.append(masses[-1] * ratio(k))
    *above, total = itertools.accumulate(reversed(masses))
    # The lower half of the law ends at its median.
    below = itertools.accumulate(masses[: INVERSION_LIMIT + 1])
    level, signed = tail * total, integer_types()[0]
    from_top = sum((mass >= level).astype(signed) for mass in above)
    from_bottom = sum((mass < level).astype(signed) for mass in below)
    return jnp.where(upper, from_top, from_bottom)


def hat(tail: Array, deviation: Array, probs: Array | float) -> tuple[Array, Array, Array]:
    """Hoermann's binomial hat, for a mean from 10 and `probs` up to 1/2. Poisson's `probs` is 0.

    Returns:
        The distance from the mean that a folded uniform variate maps to; the height there of a
        curve above the mass function; and the width of the cells in which it stays above.
    """
    b = 1.15 + 2.53 * deviation
    a = -0.0873 + 0.0248 * b + 0.01 * probs
    # Float32 cannot share a uniform variate evenly among 1e5 integers. So it picks a cell of
    # at most 1/256 of a deviation, and spare bits pick the integer.
    width = jnp.maximum(leading_bits(deviation / 256, 1), 1)
    # The paper scales the hat by the mass at the mode. This bound saves evaluating it, and
    # allows for the slope of the mass across a cell.
    area = 2.3 / b + 1.13 + 0.02 * (width > 1).astype(b.dtype)
    return (2 * a / tail + b) * (0.5 - tail), area / (a / (tail * tail) + b), width


def leading_bits(x: Array, count: int) -> Array:
    """Truncate to `count` significant bits."""
    info = jnp.finfo(x.dtype)
    dropped = info.nmant + 1 - count
    return ((x.view(f"int{info.bits}") >> dropped) << dropped).view(x.dtype)


def transformed_rejection(
    words: Words,
    fraction: Array,
    deviation: Array,
    probs: Array | float,
    log_mass: Callable[[Array], Array],
) -> tuple[Array, Array]:
    """Propose an integer offset from the mean's whole part, and say whether it is accepted.

    `fraction` is the rest of the mean, and `log_mass` takes the offset as a float.
    """
    upper, tail = folded_uniform(words[0])
    distance, height, width = hat(tail, deviation, probs)
    cell = width * jnp.floor((jnp.where(upper, distance, -distance) + (fraction + 0.5)) / width)
    # The low bits of either word have next to no say in the cell or in the test.
    within = (words[0] ^ words[1]) >> 1 & (width.astype(words[0].dtype) - 1)
    accepted = jnp.log(height) - exponential(words[1]) < log_mass(cell + within.astype(cell.dtype))
    signed = integer_types()[0]
    return cell.astype(signed) + within.astype(signed), accepted


def log_poisson_mass(count: Array, mean: Array, excess: Array) -> Array:
    """The Poisson law's log mass, given `excess = count - mean` free of their rounding."""
    log_mass = log_gamma_density(count + 1, mean, jnp.log(mean), -excess - 1)
    return jnp.where(count < 0, -jnp.inf, log_mass)
