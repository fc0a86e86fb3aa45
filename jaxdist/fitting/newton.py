"""Newton's method, damped so that it descends from any start, as an optax transformation."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jaxdist.core.arrays import select
from jaxdist.special.linalg import matvec

_MAX_UNROLLED_SIZE = 4
_MAX_RETREATS = 100
_RETREAT = 0.25
_SUFFICIENT_DECREASE = 1e-4


def rounding_of(value: Array) -> Array:
    """The change in a loss that may be nothing but rounding."""
    return 8 * jnp.finfo(value.dtype).eps * (1 + abs(value))


def newton_step(gradient: Array, hessian: Array) -> tuple[Array, Array]:
    """A step that descends whatever the curvature, and whether none of that is negative."""
    info = jnp.finfo(gradient.dtype)
    # On a unit diagonal, coordinates of very different stiffness do not swamp each other.
    stiffness = jnp.maximum(abs(jnp.diagonal(hessian)), info.eps * abs(hessian).max(-1))
    unit = lax.rsqrt(jnp.maximum(stiffness, info.tiny**0.5))
    solve = _solve_unrolled if len(gradient) <= _MAX_UNROLLED_SIZE else _solve_by_eigenvalues
    step, is_convex = solve(unit[:, None] * hessian * unit[None], -unit * gradient, unit, info.eps)
    return unit * step, is_convex


def _solve_unrolled(matrix: Array, right: Array, unit: Array, eps: Any) -> tuple[Array, Array]:
    """The modified Cholesky method of Gill and Murray (1974), in scalars that `vmap` fuses."""
    size = len(right)
    a = [[matrix[i, j] for j in range(i + 1)] for i in range(size)]
    x, is_convex = list(right), jnp.array(True)
    for j in range(size):
        is_convex &= a[j][j] > -8 * eps * (1 + unit[j] ** 2)
        bounds = [a[i][j] ** 2 for i in range(j + 1, size)]
        pivot = functools.reduce(jnp.maximum, bounds, jnp.maximum(abs(a[j][j]), eps))
        column = {i: a[i][j] / pivot for i in range(j + 1, size)}
        for i, multiplier in column.items():
            x[i] -= multiplier * x[j]
            for k in range(j + 1, i + 1):
                a[i][k] -= multiplier * a[k][j]
        for i, multiplier in column.items():
            a[i][j] = multiplier
        x[j] /= pivot
    for j in reversed(range(size)):
        x[j] -= sum(a[i][j] * x[i] for i in range(j + 1, size))
    return jnp.stack(x), is_convex


def _solve_by_eigenvalues(
    matrix: Array, right: Array, unit: Array, eps: Any
) -> tuple[Array, Array]:
    curvatures, axes = jnp.linalg.eigh(matrix)
    noise = 8 * eps * (len(right) + matvec(axes.T**2, unit**2))
    step = matvec(axes, matvec(axes.T, right) / jnp.maximum(abs(curvatures), eps))
    return step, (curvatures > -noise).all()


class NewtonState(NamedTuple):
    anchor: Array  # The last accepted point.
    value: Array
    step: Array  # The step from there that is on trial.
    slope: Array  # The change in value that the gradient promises for it.
    radius: Array  # The trusted step length, or zero before the first step.


def _accepts(state: NewtonState, value: Array) -> Array:
    return value <= state.value + _SUFFICIENT_DECREASE * state.slope + rounding_of(state.value)


def _retreat(state: NewtonState) -> NewtonState:
    step = _RETREAT * state.step
    return state._replace(step=step, slope=_RETREAT * state.slope, radius=abs(step).max())


def _advance(
    state: NewtonState, point: Array, value: Array, gradient: Array, hessian: Array, first: float
) -> NewtonState:
    radius = jnp.maximum(state.radius, 2 * abs(state.step).max())
    radius = jnp.where(state.radius == 0, first, radius)
    step = newton_step(gradient, hessian)[0]
    step *= jnp.where(abs(step).max() > radius, radius / abs(step).max(), 1)
    return NewtonState(point, value, step, (gradient * step).sum(), radius)


def _as_matrix(hessian: Any, params: Any) -> Array:
    """Accept one matrix over the flattened parameters, or the pytree from `jax.hessian`."""
    sizes, blocks = [jnp.size(leaf) for leaf in jax.tree.leaves(params)], jax.tree.leaves(hessian)
    if len(blocks) == 1:
        return jnp.reshape(blocks[0], (sum(sizes), sum(sizes)))
    remaining = iter(blocks)
    return jnp.block([[jnp.reshape(next(remaining), (m, n)) for n in sizes] for m in sizes])


def _init(params: Any) -> NewtonState:
    point = ravel_pytree(params)[0]
    zero = jnp.zeros((), point.dtype)
    return NewtonState(point, zero + jnp.inf, jnp.zeros_like(point), zero, zero)


def _update(
    updates: Any,
    state: NewtonState,
    params: Any = None,
    *,
    value: Array,
    value_fn: Callable[..., Array],
    hessian: Any = None,
    first_radius: float = jnp.inf,
    defer_check: bool = False,
    **extra_args: Any,
) -> tuple[Any, NewtonState]:
    if params is None:
        raise ValueError("newton needs the parameters: call update(grad, state, params, ...).")
    point, unravel = ravel_pytree(params)
    gradient, value = ravel_pytree(updates)[0], jnp.asarray(value, point.dtype)
    wanted = extra_args.keys() & list(inspect.signature(value_fn).parameters)[1:]

    def loss(flat: Array) -> Array:
        return value_fn(unravel(flat), **{name: extra_args[name] for name in wanted})

    matrix = jax.hessian(loss)(point) if hessian is None else _as_matrix(hessian, params)
    advanced = _advance(state, point, value, gradient, matrix.astype(point.dtype), first_radius)
    if defer_check:
        keeps = _accepts(state, value) & jnp.isfinite(advanced.slope)
        state = select(keeps, advanced, _retreat(state))
    else:
        state, _ = lax.while_loop(
            lambda c: ~_accepts(c[0], loss(point + c[0].step)) & (c[1] < _MAX_RETREATS),
            lambda c: (_retreat(c[0]), c[1] + 1),
            (advanced, 0),
        )
    return unravel((state.anchor - point) + state.step), state


# One instance, so that a fit that is handed `newton()` again does not compile again.
_NEWTON = optax.GradientTransformationExtraArgs(_init, _update)


def newton() -> optax.GradientTransformationExtraArgs:
    """Minimise by Newton steps `-inverse(H) g`, shortened until the loss falls.

    Negative curvature is flipped, so that every step points downhill. `update` takes:

    - `value`, `grad` and `value_fn`, as optax's line searches do.
    - `hessian`, optionally: a matrix over the flattened parameters, or what `jax.hessian`
      returns. By default it comes from `value_fn` by autodiff.
    - `first_radius`, optionally: the most that the first step may change any parameter. The
      limit then doubles while steps succeed.
    - `defer_check=True`, optionally: judge a step by the next call's `value`, and take it back
      then if it failed. This saves an evaluation a step, but the loss may rise for a while.

    >>> loss = lambda x: ((x - 3.0) ** 2).sum()
    >>> solver, x = newton(), jnp.zeros(2)
    >>> value, grad = jax.value_and_grad(loss)(x)
    >>> step, _ = solver.update(grad, solver.init(x), x, value=value, grad=grad, value_fn=loss)
    >>> optax.apply_updates(x, step).round(4).tolist()
    [3.0, 3.0]
    """
    return _NEWTON
