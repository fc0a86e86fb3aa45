"""Refit samples drawn from a fit, to see how far from their fits its own samples lie."""

import functools
import math

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.core.arrays import select
from jaxdist.core.distribution import Distribution
from jaxdist.core.fittable import Leaves
from jaxdist.core.observations import Observations
from jaxdist.core.tiles import whole_vectors
from jaxdist.distributions.composed.truncated import Truncated
from jaxdist.inference.distances import distance
from jaxdist.models.blocks import map_blocks
from jaxdist.models.problem import Problem
from jaxdist.samplers.variates import split_key
from jaxdist.solvers.implicit import solve_block
from jaxdist.solvers.loop import Settings
from jaxdist.solvers.solution import Solution
from jaxdist.solvers.status import Status

# Past this many simulated values, the samples are refitted in several batches.
_MAX_BATCH_VALUES = 2**25
# One more batch goes to the data's own fit, which this many make a small share of the work.
_MIN_BATCHES = 16


def _seen_law(problem: Problem, fitted: Leaves) -> Distribution:
    """The law of what can be observed, with a batch shape of `(rows or 1, data sets)`."""
    law = problem.law(fitted)
    law = type(law)(**law.params)
    return law if problem.data.truncation is None else Truncated(law, *problem.data.truncation)


def _fit_and_measure(statistic: str, problem: Problem) -> tuple[Solution, Array]:
    solution = solve_block(Settings(), problem)
    return solution, distance(statistic, _seen_law(problem, solution.leaves), problem.data)


def _side_by_side(problem: Problem, samples: Array) -> Problem:
    """One problem for all the samples, which have shape `(copies, rows, data sets)`."""
    copies, num_rows, num_sets = samples.shape

    def repeat(x: Array, axis: int) -> Array:
        times = 1 if axis and x.shape[axis] != num_sets else copies
        return jnp.tile(x, [times if i == axis else 1 for i in range(x.ndim)])

    data: Observations = jax.tree.map(lambda x: repeat(x, 1), problem.data)
    values = samples.swapaxes(0, 1).reshape(num_rows, -1).astype(data.values.dtype)
    fixed = jax.tree.map(lambda x: repeat(x, 0), problem.fixed)
    return problem.replace(data=data.replace(values=values, num_outer=1), fixed=fixed)


def bootstrap_test(
    problem: Problem, statistic: str, count: int, key: Array
) -> tuple[Solution, Array, Array, Array]:
    """The fit, its distance from the data, the p-value, and how many samples could be refitted."""
    shape, neutral = problem.data.values.shape, problem.neutral()
    num_batches = min(count, max(_MIN_BATCHES, count * math.prod(shape) // _MAX_BATCH_VALUES + 1))
    copies = whole_vectors(-(-count // num_batches))
    num_batches = -(-count // copies)

    def refit(fitted: Leaves, turn: tuple[Array, Array]) -> tuple[Leaves, tuple]:
        """The first turn fits copies of the data itself, so that only one fit is compiled."""
        is_first, key = turn
        law = _seen_law(problem, fitted)
        law = jax.tree.map(lambda x: x[0], law) if law.batch_shape[0] == 1 else law
        samples = law.sample(key, (copies, *shape[: 2 - len(law.batch_shape)]))
        batch = _side_by_side(problem, jnp.where(is_first, problem.data.values[None], samples))
        solution, distances = map_blocks(functools.partial(_fit_and_measure, statistic), batch)
        own = jax.tree.map(lambda x: x[: shape[1]], (solution, distances))
        distances = jnp.where(solution.status <= Status.BOUNDARY, distances, jnp.nan)
        return select(is_first, own[0].leaves, fitted), (own, distances)

    turns = jnp.arange(num_batches + 1) == 0, split_key(key, num_batches + 1)
    own, simulated = jax.lax.scan(refit, {name: neutral[name] for name in problem.free}, turns)[1]
    solution, observed = jax.tree.map(lambda x: x[0], own)
    simulated = simulated[1:].reshape(-1, shape[1])[:count]
    # Counts give ties, which rounding must not break.
    as_far = simulated >= observed[None] * (1 - 1e-4)
    num_refits = (~jnp.isnan(simulated)).sum(0)
    p_value = ((1 + as_far.sum(0)) / (1 + num_refits)).astype(observed.dtype)
    is_tested = (solution.status <= Status.BOUNDARY) & (num_refits > 0)
    return solution, observed, jnp.where(is_tested, p_value, jnp.nan), num_refits
