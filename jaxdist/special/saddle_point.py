"""The saddle-point form of the gamma density, from which its relatives are built.

The textbook form subtracts terms of size `a log(a)` to leave one of size `log(a)`. Here they
meet in the deviance, which has a series where it is small (Loader 2000).
"""

import jax.numpy as jnp
from jax import Array

from jaxdist.special.derivatives import divide
from jaxdist.special.elementary import (
    in_log1p_series_range,
    is_largest,
    log1p,
    log1p_ratio,
    log1p_remainder_series,
    log_or_minus_inf,
    times_log,
)
from jaxdist.special.stirling import log_gamma_gap, stirling_error_of_inverse


def unit_deviance(excess: Array, log_ratio: Array) -> Array:
    """`t - 1 - log(t)`, from `excess = t - 1` and `log_ratio = log(t)`."""
    near = in_log1p_series_range(excess)
    small = jnp.where(near, excess, 0.0)
    return jnp.where(near, small * small * log1p_remainder_series(small), excess - log_ratio)


def _log_quotient(top: Array, bottom: Array, difference_of_logs: Array) -> Array:
    """Take the logarithm of a moderate quotient, where the difference of two would cancel."""
    moderate = (top > 1e-6 * bottom) & (top < 1e6 * bottom)
    return jnp.where(
        moderate, jnp.log(divide(jnp.where(moderate, top, bottom), bottom)), difference_of_logs
    )


def log_ratio(top: Array, bottom: Array) -> Array:
    """`log(top / bottom)`, right both where the ratio is near 1 and where it would overflow."""
    near = in_log1p_series_range((top - bottom) / bottom)
    small = divide(jnp.where(near, top - bottom, 0.0), bottom)
    series = small - small * small * log1p_remainder_series(small)
    far = _log_quotient(top, bottom, log_or_minus_inf(top) - jnp.log(bottom))
    return jnp.where(near, series, far)


def log_gamma_density(a: Array, y: Array, log_y: Array, excess: Array | None = None) -> Array:
    """`(a - 1) log(y) - y - lgamma(a)`, the log density of a unit-rate gamma law at `y`.

    Args:
        a: The concentration.
        y: The point.
        log_y: Its logarithm, which the caller forms as a sum so that it survives when `y`
            underflows. It is `-inf` at zero.
        excess: `y - a`, if the caller knows it better than that subtraction does.
    """
    excess = y - a if excess is None else excess
    log_a = jnp.log(a)
    near = in_log1p_series_range(excess / a)
    small = divide(jnp.where(near, excess, 0.0), a)
    deviance = small * small * log1p_remainder_series(small)
    # The power a - 1 stays whole, or its gradient at a = 1 would be 1/y - 1/y.
    central = -(a - 1) * deviance - small
    outer = times_log(a - 1, _log_quotient(y, a, log_y - log_a)) - excess
    return jnp.where(near, central, outer) + (log_gamma_gap(a) - log_a)


def log_beta_density(a: Array, b: Array, x: Array, y: Array, log_x: Array, log_y: Array) -> Array:
    """The log density of a beta law at `x`, where `y = 1 - x` is given to full precision."""
    total = a + b
    log_total, excess = jnp.log(total), b * x - a * y
    return (
        log_gamma_density(a, total * x, log_total + log_x, excess)
        + log_gamma_density(b, total * y, log_total + log_y, -excess)
        + (2 * log_total - log_gamma_gap(total))
    )


def dirichlet_excess(concentration: Array, x: Array) -> Array:
    """`sum(concentration) x - concentration` for `x` on the simplex."""
    excess = concentration.sum(-1, keepdims=True) * x - concentration
    # The excesses sum to zero, and the largest entry's own is the one that rounding spoils.
    largest = is_largest(concentration)
    return jnp.where(largest, -jnp.where(largest, 0, excess).sum(-1, keepdims=True), excess)


def log_dirichlet_density(concentration: Array, x: Array) -> Array:
    """The log density of a Dirichlet law, over the last axis."""
    total = concentration.sum(-1, keepdims=True)
    log_total, excess = jnp.log(total), dirichlet_excess(concentration, x)
    terms = log_gamma_density(concentration, total * x, log_total + log_or_minus_inf(x), excess)
    return (terms + log_total).sum(-1) - log_gamma_gap(total[..., 0])


def log_poisson_mass(k: Array, mean: Array, log_mean: Array, excess: Array | None = None) -> Array:
    """`k log(mean) - mean - lgamma(k + 1)`. `excess` is `mean - k`, as for the gamma density."""
    excess = mean - k if excess is None else excess
    return jnp.where(k == 0, -mean, log_gamma_density(k + 1, mean, log_mean, excess - 1))


def log_negative_binomial_mass(k: Array, mean: Array, log_mean: Array, tau: Array) -> Array:
    """The negative binomial log mass with `total_count = 1 / tau`, smooth at the Poisson limit.

    It is a Poisson mass at a mean drawn toward `k`, less the deviance of the gamma mixing law.
    """
    residual = (k - mean) / (1 + mean * tau)
    pull, log_growth = residual * tau, log1p(k * tau)
    log_pull = log_growth - log1p(mean * tau)
    near = in_log1p_series_range(pull)
    small = jnp.where(near, pull, 0.0)
    far = residual - log_pull / jnp.where(near, 1.0, tau)
    mixing = jnp.where(near, residual * small * log1p_remainder_series(small), far)
    drawn = mean / (1 + mean * tau) * (1 + k * tau)
    errors = stirling_error_of_inverse(tau / (1 + k * tau)) - stirling_error_of_inverse(tau)
    poisson = log_poisson_mass(k, drawn, log_mean + log_pull, -residual)
    at_zero = -mean * log1p_ratio(mean * tau)
    return jnp.where(k == 0, at_zero, poisson - mixing + errors - log_growth / 2)
