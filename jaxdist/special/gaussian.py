"""The standard normal law's tails and quantile."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import erfc, ndtri

from jaxdist.special.derivatives import keep_rule, univariate
from jaxdist.special.elementary import HALF_LOG_TWO_PI, fold, is_double, log1p, polynomial, unfold
from jaxdist.special.gauss_legendre import gauss_legendre


def log_mills_series(z: Array) -> Array:
    """`log(z P(Z > z) / density(z))` by its asymptotic series, for `z` past `mills_threshold`."""
    terms = 14 if is_double(z) else 9
    coefficients = [(-1) ** k * float(math.prod(range(1, 2 * k, 2))) for k in range(1, terms)]
    inverse_square = (1 / z) ** 2
    return log1p(inverse_square * polynomial(inverse_square, coefficients))


def mills_threshold(z: Array) -> float:
    return 14.0 if is_double(z) else 7.0


@univariate
def log_normal_tails(z: Array) -> tuple[Array, Array]:
    """`log P(Z <= z)` and `log P(Z > z)`, each to relative precision."""
    distance, threshold = fold(z), mills_threshold(z)
    is_far = distance > threshold
    far, near = jnp.where(is_far, distance, threshold), jnp.where(is_far, 0.0, distance)
    asymptotic = -0.5 * far * far - jnp.log(far) - HALF_LOG_TWO_PI + log_mills_series(far)
    return unfold(z, jnp.where(is_far, asymptotic, jnp.log(erfc(near / math.sqrt(2)) / 2)))


def normal_quantile(lower: Array, upper: Array) -> Array:
    z = ndtri(jnp.where(lower <= upper, lower, upper))
    return jnp.where(lower <= upper, z, -z)


@univariate
def log_mills_ratio(z: Array) -> Array:
    """`log(P(Z > z) / density(z))` for `z` above about -5, without the square that both hold."""
    threshold = mills_threshold(z)
    far, near = jnp.where(z > threshold, z, threshold), jnp.where(z > threshold, 0.0, z)
    direct = jnp.log(erfc(near / math.sqrt(2)) / 2) + near * near / 2 + HALF_LOG_TWO_PI
    return jnp.where(z > threshold, log_mills_series(far) - jnp.log(far), direct)


@jax.custom_jvp
def _distance(log_tail: Array) -> Array:
    """The `z >= 0` beyond which lies this finite log probability."""
    is_far = log_tail < -20
    depth = -jnp.where(is_far, log_tail, -20.0)

    def refine(_: int, z: Array) -> Array:
        log_ratio = log_mills_ratio(z)
        return z + (depth - z * (z / 2) - HALF_LOG_TWO_PI + log_ratio) * jnp.exp(log_ratio)

    start = math.sqrt(2) * jnp.sqrt(depth - HALF_LOG_TWO_PI - (jnp.log(depth) + math.log(2)) / 2)
    far = lax.fori_loop(0, 3 if is_double(depth) else 2, refine, start)
    return jnp.where(is_far, far, -ndtri(jnp.exp(log_tail)))


@_distance.defjvp
def _distance_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    z = keep_rule(_distance)(*primals)
    return z, -jnp.exp(log_mills_ratio(z)) * tangents[0]


def normal_score(log_lower: Array, log_upper: Array) -> Array:
    """The point with these log tails, from the smaller one."""
    is_lower = log_lower <= log_upper
    log_tail = jnp.where(is_lower, log_lower, log_upper)
    is_end = log_tail == -jnp.inf
    z = jnp.where(is_end, jnp.inf, _distance(jnp.where(is_end, -1.0, log_tail)))
    return jnp.where(is_lower, -z, z)


def under_gaussian_tail(
    weight: Callable[[Array], Array], slope: Array, limit: Array | float = math.inf
) -> Array:
    """Integrate `weight(s) exp(-slope s - s**2 / 2)` from 0 to `limit`.

    The weight must be smooth and grow no faster than `s`, and the slope be above about -1.
    """
    depth, nodes = (42.0, 40) if is_double(slope) else (21.0, 20)
    # Where the exponent reaches the depth, in the form that does not cancel.
    length = 2 * depth / (slope + jnp.hypot(slope, math.sqrt(2 * depth)))
    length = jnp.where(limit < length, limit, lax.stop_gradient(length))

    def add(total: Array, node: Array) -> tuple[Array, None]:
        s = length * node[0]
        return total + node[1] * weight(s) * jnp.exp(-s * (slope + s / 2)), None

    rule = jnp.asarray(gauss_legendre(nodes), slope.dtype)
    return length * lax.scan(add, jnp.zeros_like(length), rule)[0]
