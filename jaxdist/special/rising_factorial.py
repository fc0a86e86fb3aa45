"""A difference of log-gamma values whose error shrinks with the distance between them."""

import jax.numpy as jnp
from jax import Array

from jaxdist.special.derivatives import divide
from jaxdist.special.elementary import is_double, log1p

# Stirling's series, B(2k) / (2k (2k - 1)) with B the Bernoulli numbers.
_STIRLING = (
    1 / 12,
    -1 / 360,
    1 / 1260,
    -1 / 1680,
    1 / 1188,
    -691 / 360360,
    1 / 156,
    -3617 / 122400,
    43867 / 244188,
)


def log_rising_over_power(b: Array, a: Array) -> Array:
    """`lgamma(1 + b + a) - lgamma(1 + b) - a log(1 + b)`, for `b >= 0` and `a` in [0, 1].

    The error is a few roundings of `a`. Subtracting the log-gamma values would leave a few
    roundings of 1, and the upper tail of a law with a small concentration `a` is of size `a`.
    """
    shift, terms = (8, 9) if is_double(a) else (4, 4)
    # Move to where Stirling's series holds. This is the product of 1 + a / (b + k), less 1.
    product = jnp.zeros_like(a)
    for k in range(1, shift):
        product += divide(a, b + k) * (1 + product)
    c = b + shift
    u, v = 1 / c, 1 / (c + a)
    # Horner's rule for the series at u, and beside it the divided difference between u and v.
    value, difference = jnp.full_like(a, _STIRLING[terms - 1]), jnp.zeros_like(a)
    for coefficient in reversed(_STIRLING[: terms - 1]):
        difference = difference * (v * v) + value
        value = value * (u * u) + coefficient
    series = -a * u * v * (value + v * (u + v) * difference)
    # (c - 1/2) log1p(a / c) - a is about a / c. If that underflows it must not leave -a behind.
    step = a * u
    leading = jnp.where(step < 1e-18, -step * (a + 1) / 2, (c - 0.5) * log1p(step) - a)
    return leading + series + a * log1p(divide(a + (shift - 1), b + 1)) - log1p(product)


def log_factorial_of_fraction(a: Array) -> Array:
    """`lgamma(1 + a)` for `a` in [0, 1], to a few roundings of `a`."""
    return log_rising_over_power(jnp.zeros_like(a), a)
