"""Fit a mixture to every data set of a problem."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.core.arrays import nan_unless
from jaxdist.models import validity
from jaxdist.models.mixture import SHARES
from jaxdist.models.problem import Problem
from jaxdist.solvers.em import loop
from jaxdist.solvers.em.seeding import seed_centres
from jaxdist.solvers.em.steps import DataSet, Mixture, Rows
from jaxdist.solvers.em.tiling import tiled
from jaxdist.solvers.loop import Settings
from jaxdist.solvers.solution import Solution, decide


class Sizes(NamedTuple):
    entries: int  # How many of the problem's data sets are the entries of one vector.
    components: int
    starts: int


def _seeds(key: Array, data: DataSet, rows: Rows, sizes: Sizes) -> tuple[Mixture, Array]:
    """Placeholders for the mixtures, and the centres from which the first step makes them."""

    def one(data: DataSet, rows: Rows, key: Array) -> tuple[Mixture, Array]:
        outline = data.outline
        leaves = {name: outline.neutral()[name] for name in outline.free}
        blank = Mixture(jnp.zeros(sizes.components, rows.weights.dtype), leaves)
        return blank, seed_centres(key, rows.points, rows.weights, sizes.components)

    # Every data set gets the same keys, so its result does not depend on its place in a batch.
    keys = jax.random.split(key, sizes.starts)
    return jax.vmap(lambda *own: jax.lax.map(functools.partial(one, *own), keys))(data, rows)


def _in_order(parts: Any, leaf: Array) -> Any:
    """Sort the components by a leaf's first entry, so that the order does not depend on chance."""
    order = leaf.reshape(*leaf.shape[:2], -1)[..., 0].argsort(1)
    return jax.vmap(lambda parts, order: jax.tree.map(lambda x: x[order], parts))(parts, order)


def solve_mixture(
    settings: Settings, sizes: Sizes, given: Problem, origin: Mixture | Array
) -> tuple[Solution, Array, Array]:
    """From a start or a key, the solution, the data's size, and which components collapsed."""
    entries = sizes.entries
    is_invalid = validity.is_invalid(given).reshape(-1, entries).any(1)
    problem = given.harmless(jnp.repeat(~is_invalid, entries))
    data, rows, features = tiled(problem, *sizes)
    count = data.tiles.weights.sum((1, 2))
    is_given = isinstance(origin, Mixture)
    start, centres = (origin, None) if is_given else _seeds(origin, data, rows, sizes)  # type: ignore[arg-type]
    best = loop.run(data, features, start, centres, count > 0, settings)  # type: ignore[arg-type]

    status = decide(
        is_invalid=is_invalid,
        is_empty=count == 0,
        has_no_maximum=best.collapsed.any(-1) | jnp.isnan(best.score),
        is_unfinished=~best.has_converged,
    )
    components = jax.tree.map(
        lambda x: x.reshape(len(x), sizes.components, entries, *x.shape[2:]), best.mixture.leaves
    )
    parts = components | {SHARES: jnp.exp(best.mixture.log_weights)}, best.collapsed
    if not is_given and components:
        parts = _in_order(parts, components.get("loc", next(iter(components.values()))))
    leaves, total = nan_unless(count > 0, (parts[0], count * best.score))
    size = given.data.size().reshape(-1, entries).min(1)
    size = jnp.where(is_invalid, size, count.astype(size.dtype))
    return Solution(leaves, total, status, jnp.maximum(best.num_steps, 0)), size, parts[1]
