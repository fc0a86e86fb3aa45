"""Turn a solution, with its one axis over data sets, into the result that the user sees."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.core.arrays import nan_unless, with_trailing
from jaxdist.core.distribution import Distribution
from jaxdist.core.fittable import Leaves
from jaxdist.core.parameters import spellings
from jaxdist.distributions.composed.independent import Independent
from jaxdist.fitting.arrangement import to_batch, to_observations
from jaxdist.fitting.function_model import FunctionProblem
from jaxdist.fitting.layout import Layout
from jaxdist.fitting.problem import Problem
from jaxdist.fitting.result import FitResult
from jaxdist.fitting.solver import Solution
from jaxdist.fitting.status import Status
from jaxdist.special import linalg


class _View(NamedTuple):
    params: Any
    subject: Any  # What `FitResult.interval` hands to its function.


def first_names(family: type[Distribution], leaves: Any) -> list[str]:
    return [group[0] for name, group in spellings(family._fields).items() if name in leaves]


def with_entries(law: Distribution, layout: Layout) -> Distribution:
    if not layout.entry_ndims:
        return law
    return Independent._from_leaves(base=law, ndims=layout.entry_ndims)


def _view(layout: Layout, problem: Problem, fitted: Leaves) -> _View:
    if isinstance(problem, FunctionProblem):
        params = to_batch(jax.vmap(problem.model)(fitted["point"])[0], layout)
        return _View(params, params)
    unknown = {name: problem.neutral()[name] * jnp.nan for name in problem.data.covariates}
    law = layout.family._from_leaves(**to_batch(fitted | problem.fixed | unknown, layout))
    params = {name: getattr(law, name) for name in first_names(layout.family, fitted)}
    return _View(params, with_entries(law, layout))


def _per_observation(layout: Layout, problem: Problem, fitted: Leaves) -> Distribution:
    law = problem.law(problem.data, fitted | problem.fixed)
    return with_entries(to_observations(law, layout), layout)


def _model_law(layout: Layout, problem: FunctionProblem, fitted: Leaves) -> Distribution:
    laws = jax.vmap(problem.model)(fitted["point"])[1]
    if len(laws.batch_shape) == 1 or not layout.batch_shape:
        return to_batch(laws, layout)
    return _per_observation(layout, problem, fitted)


def _join_entries(layout: Layout, solution: Solution, size: Array) -> tuple[Leaves, list[Array]]:
    """One answer for each vector of entries. An entry without a fit spoils the others."""
    leaves, *figures = solution
    if not layout.entry_ndims:
        return leaves, to_batch([*figures, size], layout)
    axes = tuple(range(-layout.entry_ndims, 0))
    total, status, num_steps, size = to_batch([*figures, size], layout)
    worst = jnp.broadcast_to(status.max(axes, keepdims=True), status.shape)
    leaves = nan_unless(worst.ravel() <= Status.MAX_STEPS, leaves)
    return leaves, [total.sum(axes), status.max(axes), num_steps.max(axes), size.max(axes)]


def _separate_entries(layout: Layout, directions: Leaves) -> Leaves:
    """Give each entry directions of its own, since their errors are independent."""
    count = math.prod(layout.entry_shape)

    def separate(x: Array) -> Array:
        entry = with_trailing(jnp.arange(len(x)) % count, x.ndim + 1)
        is_own = entry == jnp.arange(count).reshape((1,) * x.ndim + (count,))
        return jnp.where(is_own, x[..., None], 0).reshape(*x.shape[:-1], x.shape[-1] * count)

    return jax.tree.map(separate, directions)


def _errors(view: Callable[[Leaves], _View], fitted: Leaves, directions: Leaves, rank: int) -> dict:
    if not fitted:
        raise ValueError("stderr=True needs a parameter to fit, but all of them are fixed.")
    moves = jax.vmap(lambda move: jax.jvp(view, (fitted,), (move,))[1], -1, -1)(directions)
    flat = [
        x.reshape(*x.shape[:rank], math.prod(x.shape[rank:-1]), x.shape[-1])
        for x in jax.tree.leaves(moves.params)
    ]
    return {
        "stderr": jax.tree.map(linalg.norm, moves.params),
        "covariance": linalg.gram(jnp.concatenate(flat, -2)),
        "_directions": jax.tree.leaves(moves.subject),
    }


def assemble(
    layout: Layout, problem: Problem, solution: Solution, size: Array, directions: Leaves | None
) -> FitResult:
    fitted, (total, status, num_steps, size) = _join_entries(layout, solution, size)
    params, subject = _view(layout, problem, fitted)
    distribution, extra = subject, {}
    if isinstance(problem, FunctionProblem):
        distribution = _model_law(layout, problem, fitted)
    elif problem.data.covariates:
        distribution, extra["_template"] = _per_observation(layout, problem, fitted), subject
    if directions is not None:
        directions = _separate_entries(layout, directions) if layout.entry_ndims else directions
        extra |= _errors(lambda x: _view(layout, problem, x), fitted, directions, status.ndim)
    per_entry = problem.chart(problem.neutral()).size if fitted else 0
    return FitResult(
        distribution,
        params,
        total,
        size,
        num_steps,
        status,
        _varying=tuple(problem.data.covariates),
        _num_parameters=per_entry * math.prod(layout.entry_shape),
        _batch_rank=status.ndim,
        _is_function=isinstance(problem, FunctionProblem),
        **extra,
    )
