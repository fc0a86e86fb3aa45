"""Derivatives of a fit by the implicit function theorem.

At the maximum the score `g(theta, inputs)` is zero, so `d theta = -inverse(H) dg`. Nothing is
differentiated through the loop, and memory does not grow with the steps.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdist.core.arrays import nan_unless, select
from jaxdist.core.distribution import Distribution
from jaxdist.core.fittable import Leaves
from jaxdist.core.observations import GroupedObservations, Observations
from jaxdist.fitting import validity
from jaxdist.fitting.blocks import map_blocks
from jaxdist.fitting.loop import Settings
from jaxdist.fitting.newton import newton_step
from jaxdist.fitting.objective import by_autodiff, gradient_of, mean_log_likelihood
from jaxdist.fitting.solver import Solution, free_names, has_statistics, solve
from jaxdist.fitting.start import with_mean_covariates
from jaxdist.fitting.status import Status
from jaxdist.special import linalg
from jaxdist.special.derivatives import keep_rule


def solve_all(
    family: type[Distribution], settings: Settings, data: Observations, fixed: Leaves, init: Leaves
) -> Solution:
    """Parameters in which the likelihood is not smooth come first, and then count as fixed."""
    free, neutral = free_names(family, data, fixed), family._neutral_parameters(data)
    exact = {
        # Bad data gives a bad estimate. With a harmless one the data gets its own status.
        name: select(family._fields[name].constraint.contains(value), value, neutral[name])
        for name, value in family._nonsmooth_estimates(data, fixed).items()
        if name in free
    }
    solution = _solve_smooth(family, settings, data, fixed | exact, init)
    exact = nan_unless(solution.status <= Status.MAX_STEPS, exact)
    return solution._replace(leaves=solution.leaves | exact)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _solve_smooth(
    family: type[Distribution], settings: Settings, data: Observations, fixed: Leaves, init: Leaves
) -> Solution:
    solve_block = functools.partial(solve, family, settings)
    if has_statistics(family, data) or isinstance(data, GroupedObservations):
        return solve_block(data, fixed, init)
    return map_blocks(solve_block, data, fixed, init)


def _harmless(
    family: type[Distribution], usable: Array, data: Observations, fixed: Leaves
) -> tuple[Observations, Leaves]:
    """Replace what is ignored or unfitted, since a zero cotangent times NaN is still NaN."""
    neutral = family._neutral_parameters(data)
    fixed = select(usable, fixed, {name: neutral[name] for name in fixed})
    kept = data.spread(usable) if data.present is None else data.spread(usable) & data.present
    covariates = {n: select(kept, v, data.spread(neutral[n])) for n, v in data.covariates.items()}
    weights = None if data.weights is None else jnp.where(kept, data.weights, 0)
    data = data.replace(present=kept, weights=weights, covariates=covariates)
    filler = validity.data_support(family, data, fixed).feasible_like(data.values)
    return data.replace(values=select(kept, data.values, filler)), fixed


@_solve_smooth.defjvp
def _solve_smooth_jvp(
    family: type[Distribution], settings: Settings, primals: Any, tangents: Any
) -> tuple[Solution, Solution]:
    solution = keep_rule(functools.partial(_solve_smooth, family, settings))(*primals)
    usable, neutral = solution.status <= Status.MAX_STEPS, family._neutral_parameters(primals[0])
    fitted = {
        n: select(usable, solution.leaves[n], neutral[n]) for n in neutral if n in solution.leaves
    }
    (data, fixed), moves = jax.jvp(
        functools.partial(_harmless, family, usable), primals[:2], tangents[:2]
    )

    def total(data: Observations, fixed: Leaves) -> Array:
        return data.count() * mean_log_likelihood(family, data, fixed | fitted)

    # The score is zero, so the parameters' own movement does not change the likelihood.
    total_move = jax.jvp(total, (data, fixed), moves)[1]
    leaf_moves = _parameter_moves(family, fitted, (data, fixed), moves) if fitted else {}
    constant = np.zeros(usable.shape, jax.dtypes.float0)
    return solution, Solution(leaf_moves, total_move, constant, constant)  # type: ignore[arg-type]


def _parameter_moves(family: type[Distribution], fitted: Leaves, inputs: Any, moves: Any) -> Leaves:
    data, fixed = inputs
    chart = family._chart(with_mean_covariates(data, fixed) | fitted, tuple(fitted))
    theta = chart.locate({})

    def loss(data: Observations, fixed: Leaves, theta: Array) -> Array:
        return -mean_log_likelihood(family, data, fixed | chart.values(theta))

    def score(data: Observations, fixed: Leaves) -> Array:
        return gradient_of(functools.partial(loss, data, fixed), theta)[0]

    _, gradient, hessian = by_autodiff(functools.partial(loss, *inputs))(theta)
    # A coordinate at an edge stays there, and the others move as if it were fixed.
    step = jax.vmap(newton_step)(*jax.lax.stop_gradient((gradient, hessian)))[0]
    is_free = ~chart.runs_off(theta, step) & (linalg.diagonal(hessian) != 0)
    both_free = is_free[:, None] & is_free[:, :, None]
    inverse = jnp.linalg.inv(jnp.where(both_free, hessian, linalg.identity_like(hessian)))
    score_move = jax.jvp(score, inputs, moves)[1]
    theta_move = -linalg.matvec(jnp.where(both_free, inverse, 0), score_move)
    return jax.jvp(chart.values, (theta,), (theta_move,))[1]
