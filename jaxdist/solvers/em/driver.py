"""Fit a mixture to every data set of a problem."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.core.arrays import nan_unless, select, the_marked
from jaxdist.models import validity
from jaxdist.models.mixture import SHARES
from jaxdist.models.problem import Problem
from jaxdist.solvers.em import loop, newton
from jaxdist.solvers.em.seeding import Seeds, place_seeds
from jaxdist.solvers.em.steps import DataSet, Mixture, Rows
from jaxdist.solvers.em.tiling import tiled
from jaxdist.solvers.loop import Settings
from jaxdist.solvers.solution import Solution, decide
from jaxdist.solvers.status import Status

# EM that arrives within this many steps has little missing information, so its steps measure the
# distance that is left. A slower run can seem to have arrived while it is still climbing.
_FEW_STEPS = 20
_STEPS_BEFORE_NEWTON, _STEPS_ALONE = 300, 5_000
_FEW_COMPONENTS = 4
_FEW_POINTS = 2**12


class Sizes(NamedTuple):
    entries: int  # How many of the problem's data sets are the entries of one vector.
    components: int
    starts: int


class Attempt(NamedTuple):
    """A mixture for each data set, and how it ended."""

    mixture: Mixture
    score: Array  # The mean log-likelihood.
    status: Array
    num_steps: Array
    collapsed: Array


def _seeds(key: Array, data: DataSet, rows: Rows, sizes: Sizes) -> tuple[Mixture, Seeds]:
    """Placeholders for the mixtures, and the seeds from which the first step makes them."""
    # Every data set gets the same words, so its result does not depend on its place in a batch.
    seed, starts = (
        jax.random.key_data(key),
        jnp.arange(sizes.starts, dtype=jnp.uint32),
    )

    def one(data: DataSet, rows: Rows, start: Array) -> tuple[Mixture, Seeds]:
        outline = data.outline
        leaves = {name: outline.neutral()[name] for name in outline.free}
        blank = Mixture(jnp.zeros(sizes.components, rows.weights.dtype), leaves)
        return blank, place_seeds(seed, start, rows.points, rows.weights, sizes.components)

    def of_all_starts(data: DataSet, own: Rows) -> tuple[Mixture, Seeds]:
        if rows.points.size > _FEW_POINTS:  # One at a time, which bounds the memory.
            return jax.lax.map(functools.partial(one, data, own), starts)
        return jax.vmap(functools.partial(one, data, own))(starts)

    return jax.vmap(of_all_starts)(data, rows)


def _in_order(parts: Any, leaf: Array) -> Any:
    """Sort the components by a leaf's first entry, so that the order does not depend on chance."""
    keys = leaf.reshape(*leaf.shape[:2], -1)[..., 0]
    if keys.shape[1] > _FEW_COMPONENTS:
        return jax.vmap(lambda own, i: jax.tree.map(lambda x: x[i], own))(parts, keys.argsort(1))
    # Counting and marking compile far quicker than a sort and its gathers.
    keys, places = jnp.nan_to_num(keys, nan=jnp.inf), jnp.arange(keys.shape[1])[None]
    own, other = keys[:, None], keys[..., None]
    ranks = ((other < own) | ((other == own) & (places[..., None] < places[None]))).sum(1)
    parts = jax.tree.map(lambda x: x[:, None], parts)
    return the_marked(ranks[:, None] == places[..., None], parts)


def _read(sizes: Sizes, given: Problem) -> tuple[DataSet, Rows, Any, Array]:
    is_invalid = validity.is_invalid(given).reshape(-1, sizes.entries).any(1)
    return *tiled(given.harmless(jnp.repeat(~is_invalid, sizes.entries)), *sizes), is_invalid


def approach(
    settings: Settings, sizes: Sizes, given: Problem, origin: Mixture | Array
) -> tuple[Attempt, Array]:
    """Run EM from a start or a key. Also says which data sets may still be far from a maximum."""
    data, rows, features, is_invalid = _read(sizes, given)
    count = data.tiles.weights.sum((1, 2))
    start, seeds = (
        (origin, None) if isinstance(origin, Mixture) else _seeds(origin, data, rows, sizes)
    )
    can_finish = settings.tol != 0 and newton.can_finish(data)
    limit = settings.max_steps
    if limit is None:
        limit = _STEPS_BEFORE_NEWTON if can_finish else _STEPS_ALONE
    best = loop.run(data, features, start, seeds, count > 0, limit, settings.tol)
    status = decide(
        is_invalid=is_invalid,
        is_empty=count == 0,
        has_no_maximum=best.collapsed.any(-1) | jnp.isnan(best.score),
        is_unfinished=~best.has_converged,
    )
    steps = jnp.maximum(best.num_steps, 0)
    may_go_on = status <= (Status.MAX_STEPS if settings.max_steps is None else Status.CONVERGED)
    is_slow = may_go_on & (steps > _FEW_STEPS) & can_finish
    return Attempt(best.mixture, best.score, status, steps, best.collapsed), is_slow


def finish(
    settings: Settings, sizes: Sizes, given: Problem, attempt: Attempt, is_slow: Array
) -> Attempt:
    data = _read(sizes, given)[0]
    if not newton.can_finish(data):
        return attempt
    mixture, best, runaway = newton.finish(data, attempt.mixture, is_slow, settings.tol)
    has_collapsed = best.status == Status.DEGENERATE
    mixture, score = select(has_collapsed, attempt[:2], (mixture, -best.loss))
    steps = attempt.num_steps + best.num_steps
    reached = Attempt(mixture, score, best.status, steps, runaway & has_collapsed[:, None])
    # A component on an edge of its own range has no coordinates, and EM's word stands.
    return select(is_slow & jnp.isfinite(best.loss), reached, attempt)


def conclude(
    sizes: Sizes, given: Problem, attempt: Attempt, is_ordered: bool
) -> tuple[Solution, Array, Array]:
    """The solution, the data's size, and which components collapsed."""
    mixture, score, status, num_steps, collapsed = attempt
    data, *_, is_invalid = _read(sizes, given)
    count = data.tiles.weights.sum((1, 2))
    components = jax.tree.map(
        lambda x: x.reshape(len(x), sizes.components, sizes.entries, *x.shape[2:]), mixture.leaves
    )
    parts = components | {SHARES: jnp.exp(mixture.log_weights)}, collapsed
    if is_ordered and components:
        parts = _in_order(parts, components.get("loc", next(iter(components.values()))))
    leaves, total = nan_unless(count > 0, (parts[0], count * score))
    size = given.data.size().reshape(-1, sizes.entries).min(1)
    size = jnp.where(is_invalid, size, count.astype(size.dtype))
    return Solution(leaves, total, status, num_steps), size, parts[1]
