"""The one optimizer loop. Each data set has its own state, and stops on its own."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jaxdist.core.arrays import select
from jaxdist.core.charts import Chart
from jaxdist.core.observations import GroupedObservations
from jaxdist.core.sharding import num_devices
from jaxdist.models.derivatives import Evaluation, Objective
from jaxdist.models.model import Reduced
from jaxdist.models.problem import count_of
from jaxdist.solvers.convergence import check_convergence
from jaxdist.solvers.newton import newton, rounding_of
from jaxdist.solvers.solution import decide
from jaxdist.solvers.status import Status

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
    stderr: bool = False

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


class State(NamedTuple):
    """Each data set's best point so far, with its loss and status, and the one on trial."""

    best: Array
    loss: Array
    status: Array
    num_steps: Array
    theta: Array
    optimizer_state: Any
    is_running: Array
    step_count: Array
    # For standard errors: the last Hessian, and whether that was at the best points.
    hessian: Array | None
    is_settled: Array

    @property
    def goes_on(self) -> Array:
        return self.is_running.any() if self.hessian is None else ~self.is_settled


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
    settings: Settings,
    objective: Objective,
    at: Evaluation,
    step: Array,
    state: State,
    moves: Array,
) -> tuple[Array, Any]:
    def one(at: Evaluation, step: Array, theta: Array, optimizer_state: Any) -> tuple[Array, Any]:
        extra = {"value": at.value, "grad": at.gradient, "value_fn": _value_fn(objective, moves)}
        if settings.is_newton:  # The line searches of optax refuse other arguments.
            extra |= {"full_step": step, "first_radius": _FIRST_RADIUS, "defer_check": True}
        return settings.transformation.update(at.gradient, optimizer_state, theta, **extra)

    def move(at: Evaluation) -> tuple[Array, Any]:
        updates, after = jax.vmap(one, axis_name=_SETS)(
            at, step, state.theta, state.optimizer_state
        )
        return state.theta + updates.astype(state.theta.dtype), after

    if settings.is_newton:
        return move(at)
    at = select(moves, at, jax.tree.map(jnp.zeros_like, at))
    return lax.cond(moves.any(), move, lambda _: (state.theta, state.optimizer_state), at)


def _has_hessian(settings: Settings, size: int) -> bool:
    return settings.is_newton or size <= _MAX_HESSIAN_SIZE


def take_step(
    objective: Objective, chart: Chart, count: Array, settings: Settings, state: State
) -> State:
    theta, at = state.theta, objective(state.theta)
    if not _has_hessian(settings, chart.size):
        at = at._replace(hessian=None)
    has_converged, step, can_finish = check_convergence(at, theta, chart, count, settings.tol)
    is_finite = jnp.isfinite(at.value) & jnp.isfinite(step).all(-1)
    is_best = is_finite & (at.value <= state.loss + rounding_of(state.loss))
    # A plateau far below an earlier point is no maximum.
    has_converged &= is_finite & (at.value <= state.loss + 0.1)
    has_diverged = is_best & (chart.has_diverged(theta) & (theta * at.gradient < 0)).any(-1)
    is_lost = ~is_finite & (state.loss == jnp.inf)
    has_diverged |= (is_lost & (theta == 0).all(-1)) | (at.value == -jnp.inf)

    may_step = state.step_count < settings.step_limit
    finishes = has_converged & can_finish & may_step
    point = select(
        finishes,
        (theta + step, at.value + (at.gradient * step).sum(-1) / 2),
        select(is_best | has_converged, (theta, at.value), (state.best, state.loss)),
    )
    is_at_edge = can_finish & chart.runs_off(theta, step).any(-1)
    status = decide(
        has_no_maximum=has_diverged, is_unfinished=~has_converged, is_at_edge=is_at_edge
    )
    reached = select(state.is_running, (*point, status, state.step_count + finishes), state[:4])

    is_running = state.is_running & (status == Status.MAX_STEPS) & may_step
    is_running &= jnp.isfinite(theta).all(-1)
    moved = _update(settings, objective, at, step, state, is_running & ~is_lost)
    # From a start where the likelihood overflows, fall back toward the family's own.
    stays = select(is_running, theta / 2, reached[0]), state.optimizer_state
    moved = select(is_running & ~is_lost, moved, stays)
    hessian, is_settled = state.hessian, state.is_settled
    if hessian is not None:
        hessian, is_settled = at.hessian, ~state.is_running.any()
    return State._make((*reached, *moved, is_running, state.step_count + 1, hessian, is_settled))


def first_state(theta: Array, is_fittable: Array, settings: Settings) -> State:
    zeros, size = jnp.zeros(len(theta), jnp.int32), theta.shape[1]
    unseen = theta, jnp.full(len(theta), jnp.inf, theta.dtype), zeros, zeros
    keeps_hessian = settings.stderr and _has_hessian(settings, size)
    hessian = jnp.zeros((len(theta), size, size), theta.dtype) if keeps_hessian else None
    optimizer_state = jax.vmap(settings.transformation.init)(theta)
    return State(
        *unseen, theta, optimizer_state, is_fittable, jnp.int32(0), hessian, jnp.array(False)
    )


def ascend(
    objective_of: Callable[[Any], Objective],
    data: Reduced,
    chart: Chart,
    first: State,
    settings: Settings,
    may_narrow: bool,
) -> State:
    """Run the optimizer until every data set that is running has a status."""
    count = count_of(data)

    def run(objective: Objective, goes_on: Callable[[State], Array], state: State) -> State:
        step = functools.partial(take_step, objective, chart, count, settings)
        return lax.while_loop(goes_on, step, state)

    whole = objective_of(data)
    if not (may_narrow and isinstance(data, GroupedObservations) and _is_worth_narrowing(data)):
        return run(whole, lambda state: state.goes_on, first)

    # The last few groups can take many more steps than the rest, so they finish on their own
    # rows, and only a last Hessian needs all again. The phases share one compiled loop.
    capacity = len(data.values) // _NARROWING

    def phase(number: Array, state: State) -> State:
        def goes_on(state: State) -> Array:
            has_rows = data.num_rows_of(state.is_running) > jnp.where(number == 0, capacity, 0)
            return jnp.where(number == 2, state.goes_on, has_rows)

        narrow = objective_of(data.rows_of(state.is_running, capacity))
        return run(lambda theta: lax.cond(number == 1, narrow, whole, theta), goes_on, state)

    return lax.fori_loop(0, 2 if first.hessian is None else 3, phase, first)


def _is_worth_narrowing(data: GroupedObservations) -> bool:
    # Picking rows out of sharded data would move them between devices.
    return len(data.values) >= _MIN_ROWS_TO_NARROW and num_devices(data) == 1
