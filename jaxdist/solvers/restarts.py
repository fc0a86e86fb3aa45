"""Further ascents, for the data sets whose first did not end at a clear maximum.

Each holds one coordinate at a trial value while the others climb, and then lets it go. After an
edge or a divergence that is a second start. Where the data barely determines the coordinate, the
two trials lie on either side, and give its profile likelihood there: that falls on both sides of a
maximum, on one side of an edge, and on neither along a flat direction.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxdist.core.arrays import first_largest, first_that_holds, select, the_marked
from jaxdist.core.charts import Chart
from jaxdist.core.coordinates import REACH
from jaxdist.solvers.convergence import noise_of, tolerance, wideness
from jaxdist.solvers.quadratic import Quadratic
from jaxdist.solvers.solution import decide
from jaxdist.solvers.status import Status


class Outcome(NamedTuple):
    """The best point of an ascent."""

    theta: Array
    loss: Array
    status: Array
    num_steps: Array
    is_loose: Array


class Search(NamedTuple):
    """`number` counts a data set's ascents from 0, and the odd ones hold the `suspect`."""

    number: Array
    kept: Outcome
    suspect: Array
    later_trial: Array
    variance: Array  # The suspect's, in the first ascent.
    noise: Array  # A difference in the loss that means nothing.
    num_falls: Array
    has_cliff: Array  # Whether the profile fell far more than the curvature foretold.

    @classmethod
    def start(cls, first: Outcome) -> "Search":
        zeros, counts = jnp.zeros_like(first.loss), jnp.zeros_like(first.num_steps)
        return cls(counts, first, first.is_loose, zeros, zeros, zeros, counts, counts > 0)

    @property
    def is_held(self) -> Array:
        return self.suspect & (self.number % 2 == 1)[:, None]

    def is_start_found(self, at: Quadratic) -> Array:
        """An ascent that only makes a second start need not go all the way."""
        return (self.number % 2 == 1) & _is_settled(self.kept.status) & (at.decrement < 0.03)


def _is_settled(status: Array) -> Array:
    """Whether the kind of point needs no profile."""
    return (status == Status.BOUNDARY) | (status == Status.DEGENERATE)


def _plan(first: Outcome, at: Quadratic, chart: Chart, count: Array) -> tuple[Search, Array]:
    """The search after a first ascent, and its first trial."""
    theta, has_diverged = first.theta, first.status == Status.DEGENERATE
    back = -jnp.sign(theta) * REACH
    is_shape, shapes = chart.second_starts(back, jnp.clip(theta / 2, -REACH, REACH))
    # A shape decides most about which maximum is near.
    distance = jnp.where(is_shape, jnp.inf, abs(theta))
    distance = jnp.where(has_diverged[:, None] | first.is_loose, distance, -1)
    width = jnp.where(first.is_loose, jnp.nan_to_num(wideness(at, theta, count)), -1)
    suspect = first_largest(select(_is_settled(first.status), distance, width))
    sides = chart.either_side(theta)
    trials = [
        the_marked(suspect, x) for x in select(_is_settled(first.status), list(shapes), sides)
    ]
    rounding = 8 * jnp.finfo(theta.dtype).eps * abs(first.loss)
    noise = 4 * tolerance(count) + rounding + jnp.sqrt(noise_of(at, theta, chart))
    search = Search.start(first)._replace(
        suspect=suspect,
        later_trial=trials[1],
        variance=the_marked(suspect, at.variances),
        noise=noise,
    )
    return search, trials[0]


def _after_profile(search: Search, held: Outcome, chart: Chart) -> Search:
    fall, distance = (
        held.loss - search.kept.loss,
        the_marked(search.suspect, held.theta - search.kept.theta),
    )
    falls = ~(fall <= search.noise)
    is_cliff = falls & ~(fall <= 5 * distance**2 / search.variance)
    is_cliff &= chart.has_units | (search.number == 1)
    return search._replace(
        num_falls=search.num_falls + falls.astype(jnp.int32), has_cliff=search.has_cliff | is_cliff
    )


def _concluded(search: Search, at: Quadratic, chart: Chart) -> Outcome:
    """What the profile says of a point that was in doubt."""
    kept = search.kept
    is_at_edge = (search.num_falls == 1) & search.has_cliff
    # In a function's own units, a wide error alone may be no more than a large unit.
    is_flat = (search.num_falls == 0) & (
        chart.has_units | (at.is_collinear | (at.curvatures == 0)).any(-1)
    )
    is_open = ~_is_settled(kept.status) & (chart.has_units | (kept.status == Status.CONVERGED))
    is_stuck = (kept.status == Status.SINGULAR) & ~is_at_edge
    status = decide(is_singular=is_stuck, is_at_edge=is_at_edge)
    is_loose = select(is_at_edge | is_flat | is_stuck, kept.is_loose, False)
    return select(is_open, kept._replace(status=status, is_loose=is_loose), kept)


def next_ascent(
    search: Search, ended: Outcome, at: Quadratic, chart: Chart, count: Array
) -> tuple[Search, Array, Array]:
    """The search after one more ascent, whether it calls for another, and where that starts."""
    number, kept = search.number, search.kept
    is_first, was_held = number == 0, number % 2 == 1
    has_maximum = ended.status == Status.CONVERGED
    is_clear = has_maximum & ~ended.is_loose.any(-1)
    is_higher = (ended.loss < kept.loss - search.noise) & (ended.status <= Status.BOUNDARY)
    wins = jnp.where(kept.status == Status.DEGENERATE, is_clear, is_higher)
    planned, trial = _plan(ended, at, chart, count)
    released = search._replace(kept=select(wins, ended, kept))
    search = select(
        is_first, planned, select(was_held, _after_profile(search, ended, chart), released)
    )

    is_in_doubt = ended.is_loose.any(-1) & (has_maximum | (ended.status == Status.SINGULAR))
    is_in_doubt &= chart.has_units | has_maximum
    goes_on = first_that_holds(
        (is_first, (_is_settled(ended.status) | is_in_doubt) & jnp.isfinite(ended.loss)),
        (was_held, True),
        otherwise=(number == 2) & ~(wins & is_clear) & (kept.status != Status.BOUNDARY),
    )
    kept = search.kept
    is_over = (number == 4) & ~(wins & is_clear)
    search = search._replace(
        number=number + 1, kept=select(is_over, _concluded(search, at, chart), kept)
    )
    # The far side of a profile is reached from the ascent's end, and all else from the start.
    others = select(is_first | _is_settled(kept.status), 0, kept.theta)
    trial = jnp.where(is_first, trial, search.later_trial)
    start = select(was_held, ended.theta, jnp.where(search.suspect, trial[:, None], others))
    return search, goes_on, start
