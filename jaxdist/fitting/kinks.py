"""Parameters in which the objective has corners or cliffs, where Newton's method cannot settle.

For the plain likelihood the family knows them as order statistics. Otherwise each is found by
bisection on the sign of its slope, in turn with an ordinary fit of the rest.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdist.core.arrays import first_that_holds, select
from jaxdist.core.fittable import Leaves
from jaxdist.core.observations import Observations
from jaxdist.fitting.loop import Settings
from jaxdist.fitting.objective import gradient_of
from jaxdist.fitting.problem import Problem
from jaxdist.fitting.smooth import Estimate, maximise
from jaxdist.fitting.start import starting_point, valid_or, within_walls
from jaxdist.fitting.status import Status
from jaxdist.special.bisection import first_float
from jaxdist.special.derivatives import with_value

_MAX_ROUNDS = 500


def order_statistics(problem: Problem) -> Leaves:
    """The family's exact estimates, if nothing changes the objective in those parameters."""
    names = [name for name in problem.family._nonsmooth if name in problem.free]
    has_prior = problem.prior.function is not None or problem.prior.laws.keys() & names
    if not names or has_prior or not problem.data.is_complete:
        return {}
    return family_estimates(problem, problem.data)


def family_estimates(problem: Problem, data: Observations) -> Leaves:
    estimates = problem.family._nonsmooth_estimates(data, problem.fixed)
    # Bad data gives a bad estimate. With a harmless one the data gets its own status.
    free = {name: value for name, value in estimates.items() if name in problem.free}
    return valid_or(problem, free, problem.neutral())


def _first_guess(problem: Problem, summary: Any) -> Leaves:
    data = problem.data
    if data.censoring is not None:  # A range that is open needs room beyond its bound.
        room = data.spread(data.maximum(data.values) - data.minimum(data.values)) / 16
        side = sum(jnp.where(jnp.isinf(end), jnp.sign(end), 0) for end in data.censoring)
        moved = data.values + side * room
        data = data.replace(values=jnp.where(problem.support().contains(moved), moved, data.values))
    guess = within_walls(problem, family_estimates(problem, data))
    if guess.keys() >= {*problem.kinked}:
        return guess
    rest = problem.replace(fixed=problem.fixed | guess)
    start = starting_point(rest, summary, summary if problem.has_statistics else problem.data)
    return {name: start[name] for name in problem.kinked}


def _best_value(problem: Problem, reduced: Any, leaves: Leaves, name: str) -> tuple[Array, Array]:
    """The peak in one parameter, and about how much is gained by moving there."""
    current = leaves[name]

    def probe(value: Array) -> tuple[Array, Array]:
        return gradient_of(lambda v: problem.mean_log_posterior(reduced, leaves | {name: v}), value)

    def is_past_the_peak(value: Array) -> Array:
        slope, height = probe(value)
        has_slope = jnp.isfinite(height) & jnp.isfinite(slope) & (slope != 0)
        return jnp.where(has_slope, slope < 0, value >= current)

    end = jnp.full_like(current, jnp.inf)
    above = first_float(is_past_the_peak, -end, end)
    # Comparisons read a subnormal number as zero, so the search may end on any of them.
    neighbours = jnp.stack([jnp.nextafter(above, -end), above])
    below, above = jnp.where(abs(neighbours) <= jnp.finfo(above.dtype).tiny, 0, neighbours)
    slopes, heights = lax.map(probe, jnp.stack([below, above, current]))
    is_possible = jnp.isfinite(heights)
    value = first_that_holds(
        (is_possible[0] & (_anchor(problem, name, below)[0] | ~is_possible[1]), below),
        (is_possible[1], above),
        otherwise=current,
    )
    gain = jnp.where(is_possible[2], abs(slopes[2] * (value - current)), jnp.inf)
    is_rounding = abs(value - current) <= 4 * jnp.finfo(value.dtype).eps * abs(current)
    return value, jnp.where(is_rounding, 0, gain)


def search(settings: Settings, problem: Problem, summary: Any, is_fittable: Array) -> Estimate:
    """Maximise over all the free parameters, of which some are kinked."""
    reduced = summary if problem.has_statistics else problem.data
    guess = _first_guess(problem, summary)
    if any(value.ndim > 1 for value in guess.values()):
        raise ValueError(
            f"{problem.family.__name__} takes no prior on {' or '.join(guess)}, since the "
            "likelihood is not smooth in them."
        )
    limit = _MAX_ROUNDS if settings.max_steps is None else max(settings.max_steps, 1)

    def one_round(state: tuple[Estimate, Array, Array]) -> tuple[Estimate, Array, Array]:
        before, is_moving, rounds = state
        held = problem.replace(fixed=problem.fixed | {n: before.leaves[n] for n in guess})
        smooth = maximise(settings, held, summary, is_moving)
        leaves, gain = held.fixed | smooth.leaves, jnp.zeros_like(smooth.mean_log_likelihood)
        for name in guess:
            leaves[name], own_gain = _best_value(problem, reduced, leaves, name)
            gain += own_gain
        goes_on = (gain > jnp.finfo(gain.dtype).eps ** 1.5) & (smooth.status < Status.MAX_STEPS)
        after = Estimate(
            {name: leaves[name] for name in problem.free},
            smooth.mean_log_likelihood,
            jnp.where(goes_on, Status.MAX_STEPS, smooth.status).astype(jnp.int32),
            before.num_steps + smooth.num_steps + 1,
        )
        return select(is_moving, after, before), is_moving & goes_on, rounds + 1

    zeros, neutral = jnp.zeros(len(is_fittable), jnp.int32), problem.neutral() | guess
    height = zeros.astype(problem.data.values.dtype)
    first = Estimate({name: neutral[name] for name in problem.free}, height, zeros, zeros)
    estimate, *_ = lax.while_loop(
        lambda state: state[1].any() & (state[2] < limit),
        one_round,
        (first, is_fittable, jnp.int32(0)),
    )
    mean = problem.mean_log_likelihood(reduced, problem.fixed | estimate.leaves)
    return estimate._replace(mean_log_likelihood=mean)


def _anchor(problem: Problem, name: str, value: Array) -> tuple[Array, Array]:
    """Whether a kinked parameter sits on an observation or a prior's corner, and that point."""
    is_held, point = jnp.zeros(value.shape, bool), value
    if name in problem.family._nonsmooth:
        data = problem.data
        is_held = data.any(data.is_exact & (data.values == data.spread(value)))
        point = data.order_statistic(value)
    priors = problem.prior.by_leaf(problem.family)
    if name in priors and priors[name][1]._has_corner:
        field, law = priors[name]
        corner = field.to_canonical(law.mode())
        is_held, point = is_held | (corner == value), jnp.where(corner == value, corner, point)
    return is_held, point


def anchors(problem: Problem, fitted: Leaves, heading: Leaves) -> tuple[Leaves, Leaves]:
    """Which entries are held by a kink or a wall, and their values as functions of what holds them.

    `heading` is where each entry would step to if nothing held it.
    """
    held = {name: jnp.zeros(value.shape, bool) for name, value in fitted.items()}
    points = dict(fitted)
    for name in problem.kinked:
        held[name], points[name] = _anchor(problem, name, fitted[name])
    for name, (low, high) in problem.prior.walls(problem.family).items():
        if name in fitted:
            at_low, at_high = (heading[name] <= low), (heading[name] >= high)
            if name in problem.kinked:
                at_low, at_high = fitted[name] == low, fitted[name] == high
            held[name] |= at_low | at_high
            points[name] = first_that_holds((at_low, low), (at_high, high), otherwise=points[name])
    return held, jax.tree.map(with_value, points, fitted)
