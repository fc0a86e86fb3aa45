"""The standard normal law's tails and quantile."""

import math

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import erfc, ndtri

from jaxdist.special.derivatives import univariate
from jaxdist.special.elementary import HALF_LOG_TWO_PI, fold, is_double, log1p, polynomial, unfold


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
