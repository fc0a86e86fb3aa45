"""The Wishart law with an identity scale, through the Cholesky factor of a draw.

Bartlett's decomposition makes the factor's entries independent: normal below the diagonal, and
half the square of diagonal entry `i` gamma with concentration `(df - i) / 2`. So the density is a
sum of saddle-point gamma densities, and no terms of size `df log(df)` are left to cancel.
"""

import math

import jax.numpy as jnp
from jax import Array

from jaxdist.special import linalg
from jaxdist.special.elementary import log1p
from jaxdist.special.saddle_point import log_gamma_density, log_ratio, unit_deviance
from jaxdist.special.stirling import log_gamma_gap, log_minus_digamma


def half_indices(df: Array, size: int) -> Array:
    return jnp.arange(size, dtype=df.dtype).reshape((1,) * df.ndim + (size,)) / 2


def concentrations(df: Array, size: int) -> Array:
    return df[..., None] / 2 - half_indices(df, size)


def _jacobian_powers(df: Array, size: int) -> Array:
    return (size - 1) / 2 - half_indices(df, size)


def _log_constant(size: int) -> float:
    return size * (size + 1) / 2 * math.log(2) + size * (size - 1) / 4 * math.log(math.pi)


def squares_below_diagonal(factor: Array) -> Array:
    return (jnp.tril(factor, -1) ** 2).sum((-2, -1))


def log_density(df: Array, factor: Array) -> Array:
    size, root = factor.shape[-1], linalg.diagonal(factor)
    log_y = 2 * jnp.log(root) - math.log(2)
    gammas = log_gamma_density(concentrations(df, size), root * root / 2, log_y)
    diagonal = (gammas - _jacobian_powers(df, size) * log_y).sum(-1)
    return diagonal - squares_below_diagonal(factor) / 2 - _log_constant(size)


def mean_log_det(df: Array, size: int) -> Array:
    a = concentrations(df, size)
    return (jnp.log(2 * a) - log_minus_digamma(a)).sum(-1)


def log_det_gap(df: Array, size: int) -> Array:
    """The log determinant of the mean, less the mean log determinant."""
    a = concentrations(df, size)
    return (log1p(half_indices(df, size) / a) + log_minus_digamma(a)).sum(-1)


def entropy(df: Array, size: int) -> Array:
    a = concentrations(df, size)
    log_a, gap = jnp.log(a), log_minus_digamma(a)
    terms = log_a - log_gamma_gap(a) + (a - 1) * gap + _jacobian_powers(df, size) * (log_a - gap)
    return terms.sum(-1) + size * (size - 1) / 4 + _log_constant(size)


def matrix_deviance(factor: Array, reference: Array, log_gain: Array | None = None) -> Array:
    """`trace(T) - log det(T) - d` for `T = inverse(reference reference^T) factor factor^T`.

    The factors are subtracted first, so that nearly equal ones keep their difference.
    `log_gain` multiplies `T` by its exponential, without rounding `factor`.
    """
    top, bottom = jnp.broadcast_arrays(linalg.diagonal(factor), linalg.diagonal(reference))
    log = 2 * log_ratio(top, bottom)
    change = linalg.solve_lower_matrix(reference, jnp.tril(factor - reference))
    squares = squares_below_diagonal(change)
    if log_gain is not None:
        log, squares = log + log_gain[..., None], squares * jnp.exp(log_gain)
    return unit_deviance(jnp.expm1(log), log).sum(-1) + squares
