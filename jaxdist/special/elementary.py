"""Logarithms and polynomials in forms that keep their digits."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax

from jaxdist.special.derivatives import divide, univariate

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


def is_double(x: Array) -> bool:
    return jnp.result_type(x) == jnp.float64


def polynomial(x: Array, coefficients: Sequence[float]) -> Array:
    """Evaluate by Horner's rule, with the coefficients given lowest power first."""
    total = coefficients[-1] * x
    for coefficient in reversed(coefficients[1:-1]):
        total = (total + coefficient) * x
    return total + coefficients[0]


def sigmoid(x: Array) -> Array:
    """Mirrored above zero. JAX's derivative is `y (1 - y)`, which loses its digits as y nears 1."""
    small = lax.logistic(jnp.where(x > 0, -x, x))
    return jnp.where(x > 0, 1 - small, small)


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum and its rounding error (Dekker 1971)."""
    total = a + b
    return total, jnp.where(abs(a) >= abs(b), b - (total - a), a - (total - b))


def inverse_power_of_two(x: Array) -> Array:
    """A normal power of two near `1 / x`. It multiplies exactly, and keeps squares in range."""
    info, size = jnp.finfo(x.dtype), abs(lax.stop_gradient(x))
    size = jnp.where((size > 0) & (size < jnp.inf), jnp.clip(size, info.tiny, info.max / 8), 0.5)
    # The exponent's bits are negated in place. `frexp` and `ldexp` compile to a long program.
    exponent = lax.bitcast_convert_type(size, f"int{info.bits}") >> info.nmant
    return lax.bitcast_convert_type((2 * info.maxexp - 3 - exponent) << info.nmant, x.dtype)


def log1p(x: Array) -> Array:
    """`log(1 + x)`. XLA's own float64 version is off by 120 roundings near -0.41 on the CPU."""
    if not is_double(x):
        return jnp.log1p(x)
    return jnp.where(x < -0.25, jnp.log(1 + x), jnp.log1p(x))


def log1mexp(x: Array) -> Array:
    """`log(1 - exp(x))` for `x <= 0`, split at `-log 2` to avoid cancellation (Maechler 2012)."""
    near_zero = x > -math.log(2)
    far = log1p(-jnp.exp(jnp.where(near_zero, -1.0, x)))
    return jnp.where(near_zero, jnp.log(-jnp.expm1(x)), far)


def times_log(weight: Array, log_value: Array) -> Array:
    """`weight * log_value`. A zero weight cancels an infinite log, whose gradient is zero."""
    infinite = jnp.isinf(log_value)
    limit = jnp.where(weight == 0, 0.0, lax.stop_gradient(weight * log_value))
    return jnp.where(infinite, limit, weight * jnp.where(infinite, 0.0, log_value))


def log_or_minus_inf(x: Array) -> Array:
    """`log(x)`, whose gradient at zero is zero and so cannot turn a neighbour's into NaN."""
    return jnp.where(x == 0, -jnp.inf, jnp.log(jnp.where(x == 0, 1.0, x)))


def log_add(a: Array, b: Array) -> Array:
    """`logaddexp`, whose gradient is zero and not NaN if both are `-inf`."""
    is_empty = (a == -jnp.inf) & (b == -jnp.inf)
    return jnp.where(is_empty, -jnp.inf, jnp.logaddexp(jnp.where(is_empty, 0, a), b))


def log_complement(x: Array) -> Array:
    """`log(1 - x)`, with a zero gradient at 1."""
    return jnp.where(x == 1, -jnp.inf, log1p(-jnp.where(x == 1, 0.0, x)))


def atanh_remainder(square: Array) -> Array:
    """`(atanh(v) - v) / v**3` as a series in `square = v**2`, for `abs(v) <= 1/3`."""
    terms = 17 if is_double(square) else 8
    return polynomial(square, [1 / (2 * k + 3) for k in range(terms)])


def in_log1p_series_range(x: Array) -> Array:
    return (x > -0.5) & (x < 1)


@univariate
def log1p_remainder_series(x: Array) -> Array:
    """`(x - log1p(x)) / x**2` on [-1/2, 1], from `log1p(x) = 2 atanh(x / (2 + x))`."""
    inverse = 1 / (2 + x)
    v = x * inverse
    return inverse * (1 - 2 * v * inverse * atanh_remainder(v * v))


def log1p_remainder(x: Array) -> Array:
    """`(x - log1p(x)) / x**2`, which is smooth at zero, where the difference cancels."""
    near = in_log1p_series_range(x)
    far = jnp.where(near, 1.0, x)
    series = log1p_remainder_series(jnp.where(near, x, 0.0))
    return jnp.where(near, series, divide(1 - divide(log1p(far), far), far))


def is_largest(x: Array) -> Array:
    """Marks exactly one largest entry along the last axis."""
    index = x.argmax(-1, keepdims=True)
    return lax.broadcasted_iota(index.dtype, x.shape, x.ndim - 1) == index


def log_softmax(logits: Array) -> Array:
    """Normalise log weights. `log1p` keeps the digits of a class that has nearly all the mass."""
    top = is_largest(logits)
    shifted = logits - jnp.where(top, logits, 0).sum(-1, keepdims=True)
    return shifted - log1p(jnp.where(top, 0, jnp.exp(shifted)).sum(-1, keepdims=True))


def sum_of_others(x: Array) -> Array:
    """The sum over the last axis less each entry, without cancellation for the largest."""
    rest = jnp.where(is_largest(x), 0, x).sum(-1, keepdims=True)
    return jnp.where(is_largest(x), rest, x.sum(-1, keepdims=True) - x)


def minus_log(p: Array, complement: Array) -> Array:
    """`-log(p)`, from whichever of `p` and `complement = 1 - p` is the smaller."""
    small = p < complement
    return -jnp.where(small, jnp.log(p), log1p(-jnp.where(small, 0.0, complement)))


def complementary_logs(lower: Array, upper: Array) -> tuple[Array, Array]:
    """Given the logs of two tails, replace the larger by the complement of the smaller."""
    is_lower = lower < upper
    small = jnp.where(is_lower, lower, upper)
    large = log1p(-jnp.exp(small))
    return jnp.where(is_lower, small, large), jnp.where(is_lower, large, small)


def saturating_exp(x: Array) -> Array:
    """`exp(x)`, with a zero gradient and not a NaN where it overflows."""
    overflows = x > math.log(jnp.finfo(x.dtype).max)
    return jnp.where(overflows, jnp.inf, jnp.exp(jnp.where(overflows, 0.0, x)))


def log_tails_from_log_hazard(log_hazard: Array) -> tuple[Array, Array]:
    """`log(1 - exp(-H))` and `-H`, also where the cumulative hazard `H` underflows."""
    hazard, tiny = saturating_exp(log_hazard), log_hazard < -18
    lower = jnp.where(tiny, log_hazard - hazard / 2, log1mexp(-jnp.where(tiny, 1.0, hazard)))
    return lower, -hazard


def log1p_ratio(x: Array) -> Array:
    """`log1p(x) / x`, with derivatives that do not cancel near zero."""
    near = in_log1p_series_range(x)
    small, far = jnp.where(near, x, 0.0), jnp.where(near, 1.0, x)
    return jnp.where(near, 1 - small * log1p_remainder_series(small), divide(log1p(far), far))


def expm1_ratio(x: Array) -> Array:
    """`expm1(x) / x`, with derivatives that do not cancel near zero."""
    near = abs(x) < 0.5
    series = [1 / math.factorial(k + 1) for k in range(16 if is_double(x) else 9)]
    far = jnp.where(near, 1.0, x)
    value = polynomial(jnp.where(near, x, 0.0), series)
    return jnp.where(near, value, divide(saturating_exp(far) - 1, far))


def fold(z: Array) -> Array:
    """`abs(z)`, with the slope at zero that agrees with `unfold`."""
    return jnp.where(z > 0, z, -z)


def unfold(z: Array, log_tail: Array) -> tuple[Array, Array]:
    """Both log tails of a symmetric law at `z`, from the one beyond `fold(z)`."""
    log_bulk = log1p(-jnp.exp(log_tail))
    return jnp.where(z > 0, log_bulk, log_tail), jnp.where(z > 0, log_tail, log_bulk)


def versine(angle: Array) -> Array:
    """`1 - cos(angle)`, which cancels for small angles if taken as written."""
    return 2 * jnp.sin(angle / 2) ** 2


@univariate
def expm1_remainder(x: Array) -> Array:
    """`(expm1(x) - x) / x**2`, which is smooth at zero, where the difference cancels."""
    near = abs(x) < 1
    series = [1 / math.factorial(k + 2) for k in range(19 if is_double(x) else 11)]
    far = jnp.where(near, 1.0, x)
    value = polynomial(jnp.where(near, x, 0.0), series)
    return jnp.where(near, value, (saturating_exp(far) - 1 - far) / far / far)
