"""First guesses of which component each observation belongs to."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdist.special.linalg import matmul

_LLOYD_STEPS = 8


def _squared_distances(points: Array, centres: Array) -> Array:
    return ((points[:, None] - centres[None]) ** 2).sum(-1)


def _draw(key: Array, odds: Array, count: int) -> Array:
    """By Gumbel's maximum. A search of running totals would move sharded rows."""
    return jax.random.categorical(key, jnp.log(odds), shape=(count,))


def seed_centres(key: Array, points: Array, weights: Array, count: int) -> Array:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007), then a few of Lloyd's steps."""
    trials = 2 + int(math.log(count))

    def add(nearest: Array, key: Array) -> tuple[Array, Array]:
        is_first = nearest.min() == jnp.inf
        odds = weights * jnp.where(is_first | ~(weights * nearest > 0).any(), 1, nearest)
        candidates = points[_draw(key, odds, trials)]
        distances = jnp.minimum(nearest[:, None], _squared_distances(points, candidates))
        # The first is left to chance, so that restarts differ.
        best = jnp.where(is_first, 0, (weights[:, None] * distances).sum(0).argmin())
        return distances[:, best], candidates[best]

    def improve(_: int, centres: Array) -> Array:
        scores = (centres**2).sum(-1)[None] - 2 * matmul(points, centres.T)
        members = jax.nn.one_hot(scores.argmin(-1), count, dtype=points.dtype) * weights[:, None]
        sizes = members.sum(0)[:, None]
        return jnp.where(sizes > 0, matmul(members.T, points) / sizes, centres)

    _, centres = lax.scan(add, jnp.full_like(weights, jnp.inf), jax.random.split(key, count))
    return lax.fori_loop(0, _LLOYD_STEPS, improve, centres)


def log_affinities(points: Array, centres: Array) -> Array:
    """Nearly a hard assignment, which would leave a probability stuck at zero.

    The power is high enough that a far cluster adds nothing to a near one's variance.
    """
    nearness = jnp.finfo(points.dtype).eps ** 2
    return -(3 + points.shape[1] / 2) * jnp.log(_squared_distances(points, centres) + nearness)
