"""The one optimizer loop. Each data set has its own state, and stops on its own."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jaxdist.core.arrays import select
from jaxdist.core.coordinates import Chart
from jaxdist.fitting.newton import newton, newton_step, rounding_of
from jaxdist.fitting.objective import Evaluation, Objective
from jaxdist.fitting.status import Status
from jaxdist.special.elementary import is_double
from jaxdist.special.linalg import diagonal

_SETS = "jaxdist_data_sets"
_FIRST_RADIUS = 1.0
# The gain in the total log-likelihood, in nats, that is not worth another step.
_NEGLIGIBLE_GAIN = 1e-3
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
    def step_limit(self) -> int:
        default = 200 if self.is_newton else 10_000
        return default if self.max_steps is None else self.max_steps


class Ascent(NamedTuple):
    theta: Array
    loss: Array
    status: Array
    num_steps: Array


class _State(NamedTuple):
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


def _test_convergence(
    at: Evaluation, theta: Array, chart: Chart, count: Array, tol: float | None
) -> tuple[Array, Array, Array]:
    """Compare the Newton decrement with the tolerance.

    The decrement is the distance left to the maximum, in standard deviations of one observation,
    and does not depend on the coordinates (Boyd and Vandenberghe 2004, section 9.5).

    Returns:
        Whether each data set has converged, the Newton step that is left, and whether that step
        is small enough to take without evaluating it.
    """
    if at.hessian is None:
        # Standardised coordinates have about unit curvature.
        step, is_convex, curvature = -at.gradient, True, 1.0
    else:
        step, is_convex = jax.vmap(newton_step)(at.gradient, at.hessian)
        curvature = abs(diagonal(at.hessian))
    squared_decrement = -(at.gradient * step).sum(-1)
    loosest, tightest = (1e-12, 1e-12) if is_double(theta) else (1e-6, 1e-9)
    default = jnp.clip(2 * _NEGLIGIBLE_GAIN / count, tightest, loosest)
    # No optimizer can get closer than the rounded parameters allow.
    rounding = jnp.minimum(4 * (curvature * chart.resolution(theta) ** 2).sum(-1), 0.1)
    limit = (default if tol is None else tol**2) + rounding
    has_converged = is_convex & (squared_decrement <= limit) & (tol != 0)
    return has_converged, step, squared_decrement <= loosest + rounding


def ascend(
    objective: Objective,
    chart: Chart,
    theta: Array,
    is_fittable: Array,
    count: Array,
    settings: Settings,
) -> Ascent:
    """Run the optimizer from `theta` until every fittable data set has a status."""
    optimizer = optax.with_extra_args_support(settings.optimizer or newton())
    uses_hessian = settings.is_newton or chart.size <= _MAX_HESSIAN_SIZE

    def evaluate(theta: Array) -> Evaluation:
        at = objective(theta)
        return at if uses_hessian else at._replace(hessian=None)

    def update(at: Evaluation, theta: Array, state: Any, is_running: Array) -> tuple[Array, Any]:
        def one(at: Evaluation, theta: Array, state: Any) -> tuple[Array, Any]:
            value_fn = _value_fn(objective, is_running)
            extra = {"value": at.value, "grad": at.gradient, "value_fn": value_fn}
            if settings.is_newton:  # The line searches of optax refuse other arguments.
                extra |= {"hessian": at.hessian, "first_radius": _FIRST_RADIUS, "defer_check": True}
            return optimizer.update(at.gradient, state, theta, **extra)

        if not settings.is_newton:
            at = select(is_running, at, jax.tree.map(jnp.zeros_like, at))
        updates, state = jax.vmap(one, axis_name=_SETS)(at, theta, state)
        return theta + updates.astype(theta.dtype), state

    def body(state: _State) -> _State:
        best, theta, at = state.best, state.theta, evaluate(state.theta)
        has_converged, step, can_finish = _test_convergence(at, theta, chart, count, settings.tol)
        is_finite = jnp.isfinite(at.value) & jnp.isfinite(step).all(-1)
        is_best = is_finite & (at.value <= best.loss + rounding_of(best.loss))
        # A plateau far below an earlier point is no maximum.
        has_converged &= is_finite & (at.value <= best.loss + 0.1)
        has_diverged = is_best & (chart.has_diverged(theta) & (theta * at.gradient < 0)).any(-1)
        is_lost = ~is_finite & (best.loss == jnp.inf)
        has_diverged |= is_lost & (theta == 0).all(-1)

        may_step = state.step_count < settings.step_limit
        finishes = has_converged & can_finish & may_step
        point = select(
            finishes,
            (theta + step, at.value + (at.gradient * step).sum(-1) / 2),
            select(is_best | has_converged, (theta, at.value), (best.theta, best.loss)),
        )
        at_edge = can_finish & chart.runs_off(theta, step).any(-1)
        status = jnp.select(
            [has_diverged, has_converged & at_edge, has_converged],
            [Status.DEGENERATE, Status.BOUNDARY, Status.CONVERGED],
            Status.MAX_STEPS,
        ).astype(jnp.int32)
        reached = Ascent(*point, status, state.step_count + finishes)

        is_running = state.is_running & (status == Status.MAX_STEPS) & may_step
        is_running &= jnp.isfinite(theta).all(-1)
        moved = update(at, theta, state.optimizer_state, is_running & ~is_lost)
        # From a start where the likelihood overflows, fall back toward the family's own.
        moved = select(is_running & ~is_lost, moved, (theta / 2, state.optimizer_state))
        best = select(state.is_running, reached, best)
        return _State(best, *moved, is_running, state.step_count + 1)

    zeros = jnp.zeros(len(theta), jnp.int32)
    unseen = Ascent(theta, jnp.full(len(theta), jnp.inf, theta.dtype), zeros, zeros)
    first = _State(unseen, theta, jax.vmap(optimizer.init)(theta), is_fittable, jnp.int32(0))
    return lax.while_loop(lambda state: state.is_running.any(), body, first).best
