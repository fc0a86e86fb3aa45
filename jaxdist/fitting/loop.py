"""The one optimizer loop. Each data set has its own state, and stops on its own."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jaxdist.core.arrays import first_that_holds, select
from jaxdist.core.coordinates import Chart
from jaxdist.core.observations import GroupedObservations
from jaxdist.core.sharding import num_devices
from jaxdist.fitting.convergence import check_convergence
from jaxdist.fitting.newton import newton, rounding_of
from jaxdist.fitting.objective import Evaluation, Objective
from jaxdist.fitting.problem import Reduced, count_of
from jaxdist.fitting.status import Status

_SETS = "jaxdist_data_sets"
_FIRST_RADIUS = 1.0
_NARROWING = 16
_MIN_ROWS_TO_NARROW = 2**15
# Past this many coordinates, a Hessian would cost far more than a first-order optimizer's step.
_MAX_HESSIAN_SIZE = 128


@dataclasses.dataclass(frozen=True)
class Settings:
    optimizer: optax.GradientTransformation | None = None
    max_steps: int | None = None
    tol: float | None = None

    @property
    def is_newton(self) -> bool:
        return self.optimizer is None or self.optimizer is newton()

    @property
    def transformation(self) -> optax.GradientTransformationExtraArgs:
        return optax.with_extra_args_support(self.optimizer or newton())

    @property
    def step_limit(self) -> int:
        default = 200 if self.is_newton else 10_000
        return default if self.max_steps is None else self.max_steps


class Ascent(NamedTuple):
    theta: Array
    loss: Array
    status: Array
    num_steps: Array


class State(NamedTuple):
    best: Ascent
    theta: Array
    optimizer_state: Any
    is_running: Array
    step_count: Array


def _value_fn(objective: Objective, is_running: Array) -> Callable[[Array], Array]:
    """One data set's loss, for a line search that runs under `vmap` with all the others.

    Groups share their rows' layout, so no data set can be evaluated alone. The trial points are
    gathered along the mapped axis, and evaluated in one pass.
    """

    def value_and_gradient(theta: Array) -> tuple[Array, Array]:
        value, gradient, _ = objective(lax.all_gather(theta, _SETS))
        own = lax.axis_index(_SETS)
        # A flat loss ends a finished data set's search at once.
        return select(is_running[own], (value[own], gradient[own]), (0.0, 0.0))

    @jax.custom_jvp
    def value_fn(theta: Array) -> Array:
        return value_and_gradient(theta)[0]

    @value_fn.defjvp
    def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
        value, gradient = value_and_gradient(*primals)
        return value, (gradient * tangents[0]).sum()

    return value_fn


def _update(
    settings: Settings, objective: Objective, at: Evaluation, state: State, moves: Array
) -> tuple[Array, Any]:
    def one(at: Evaluation, theta: Array, optimizer_state: Any) -> tuple[Array, Any]:
        extra = {"value": at.value, "grad": at.gradient, "value_fn": _value_fn(objective, moves)}
        if settings.is_newton:  # The line searches of optax refuse other arguments.
            extra |= {"hessian": at.hessian, "first_radius": _FIRST_RADIUS, "defer_check": True}
        return settings.transformation.update(at.gradient, optimizer_state, theta, **extra)

    if not settings.is_newton:
        at = select(moves, at, jax.tree.map(jnp.zeros_like, at))
    updates, new_state = jax.vmap(one, axis_name=_SETS)(at, state.theta, state.optimizer_state)
    return state.theta + updates.astype(state.theta.dtype), new_state


def take_step(
    objective: Objective, chart: Chart, count: Array, settings: Settings, state: State
) -> State:
    best, theta, at = state.best, state.theta, objective(state.theta)
    if not settings.is_newton and chart.size > _MAX_HESSIAN_SIZE:
        at = at._replace(hessian=None)
    has_converged, step, can_finish = check_convergence(at, theta, chart, count, settings.tol)
    is_finite = jnp.isfinite(at.value) & jnp.isfinite(step).all(-1)
    is_best = is_finite & (at.value <= best.loss + rounding_of(best.loss))
    # A plateau far below an earlier point is no maximum.
    has_converged &= is_finite & (at.value <= best.loss + 0.1)
    has_diverged = is_best & (chart.has_diverged(theta) & (theta * at.gradient < 0)).any(-1)
    is_lost = ~is_finite & (best.loss == jnp.inf)
    has_diverged |= (is_lost & (theta == 0).all(-1)) | (at.value == -jnp.inf)

    may_step = state.step_count < settings.step_limit
    finishes = has_converged & can_finish & may_step
    point = select(
        finishes,
        (theta + step, at.value + (at.gradient * step).sum(-1) / 2),
        select(is_best | has_converged, (theta, at.value), (best.theta, best.loss)),
    )
    at_edge = can_finish & chart.runs_off(theta, step).any(-1)
    status = first_that_holds(
        (has_diverged, Status.DEGENERATE),
        (has_converged & at_edge, Status.BOUNDARY),
        (has_converged, Status.CONVERGED),
        otherwise=Status.MAX_STEPS,
    ).astype(jnp.int32)
    reached = Ascent(point[0], point[1], status, state.step_count + finishes)

    is_running = state.is_running & (status == Status.MAX_STEPS) & may_step
    is_running &= jnp.isfinite(theta).all(-1)

    def move() -> tuple[Array, Any]:
        moved = _update(settings, objective, at, state, is_running & ~is_lost)
        # From a start where the likelihood overflows, fall back toward the family's own.
        return select(is_running & ~is_lost, moved, (theta / 2, state.optimizer_state))

    theta, optimizer_state = lax.cond(
        is_running.any(), move, lambda: (theta, state.optimizer_state)
    )
    best = select(state.is_running, reached, best)
    return State(best, theta, optimizer_state, is_running, state.step_count + 1)


def first_state(theta: Array, is_fittable: Array, settings: Settings) -> State:
    zeros = jnp.zeros(len(theta), jnp.int32)
    unseen = Ascent(theta, jnp.full(len(theta), jnp.inf, theta.dtype), zeros, zeros)
    optimizer_state = jax.vmap(settings.transformation.init)(theta)
    return State(unseen, theta, optimizer_state, is_fittable, jnp.int32(0))


def ascend(
    objective_of: Callable[[Any], Objective],
    data: Reduced,
    chart: Chart,
    theta: Array,
    is_fittable: Array,
    settings: Settings,
    may_narrow: bool,
) -> Ascent:
    """Run the optimizer from `theta` until every fittable data set has a status."""
    count, first = count_of(data), first_state(theta, is_fittable, settings)

    def run(objective: Objective, goes_on: Callable[[Array], Array], state: State) -> State:
        step = functools.partial(take_step, objective, chart, count, settings)
        return lax.while_loop(lambda state: goes_on(state.is_running), step, state)

    whole = objective_of(data)
    if not (may_narrow and isinstance(data, GroupedObservations) and _is_worth_narrowing(data)):
        return run(whole, jnp.any, first).best

    # The last few groups can take many more steps than the rest, so they finish on their own
    # rows. The two phases share one loop body, which is compiled once.
    capacity = len(data.values) // _NARROWING

    def phase(is_late: Array, state: State) -> State:
        narrow = objective_of(data.rows_of(state.is_running, capacity))
        return run(
            lambda theta: lax.cond(is_late, narrow, whole, theta),
            lambda running: data.num_rows_of(running) > jnp.where(is_late, 0, capacity),
            state,
        )

    return lax.fori_loop(0, 2, phase, first).best


def _is_worth_narrowing(data: GroupedObservations) -> bool:
    # Picking rows out of sharded data would move them between devices.
    return len(data.values) >= _MIN_ROWS_TO_NARROW and num_devices(data) == 1
