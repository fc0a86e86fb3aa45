"""The two halves of an EM step, for one start on one data set."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdist.core.arrays import select
from jaxdist.core.exponential_family import Features
from jaxdist.core.fittable import Leaves
from jaxdist.core.observations import Observations
from jaxdist.core.tiles import Tiling
from jaxdist.models import validity
from jaxdist.models.model import Model
from jaxdist.models.problem import Problem, count_of
from jaxdist.solvers import nonsmooth
from jaxdist.solvers.loop import Settings
from jaxdist.solvers.smooth import maximise
from jaxdist.solvers.solution import has_estimate
from jaxdist.special.linalg import matmul

# A matrix product adds its terms one after another, so its rounding grows with their number.
_ROWS_PER_PRODUCT = 8192


class Rows(NamedTuple):
    """Some of a data set's observations. An observation has one or more independent entries."""

    values: Array  # (rows, entries, *event)
    weights: Array  # (rows,)
    fixed_by_row: Leaves  # (rows, entries, ...)
    points: Array  # (rows, features), standardised, in which the seeds are placed.


class Mixture(NamedTuple):
    log_weights: Array  # (components,)
    leaves: Leaves  # The free ones, (components * entries, ...)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class DataSet:
    """`tiles` leads with an axis over tiles, of which there is one unless statistics merge."""

    tiles: Rows
    fixed: Leaves  # (entries, ...)
    model: Model  # Of one component.
    num_components: int = dataclasses.field(metadata={"static": True})
    num_categories: int | None = dataclasses.field(metadata={"static": True})

    def problem(self, rows: Rows, shares: Array | None = None) -> Problem:
        """Each component's entries, as data sets of their own that `shares` weighs."""

        def repeated(x: Array, axis: int) -> Array:
            return jnp.tile(x, [self.num_components if i == axis else 1 for i in range(x.ndim)])

        values, fixed_by_row = jax.tree.map(
            lambda x: repeated(x, 1), (rows.values, rows.fixed_by_row)
        )
        weights = None if shares is None else jnp.repeat(shares, rows.values.shape[1], 1)
        present = None if weights is None else weights > 0
        data = Observations(values, weights, present, fixed_by_row, self.num_categories)
        return Problem(self.model, data, jax.tree.map(lambda x: repeated(x, 0), self.fixed), {})

    @property
    def outline(self) -> Problem:
        """Enough of the problem for what needs only its shapes and its fixed values."""
        return self.problem(jax.tree.map(lambda x: x[0, :1], self.tiles))

    def log_joint(self, mixture: Mixture, rows: Rows) -> Array:
        problem = self.problem(rows)
        logs = problem.law(mixture.leaves).log_prob(problem.data.values)
        return logs.reshape(len(logs), self.num_components, -1).sum(-1) + mixture.log_weights[None]


def normalise(log_joint: Array, axis: int) -> tuple[Array, Array]:
    """The responsibilities and the log density. A point that no component allows is shared."""
    top = log_joint.max(axis, keepdims=True)
    excess = jnp.where(top == -jnp.inf, 0, log_joint - top)
    # What is dropped is far below rounding, and could underflow in a component's statistics.
    negligible = 2 * jnp.log(jnp.finfo(top.dtype).eps)
    odds = jnp.where(excess > negligible, jnp.exp(excess), 0)
    total = odds.sum(axis, keepdims=True)
    return odds * (1 / total), (top + jnp.log(total)).squeeze(axis)


def expect(data: DataSet, log_joint: Callable[[Rows], Array]) -> tuple[Any, Array]:
    """Each component's statistics, or else the rows' shares in it, and each row's log density."""

    def reduce(rows: Rows) -> tuple[Any, Array]:
        shares, log_density = normalise(log_joint(rows), 1)
        shares *= rows.weights[:, None]
        problem = data.problem(rows, shares)
        return problem.digest() if problem.has_statistics else shares, log_density

    first = jax.tree.map(lambda x: x[0], data.tiles)
    if len(data.tiles.weights) == 1:
        digest, log_density = reduce(first)
        return digest, log_density[None]

    def absorb(total: Any, rows: Rows) -> tuple[Any, Array]:
        statistics, log_density = reduce(rows)
        return total.merge(statistics), log_density

    empty = jax.tree.map(jnp.zeros_like, jax.eval_shape(reduce, first)[0])
    return lax.scan(absorb, empty, data.tiles)


def expect_by_features(data: DataSet, features: Features, mixture: Mixture) -> tuple[Any, Array]:
    """What `expect` gives, and whether it is accurate enough to stand for it."""
    fixed = data.outline.fixed
    coefficients, was_accurate = features.coefficients(mixture.leaves | fixed)

    def reduce(rows: Rows) -> tuple[Array, Array]:
        terms = features.of(rows.values[:, 0])
        shares, log_density = normalise(
            matmul(coefficients, terms) + mixture.log_weights[:, None], 0
        )
        runs = Tiling.of(terms, 1, _ROWS_PER_PRODUCT)
        terms, shares = (runs.split(x, 1, "constant") for x in (terms, shares * rows.weights[None]))
        # In this order XLA transposes the shares, which are usually the fewer.
        return matmul(terms, shares.mT).sum(0), log_density

    sums, log_density = lax.map(reduce, data.tiles)
    statistics, is_accurate = features.statistics(sums.sum(0).T)
    return (statistics, log_density), (was_accurate & is_accurate).all()


def maximise_components(
    data: DataSet, expected: Any, before: Mixture, is_warm: Array
) -> tuple[Mixture, Array]:
    """The next mixture, and which components collapsed. Those are floored, or else stay put."""
    if data.outline.has_statistics:
        problem, digest = data.outline, expected
        is_floored = jnp.zeros(digest.count.shape, bool)
        if not problem.fixed:
            digest, is_floored = digest.floored()
        exact = {}
    else:
        problem = data.problem(jax.tree.map(lambda x: x[0], data.tiles), expected)
        exact = nonsmooth.order_statistics(problem)
        problem = problem.holding(exact)
        digest, is_floored = problem.digest(), jnp.zeros(problem.data.num_sets, bool)
    counts = count_of(digest)
    # NaN leaves the choice of a start to the family.
    init = {name: jnp.where(is_warm, before.leaves[name], jnp.nan) for name in problem.free}
    solution = maximise(Settings(restarts=False), problem.replace(init=init), digest, counts > 0)
    leaves = solution.leaves | exact
    is_sound = validity.has_valid_parameters(data.model, leaves) & (counts > 0)
    is_sound &= has_estimate(solution.status) & ~jnp.isnan(solution.log_likelihood)
    sizes = counts.reshape(data.num_components, -1)[:, 0]
    after = Mixture(jnp.log(sizes / sizes.sum()), select(is_sound, leaves, before.leaves))
    return after, (is_floored | ~is_sound).reshape(data.num_components, -1).any(-1)
