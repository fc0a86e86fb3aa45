"""Halley's method on a log tail, shared by the gamma and beta quantiles.

In `log(x)` or `logit(x)` these densities are log-concave, and so are both of their tails. Newton's
method on a concave function overshoots at most once, so no bracket is kept.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxdist.special.tail_sums import Tail

MAX_STEPS = 24


class Target(NamedTuple):
    """The logarithms of the lower and upper probabilities of a quantile."""

    log_p: Array
    log_q: Array

    def residual(self, tail: Tail) -> Array:
        """How far the tail is from its target, signed to be positive below the quantile."""
        return jnp.where(tail.is_upper, tail.log_mass - self.log_q, self.log_p - tail.log_mass)

    def normal_score(self) -> Array:
        """The normal quantile, roughly, by Winitzki's approximation of the error function."""
        depth = jnp.maximum(-math.log(4) - self.log_p - self.log_q, 0)
        middle = 2 / (math.pi * 0.147) - depth / 2
        z = jnp.sqrt(2 * jnp.abs(jnp.sqrt(middle * middle + depth / 0.147) - middle))
        return jnp.where(self.log_p < self.log_q, -z, z)


def make_target(p: Array, q: Array, inside: Array) -> Target:
    """Take both logarithms from the smaller probability, or from 1/2 where not `inside`."""
    lower = p <= q
    small = jnp.where(inside, jnp.where(lower, p, q), 0.5)
    log_small = jnp.log(small)
    log_large = jnp.where(small < 0.25, jnp.log1p(-small), jnp.log(1 - small))  # Equal at 1/2.
    return Target(jnp.where(lower, log_small, log_large), jnp.where(lower, log_large, log_small))


def halley_step(
    target: Target, tail: Tail, score: Array, resolution: Array | float
) -> tuple[Array, Array]:
    """Return the step towards the quantile, and whether it is the last one needed.

    Args:
        target: The probabilities to reach.
        tail: The tail at the current point.
        score: The slope of the log density there, in the same coordinate as the hazard.
        resolution: The coordinate's rounding error there, in units of machine epsilon.
    """
    eps = float(jnp.finfo(score.dtype).eps)
    residual = target.residual(tail)
    newton = residual / tail.hazard
    bend = score + jnp.where(tail.is_upper, tail.hazard, -tail.hazard)
    step = newton / jnp.clip(1 + newton * bend / 2, 0.5, 2.0)
    # The error left is the cube of the step, measured against the tail's own length scale.
    converged = jnp.abs(newton) * (1 + jnp.abs(bend) + tail.hazard) < eps ** (1 / 3)
    unresolved = jnp.abs(newton) <= 4 * eps * resolution
    at_noise = jnp.abs(residual) <= 4 * eps * jnp.abs(tail.log_mass)
    return step, converged | unresolved | at_noise


def iterate(advance: Callable[[Array], tuple[Array, Array]], start: Array, done: Array) -> Array:
    """Advance each element until it is done, so that its neighbours never change its result."""

    def unfinished(state: tuple[Array, Array, Array]) -> Array:
        _, done, count = state
        return (count < MAX_STEPS) & ~jnp.all(done)

    def update(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        point, done, count = state
        moved, last = advance(point)
        return jnp.where(done, point, moved), done | last | ~jnp.isfinite(moved), count + 1

    return lax.while_loop(unfinished, update, (start, done, jnp.int32(0)))[0]
