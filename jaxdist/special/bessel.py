"""The Bessel functions and the integrals behind the von Mises law.

`1 - I1/I0` is about `1 / (2 k)`, and its derivatives are smaller still, so they cancel if built
from `I0` and `I1`. Each form here has the small quantity as its own sum, which autodiff can then
differentiate: a power series for small `k`, a midpoint rule, and Hankel's expansion for large `k`.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import i0e

from jaxdist.special.derivatives import forward_derivatives, known_exp, with_value
from jaxdist.special.elementary import HALF_LOG_TWO_PI, is_double, log1p, polynomial, versine
from jaxdist.special.gauss_legendre import gauss_legendre


class _Bessel(NamedTuple):
    log_i0e: Array
    ratio: Array
    complement: Array


def log_i0e(k: Array) -> Array:
    """`log(I0(k)) - k` for `k >= 0`."""
    return _bessel(k).log_i0e


def bessel_ratio(k: Array) -> Array:
    """`I1(k) / I0(k)` for `k >= 0`, the mean cosine of the von Mises law."""
    return _bessel(k).ratio


def bessel_ratio_complement(k: Array) -> Array:
    """`1 - I1(k) / I0(k)` for `k >= 0`, to relative precision."""
    return _bessel(k).complement


@functools.partial(forward_derivatives, count=1)
def _bessel(k: Array) -> _Bessel:
    # Hankel's expansion omits terms of size exp(-2 k), which second derivatives enlarge by k**3.
    small, large = k < 1, k > (26 if is_double(k) else 14)
    pieces = zip(_power_series(k), _hankel(k), _midpoint_rule(k), strict=True)
    return _Bessel(*(jnp.where(small, a, jnp.where(large, b, c)) for a, b, c in pieces))


def _power_series(k: Array) -> _Bessel:
    orders = range(11 if is_double(k) else 6)
    square = k * k / 4
    rest = square * polynomial(square, [1 / math.factorial(n + 1) ** 2 for n in orders])
    i1 = k / 2 * polynomial(square, [1 / ((n + 1) * math.factorial(n) ** 2) for n in orders])
    ratio = i1 / (1 + rest)
    return _Bessel(log1p(rest) - k, ratio, 1 - ratio)


def _midpoint_rule(k: Array) -> _Bessel:
    """Average over the circle, where the rule's error is only `I_2n(k) / I_0(k)` for `n` nodes."""
    nodes = 28 if is_double(k) else 14
    versines = 2 * np.sin(np.pi * (np.arange(nodes, 0, -1) - 0.5) / (2 * nodes)) ** 2

    def add(sums: tuple[Array, Array], versine: Array) -> tuple[tuple[Array, Array], None]:
        weight = jnp.exp(-versine * k)
        return (sums[0] + weight, sums[1] + versine * weight), None

    zero = jnp.zeros_like(k)
    total, moment = lax.scan(add, (zero, zero), jnp.asarray(versines, k.dtype))[0]
    return _Bessel(jnp.log(total / nodes), 1 - moment / total, moment / total)


def _hankel(k: Array) -> _Bessel:
    """With `I0(k) = exp(k) (1 + rest) / sqrt(2 pi k)`, the complement is `-d log_i0e / dk`."""
    coefficients = [1 / 8]
    for n in range(2, 28 if is_double(k) else 13):
        coefficients.append(coefficients[-1] * (2 * n - 1) ** 2 / (8 * n))
    t = 1 / k
    rest = t * polynomial(t, coefficients)
    slope = polynomial(t, [(n + 1) * c for n, c in enumerate(coefficients)])
    complement = t * (0.5 + t * slope / (1 + rest))
    return _Bessel(log1p(rest) - 0.5 * jnp.log(k) - HALF_LOG_TWO_PI, 1 - complement, complement)


def von_mises_side_integral(
    x: Array, k: Array, weight: Callable[[Array], Array]
) -> tuple[Array, Array, Array]:
    """Integrate `weight(1 - cos y) exp(k (cos y - cos x))` over `y` from `x` to 0 or to pi.

    The integral runs to 0 where `cos x` is above its mean, so that a weight centred on that
    mean keeps one sign.

    Returns:
        Where it runs to 0; the signed length of its range; and its mean over that range.
    """
    sine, cosine, fall = jnp.sin(x), jnp.cos(x), versine(x)
    inward = fall < bessel_ratio_complement(k)
    length = jnp.where(inward, -x, _outward_length(x, k))

    def add(total: Array, node: Array) -> tuple[Array, None]:
        half = length * node[0] / 2
        step = jnp.sin(half)
        # cos x - cos y as a product, since the difference cancels for y near x.
        rise = 2 * (sine * jnp.cos(half) + cosine * step)
        return total + node[1] * weight(fall + rise * step) * jnp.exp(-(k * step) * rise), None

    rule = jnp.asarray(gauss_legendre(32 if is_double(x) else 18), x.dtype)
    return inward, length, lax.scan(add, jnp.zeros_like(length), rule)[0]


def _outward_length(x: Array, k: Array) -> Array:
    """The distance from `x` to pi, or to where the density has become negligible if nearer."""
    # The sine of a number near pi is what that number lacks of pi.
    to_pi = jnp.where(x > 3, jnp.arcsin(jnp.sin(x)), math.pi - x)
    x, k = lax.stop_gradient((x, k))
    sine, cosine = jnp.sin(x / 2), jnp.cos(x / 2)
    # The density falls by exp(-depth) as sin(y / 2)**2 grows by `rise`, and sin((y - x) / 2)
    # follows without a difference. A second derivative's factor depth**2 is allowed for.
    depth = 43.0 if is_double(x) else 22.0
    rise = depth / 2 / k
    spread = jnp.sqrt(sine * sine + rise) * cosine + jnp.sqrt(cosine * cosine - rise) * sine
    return jnp.where(rise < cosine * cosine, 2 * jnp.arcsin(jnp.minimum(rise / spread, 1)), to_pi)


def von_mises_log_tail(x: Array, k: Array) -> Array:
    """`log P(X > x)` for `x` in [0, pi], under the von Mises law centred on 0.

    It is `-inf`, with a zero gradient, from pi on. The float32 nearest to pi is above it.
    """
    beyond = (x > largest_angle(x)) & (k >= 0)
    x, k = jnp.broadcast_arrays(jnp.where(beyond, 1.0, x), k)
    # XLA moves a broadcast through a series one term per pass, and raises an alarm at 50 passes.
    log_tail = _log_tail(x, lax.optimization_barrier(k))
    return jnp.where(beyond, -jnp.inf, log_tail)


@functools.partial(forward_derivatives, count=2)
def _log_tail(x: Array, k: Array) -> Array:
    inward, length, mean = von_mises_side_integral(x, k, jnp.ones_like)
    log_peak, fall = -log_i0e(k) - 2 * HALF_LOG_TWO_PI, k * versine(x)
    # The peak and the length cancel at a large k. Their logarithms would do so with an error.
    peak = known_exp(log_peak, 1 / (2 * math.pi * i0e(lax.stop_gradient(k))))
    inner = jnp.log(0.5 + (peak * length) * (jnp.exp(-fall) * mean))
    # The second derivative of log(length) would square a length as small as 1 / k.
    unit = lax.stop_gradient(length)
    outer = with_value(log_peak, jnp.log(peak * unit)) + jnp.log(length / unit * mean) - fall
    return jnp.where(inward, inner, outer)


def largest_angle(like: Array) -> float:
    """The largest float below pi."""
    return math.pi if is_double(like) else float(np.nextafter(np.float32(math.pi), np.float32(0)))
