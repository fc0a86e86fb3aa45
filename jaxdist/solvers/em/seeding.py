"""First guesses of which component each observation belongs to."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxdist.core.arrays import first_largest, the_marked
from jaxdist.samplers.variates import exponential, random_words
from jaxdist.special.linalg import matmul

_LLOYD_STEPS = 8


def _squared_distances(points: Array, centres: Array) -> Array:
    return ((points[:, None] - centres[None]) ** 2).sum(-1)


class Seeds(NamedTuple):
    centres: Array  # (components, features)
    log_areas: Array  # (components,), the logs of the squared widths.


def place_seeds(seed: Array, start: Array, points: Array, weights: Array, count: int) -> Seeds:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007), then a few of Lloyd's steps.

    Squared distances give one stray value the same hold on every start. So every other start takes
    their fourth root, skips Lloyd's steps, and gives each seed the width of its own points.
    """
    trials, is_robust = 2 + int(math.log(count)), start % 2 == 1
    rows = lax.iota(jnp.uint32, len(points))[:, None]

    def costs(centres: Array) -> Array:
        squares = _squared_distances(points, centres)
        return jnp.where(is_robust, jnp.sqrt(jnp.sqrt(squares)), squares)

    def add(nearest: Array, number: Array) -> tuple[Array, Array]:
        odds = weights * jnp.where((number == 0) | ~(weights * nearest > 0).any(), 1, nearest)
        # The first of some exponential clocks to ring. Running totals would move sharded rows.
        attempts = ((start * count + number) * trials + lax.iota(jnp.uint32, trials))[None]
        times = exponential(random_words(seed, rows, attempts, points.dtype)[0])
        candidates = points[(odds[:, None] / times).argmax(0)]
        distances = jnp.minimum(nearest[:, None], costs(candidates))
        # The first is left to chance, so that restarts differ.
        best = first_largest(jnp.where(number == 0, 0, -(weights[:, None] * distances).sum(0)))
        return the_marked(best[None], distances), the_marked(best, candidates)

    def improve(_: int, seeds: Seeds) -> Seeds:
        centres = seeds.centres
        scores = (centres**2).sum(-1)[None] - 2 * matmul(points, centres.T)
        members = jnp.where(first_largest(-scores), weights[:, None], 0)
        squares = jnp.maximum(scores.min(-1) + (points**2).sum(-1), 0)[:, None]
        roots = jnp.sqrt(jnp.sqrt(squares))
        sums = matmul(members.T, jnp.concatenate([jnp.ones_like(roots), roots, points], -1))
        means = sums[:, 1:] / sums[:, :1]
        has_width = is_robust & (means[:, 0] > 0)
        return Seeds(
            jnp.where(~is_robust & (sums[:, :1] > 0), means[:, 1:], centres),
            jnp.where(has_width.all(), 4 * jnp.log(means[:, 0]), 0),
        )

    _, centres = lax.scan(add, jnp.full_like(weights, jnp.inf), lax.iota(jnp.uint32, count))
    return lax.fori_loop(0, _LLOYD_STEPS, improve, Seeds(centres, jnp.zeros_like(centres[:, 0])))


def log_affinities(points: Array, seeds: Seeds) -> Array:
    """Nearly a hard assignment, which would leave a probability stuck at zero.

    The power is high enough that a far cluster adds nothing to a near one's variance.
    """
    nearness = jnp.finfo(points.dtype).eps ** 2
    logs = jnp.log(_squared_distances(points, seeds.centres) + nearness)
    return -(3 + points.shape[1] / 2) * (logs - seeds.log_areas[None])
