"""What Stirling's formula leaves of the log-gamma function.

A difference of log-gamma values loses the digits of its largest term. Written with the
remainder, the large terms cancel on paper instead (Loader 2000).
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln

from jaxdist.special.derivatives import univariate
from jaxdist.special.elementary import HALF_LOG_TWO_PI, expm1_ratio, is_double, log1p, polynomial

# From tools/stirling_coefficients.py. The relative errors are 2.4e-10 and 5.2e-19.
# fmt: off
_SINGLE = (
    (0.08333333333333333, 0.405865147336765, 0.47334189088165557, 0.13389144528894784,
     0.004764567069721468),
    (1.0, 4.9037151012968465, 5.834036110636019, 1.7616017968037254, 0.08535532982385895),
)
_DOUBLE = (
    (0.08333333333333333, 3.030119432301976, 40.521999331809745, 258.7845499646588,
     858.8995678862025, 1513.3121819794246, 1389.250893288945, 626.1303299723697,
     122.62026204331754, 8.055382763919939, 0.0832807945638107),
    (1.0, 36.39476652095705, 487.467627056225, 3121.324046510914, 10406.446262296951,
     18480.038128184442, 17206.034767447356, 7962.67309096702, 1644.9598324778044,
     122.31441777933124, 1.9203352699598621),
)
# fmt: on


@univariate
def stirling_error_at_reciprocal(t: Array) -> Array:
    """`stirling_error(1 / t)` for `t` in [0, 1]. It is smooth at zero."""
    numerator, denominator = _DOUBLE if is_double(t) else _SINGLE
    square = t * t
    return t * polynomial(square, numerator) / polynomial(square, denominator)


def stirling_error_and_slopes(t: Array) -> tuple[Array, Array, Array]:
    """`stirling_error_at_reciprocal` and its first two derivatives, in few operations."""

    def with_slopes(coefficients: tuple[float, ...]) -> list[Array]:
        derived = (np.polynomial.polynomial.polyder(coefficients, n).tolist() for n in range(3))
        return [polynomial(square, each) for each in derived]

    square = t * t
    top, bottom = map(with_slopes, _DOUBLE if is_double(t) else _SINGLE)
    inverse = 1 / bottom[0]
    ratio = top[0] * inverse
    slope = (top[1] - ratio * bottom[1]) * inverse
    bend = (top[2] - 2 * slope * bottom[1] - ratio * bottom[2]) * inverse
    return t * ratio, ratio + 2 * square * slope, t * (6 * slope + 4 * square * bend)


def stirling_error(x: Array) -> Array:
    """`lgamma(x) - (x - 1/2) log(x) + x - log(2 pi) / 2` for positive `x`."""
    small = x < 1
    low = jnp.where(small, x, 1.0)
    recurrence = (low + 0.5) * (log1p(low) - jnp.log(low)) - 1
    shifted = stirling_error_at_reciprocal(1 / jnp.where(small, x + 1, x))
    return shifted + jnp.where(small, recurrence, 0.0)


def stirling_error_of_inverse(t: Array) -> Array:
    """`stirling_error(1 / t)` for any `t >= 0`."""
    shifted = t > 1
    large = jnp.where(shifted, t, 1.0)
    error = stirling_error_at_reciprocal(jnp.where(shifted, large / (1 + large), t))
    return error + jnp.where(shifted, (1 / large + 0.5) * log1p(large) - 1, 0.0)


@jax.custom_jvp
def log_gamma_gap(x: Array) -> Array:
    """`x log(x) - x - lgamma(x)`, which grows only as `log(x) / 2`."""
    small = x < 1
    low, log_x = jnp.where(small, x, 1.0), jnp.log(x)
    leading = jnp.where(small, (low + 1) * log_x - (low + 0.5) * log1p(low) + 1, 0.5 * log_x)
    shifted = stirling_error_at_reciprocal(1 / jnp.where(small, x + 1, x))
    return leading - HALF_LOG_TWO_PI - shifted


def log_minus_digamma(x: Array) -> Array:
    """`log(x) - digamma(x)`, which is about `1 / (2 x)` and so cancels if taken as written."""
    small = x < 1
    low, t = jnp.where(small, x, 1.0), 1 / jnp.where(small, x + 1, x)
    slope = jax.jvp(stirling_error_at_reciprocal, (t,), (t * t,))[1]
    return t / 2 + slope + jnp.where(small, 1 / low + jnp.log(low) - log1p(low), 0.0)


# With the rule, reverse mode stores one slope and not every step of the polynomials.
log_gamma_gap.defjvps(lambda tangent, _, x: tangent * log_minus_digamma(x))


def _near_zero(t: Array, series: list[float], formula: Callable[[Array], Array]) -> Array:
    near = abs(t) < 0.25
    value = polynomial(jnp.where(near, t, 0.0), series[: None if is_double(t) else 25])
    return jnp.where(near, value, formula(jnp.where(near, 1.0, t)))


def log_gamma_slope(t: Array) -> Array:
    """`lgamma(1 + t) / t`, which is smooth at zero."""
    return _near_zero(t, _SLOPE_SERIES, lambda t: gammaln(1 + t) / t)


def _log_gamma_curvature(t: Array) -> Array:
    """`(lgamma(1 + 2 t) - 2 lgamma(1 + t)) / t**2`, whose linear terms cancel near zero."""
    return _near_zero(
        t, _CURVATURE_SERIES, lambda t: (gammaln(1 + 2 * t) - 2 * gammaln(1 + t)) / t / t
    )


def power_spread(t: Array) -> Array:
    """The coefficient of variation of `E**t` for an exponential `E`, divided by `abs(t)`."""
    curvature = _log_gamma_curvature(t)
    return jnp.sqrt(curvature * expm1_ratio(curvature * t * t))


def log_reflection(t: Array) -> Array:
    """`log(pi t / sin(pi t)) / t**2` for `abs(t) < 1`, which is smooth at zero."""

    def formula(t: Array) -> Array:
        t = jnp.where(t == 1, 0.5, abs(t))
        return jnp.log(np.pi * t / jnp.sin(np.pi * jnp.where(t < 0.5, t, 1 - t))) / t / t

    return _near_zero(t, [2 * c * (k % 2 == 0) for k, c in enumerate(_SLOPE_SERIES[1:])], formula)


def _zeta(k: int) -> float:
    """Riemann's zeta function, by the Euler-Maclaurin formula."""
    n = 2000
    tail = n ** (1 - k) / (k - 1) + n**-k / 2 + k * n ** (-k - 1) / 12
    return float((np.arange(1.0, n) ** -k).sum() + tail)


_SLOPE_SERIES = [-np.euler_gamma, *((-1) ** k * _zeta(k) / k for k in range(2, 56))]
_CURVATURE_SERIES = [c * (2**k - 2) for k, c in enumerate(_SLOPE_SERIES[1:], 2)]
