"""The EM loop, over a batch of data sets that each have a batch of starts."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdist.core.arrays import first_largest, select, the_marked
from jaxdist.solvers.em import steps
from jaxdist.solvers.em.seeding import Seeds, log_affinities
from jaxdist.solvers.em.steps import DataSet, Mixture, Rows
from jaxdist.solvers.newton import rounding_of
from jaxdist.special.elementary import is_double

# After this many steps, a start that trails one that has converged is given up.
_GRACE = 100
# This many steps without progress mean that only rounding still moves the parameters.
_PATIENCE = 10
_ROUNDINGS = 16


class Runs(NamedTuple):
    """Every array leads with `(data sets, starts)`."""

    mixture: Mixture
    collapsed: Array
    log_density: Array  # Of each row, under the mixture that was last scored.
    score: Array  # Its weighted mean.
    change: Array  # The root mean square of its last change.
    record: tuple[Array, Array]  # The score and the change at the last step that made progress.
    stalls: Array
    has_converged: Array
    num_steps: Array


def _each(function: Callable[..., Any], shared: int = 1) -> Callable[..., Any]:
    """Map over data sets and starts. The first `shared` arguments serve all of the starts."""

    def mapped(*arguments: Any) -> Any:
        axes = [None] * shared + [0] * (len(arguments) - shared)
        return jax.vmap(jax.vmap(function, axes))(*arguments)

    return mapped


def _expect(
    data: DataSet,
    features: Any,
    runs: Runs,
    seeds: Seeds | None,
    is_seeding: Array,
    wanted: Array,
) -> Any:
    def exactly(data: DataSet, mixture: Mixture, seeds: Seeds | None) -> Any:
        def log_joint(rows: Rows) -> Array:
            of_model = functools.partial(data.log_joint, mixture, rows)
            if seeds is None:
                return of_model()
            return lax.cond(is_seeding, lambda: log_affinities(rows.points, seeds), of_model)

        return steps.expect(data, log_joint)

    exact = functools.partial(_each(exactly), data, runs.mixture, seeds)
    if features is None:
        return exact()
    quick, is_accurate = _each(steps.expect_by_features, 2)(data, features, runs.mixture)
    is_accurate &= ~is_seeding
    return lax.cond(
        (is_accurate | ~wanted).all(), lambda: quick, lambda: select(is_accurate, quick, exact())
    )


def _judge(runs: Runs, log_density: Array, weights: Array, tol: float | None) -> Runs:
    """Test for convergence by the change in each row's log density.

    That is proportional to the step, while the gain in likelihood is its square and is lost to
    rounding early. EM converges linearly, so the steps to come form a geometric series (Aitken).
    """
    count = weights.sum((1, 2))[:, None]
    weights = weights[:, None] / count[..., None, None]

    def mean(terms: Array) -> Array:
        return jnp.where(weights > 0, weights * terms, 0).sum((2, 3))

    score, change = mean(log_density), jnp.sqrt(mean((log_density - runs.log_density) ** 2))
    # A hundredth of a standard error, or far less in float64, with room for the estimate's error.
    default = jnp.minimum(3e-3 * lax.rsqrt(count), 1e-4) * (1e-4 if is_double(score) else 1)
    limit = default if tol is None else tol
    is_near = (change <= limit * (1 - change / runs.change)) & (runs.change < jnp.inf)
    best_score, least_change = runs.record
    progresses = ~(score <= best_score + rounding_of(best_score)) | (change < least_change)
    # On the way out of a saddle the change grows, while the gain is still below rounding.
    is_rounding = change <= _ROUNDINGS * jnp.finfo(score.dtype).eps * (1 + abs(score))
    stalls = jnp.where(progresses, 0, runs.stalls + 1)
    patience = jnp.where(is_rounding, _PATIENCE, 10 * _PATIENCE)
    has_converged = (is_near | (change == 0) | (stalls >= patience)) & jnp.isfinite(score)
    return runs._replace(
        log_density=log_density,
        score=score,
        change=change,
        record=select(progresses, (score, change), runs.record),
        stalls=stalls,
        has_converged=has_converged & (tol != 0),
    )


def _is_eligible(runs: Runs) -> Array:
    """A collapsed component has an unbounded likelihood, so such a run wins only by default."""
    is_sound = ~runs.collapsed.any(-1)
    return is_sound | ~is_sound.any(1, keepdims=True)


def _is_wanted(runs: Runs, is_fittable: Array) -> Array:
    is_eligible = _is_eligible(runs)
    leader = jnp.where(is_eligible & runs.has_converged, runs.score, -jnp.inf).max(1, keepdims=True)
    trails = (runs.num_steps >= _GRACE) & (runs.score < leader)
    return is_fittable[:, None] & is_eligible & ~runs.has_converged & ~trails


def run(
    data: DataSet,
    features: Any,
    start: Mixture,
    seeds: Seeds | None,
    is_fittable: Array,
    limit: int,
    tol: float | None,
) -> Runs:
    """Iterate from `start`, or from `seeds` if there are any. Return each data set's best run."""
    shape, weights = start.log_weights.shape[:2], data.tiles.weights
    zeros, far = jnp.zeros(shape, jnp.int32), jnp.full(shape, jnp.inf, weights.dtype)
    unscored = jnp.full(shape + weights.shape[1:], jnp.inf, weights.dtype)
    collapsed = jnp.zeros(start.log_weights.shape, bool)
    # Turning the seeds into a mixture is not counted as a step.
    num_steps = zeros - int(seeds is not None)
    first = Runs(start, collapsed, unscored, -far, far, (-far, far), zeros, zeros > 0, num_steps)

    def step(state: tuple[Runs, Array, Array, Array]) -> tuple[Runs, Array, Array, Array]:
        runs, wanted, is_spent, is_seeding = state
        expected, log_density = _expect(data, features, runs, seeds, is_seeding, wanted)
        runs = select(wanted & ~is_seeding, _judge(runs, log_density, weights, tol), runs)
        update = functools.partial(steps.maximise_components, is_warm=~is_seeding)
        mixture, collapsed = _each(update)(data, expected, runs.mixture)
        is_spent |= wanted & (runs.num_steps >= limit)
        moved = mixture, collapsed, runs.num_steps + 1
        mixture, collapsed, num_steps = select(
            wanted & ~is_spent & ~runs.has_converged,
            moved,
            (runs.mixture, runs.collapsed, runs.num_steps),
        )
        runs = runs._replace(mixture=mixture, collapsed=collapsed, num_steps=num_steps)
        return runs, _is_wanted(runs, is_fittable) & ~is_spent, is_spent, jnp.array(False)

    state = first, jnp.broadcast_to(is_fittable[:, None], shape), zeros > 0
    runs, *_ = lax.while_loop(lambda s: s[1].any(), step, (*state, jnp.array(seeds is not None)))
    scores = runs.score + jnp.where(runs.has_converged, rounding_of(runs.score), 0)
    scores = jnp.fmax(scores, jnp.finfo(scores.dtype).min)
    return the_marked(first_largest(jnp.where(_is_eligible(runs), scores, -jnp.inf)), runs)
