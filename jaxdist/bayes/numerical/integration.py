"""Find each posterior's mode, and integrate around it."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdist.bayes.numerical.approximations import Gaussian, Quadrature
from jaxdist.bayes.numerical.density import LogDensity, log_density, rise
from jaxdist.bayes.numerical.grid import DEFAULT_NODES, fit_grid
from jaxdist.bayes.numerical.space import Space
from jaxdist.core.arrays import first_that_holds, select
from jaxdist.core.statistics import Statistics
from jaxdist.fitting import validity
from jaxdist.fitting.loop import Settings, ascend
from jaxdist.fitting.newton import newton_step
from jaxdist.fitting.objective import Objective, by_autodiff
from jaxdist.fitting.problem import Problem, Reduced, count_of
from jaxdist.fitting.status import Status
from jaxdist.special import linalg
from jaxdist.special.derivatives import with_value
from jaxdist.special.elementary import HALF_LOG_TWO_PI

# In nats below the peak. Rounding makes even a plateau uneven just before a formula overflows.
_FALL_OF_A_PLATEAU, _FALL_THAT_HOLDS_THE_MASS = 1.5, 4.6


class Integral(NamedTuple):
    space: Space
    approximation: Any
    log_evidence: Array
    status: Array


def _reduce(problem: Problem) -> tuple[Any, Reduced]:
    summary = problem.summary()
    return summary, summary if problem.has_statistics else problem.data


def _objective(density: LogDensity, data: Reduced) -> Objective:
    count = jnp.maximum(count_of(data), 1)
    return by_autodiff(lambda theta: -density(theta) / count)


def _covariance_factor(hessian: Array, data: Reduced) -> Array:
    return (
        linalg.cholesky_of_inverse(hessian)
        * lax.rsqrt(jnp.maximum(count_of(data), 1))[:, None, None]
    )


def integrate(settings: Settings, num_nodes: int | None, problem: Problem) -> Integral:
    is_invalid = validity.is_invalid(problem)
    problem = problem.harmless(~is_invalid)
    summary, data = _reduce(problem)
    space = Space.of(problem, summary, data)
    density = log_density(space, problem, data)

    # Where the nodes lie does not change the integral, so it takes no part in a derivative.
    held_space, held, held_data = lax.stop_gradient((space, problem, data))
    steady, chart = log_density(held_space, held, held_data), held_space.chart()
    objective = _objective(steady, held_data)
    mode, _, status, _ = ascend(
        lambda _: objective, held_data, chart, chart.locate(held.init), ~is_invalid, settings, False
    )
    if chart.size not in DEFAULT_NODES:
        approximation, log_evidence = _laplace(density, data, mode)
    else:
        cost = len(mode) if isinstance(data, Statistics) else data.values.size
        height, factor = steady(mode), _covariance_factor(objective(mode).hessian, held_data)
        guess = linalg.identity_like(factor) * lax.rsqrt(1 + count_of(held_data))[:, None, None]
        factor = select(jnp.isfinite(factor).all((1, 2)), factor, guess)
        relative = functools.partial(rise, steady, mode, height)
        is_wanted, num_nodes = status <= Status.MAX_STEPS, num_nodes or DEFAULT_NODES[chart.size]
        grid = fit_grid(relative, mode, factor, is_wanted, num_nodes, cost)
        heights = grid.heights(relative, cost)
        log_masses = grid.with_derivatives(grid.log_masses(heights), density, cost)
        log_evidence = height + jax.nn.logsumexp(log_masses, -1)
        approximation = Quadrature(grid, jax.nn.softmax(log_masses))
        # A corner stops Newton's method short, but the grid finds its own place.
        fall = grid.least_fall(heights)
        status = first_that_holds(
            (status > Status.MAX_STEPS, status),
            ((status == Status.BOUNDARY) | (fall < _FALL_OF_A_PLATEAU), Status.BOUNDARY),
            (fall < _FALL_THAT_HOLDS_THE_MASS, Status.MAX_STEPS),
            otherwise=Status.CONVERGED,
        )
    # In these coordinates a proper density falls to zero at every edge.
    is_improper = (status == Status.BOUNDARY) | ~jnp.isfinite(log_evidence)
    cases = (is_invalid, Status.INVALID_DATA), (is_improper, Status.DEGENERATE)
    status = first_that_holds(*cases, otherwise=status).astype(jnp.int32)
    return Integral(space, approximation, log_evidence, status)


def _laplace(density: LogDensity, data: Reduced, mode: Array) -> tuple[Any, Array]:
    objective = _objective(density, data)
    # The derivative of one more Newton step is that of the mode.
    _, gradient, hessian = objective(mode)
    mode = with_value(jax.vmap(newton_step)(gradient, lax.stop_gradient(hessian))[0], mode)
    factor = _covariance_factor(objective(mode).hessian, data)
    log_volume = linalg.log_diagonal_sum(factor) + mode.shape[-1] * HALF_LOG_TWO_PI
    return Gaussian(mode, factor), density(mode) + log_volume
