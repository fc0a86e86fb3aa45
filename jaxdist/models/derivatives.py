"""Two routes to the gradient and Hessian of each data set's loss."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdist.core.observations import Observations
from jaxdist.programs.second_order import pairs, with_two_derivatives
from jaxdist.special.platform import by_platform

# The terms of one observation grow with the square of this, and the program with them.
MAX_TERMWISE_SIZE = 4
# Values times directions that one pass of `by_autodiff` holds.
_VALUES_AT_ONCE = {"cpu": 2**26, "accelerator": 2**28}


class Evaluation(NamedTuple):
    value: Array  # (sets,)
    gradient: Array  # (sets, size)
    hessian: Any  # (sets, size, size), or None where it is not worth its cost


Objective = Callable[[Array], Evaluation]


def terms_per_value(size: int) -> int:
    """How many derivatives of each value an evaluation in `size` coordinates holds."""
    return 1 + size + (len(pairs(size)) if size <= MAX_TERMWISE_SIZE else size)


def termwise(terms: Callable[..., Array], data: Observations | None) -> Objective:
    """Differentiate each observation's term in its few coordinates, and then average.

    `terms` takes each coordinate apart. Without `data` it gives one term for each data set. The
    results are not to be differentiated again.
    """

    def mean(theta: Array) -> Array:
        return terms(*theta.T) if data is None else data.mean(terms(*theta.T))

    def evaluate(theta: Array) -> Evaluation:
        size = theta.shape[1]
        try:
            each = with_two_derivatives(terms, [theta[:, i] for i in range(size)])
        except (NotImplementedError, TypeError):  # A `custom_vjp` has no forward mode.
            return by_autodiff(mean)(theta)
        if data is not None:
            count = data.count()
            each = [total / jnp.where(count == 0, 1.0, count) for total in data.totals(each)]
        second = dict(zip(pairs(size), each[1 + size :], strict=True))
        rows = [[second[min(i, j), max(i, j)] for j in range(size)] for i in range(size)]
        hessian = jnp.stack([jnp.stack(row, -1) for row in rows], -2)
        return Evaluation(each[0], jnp.stack(each[1 : 1 + size], -1), hessian)

    return evaluate


def gradient_of(loss: Callable[[Array], Array], theta: Array) -> tuple[Array, Array]:
    """Data sets are independent, so one backward pass gives each its own gradient."""
    value, pull_back = jax.vjp(loss, theta)
    return pull_back(jnp.ones_like(value))[0], value


def by_autodiff(loss: Callable[[Array], Array], num_values: int = 0) -> Objective:
    """Forward over reverse mode, for many coordinates. The loss reads `num_values`."""

    def evaluate(theta: Array) -> Evaluation:
        def along(direction: Array) -> tuple[Array, Array, Array]:
            tangent = jnp.broadcast_to(direction, theta.shape)
            return jax.jvp(lambda t: gradient_of(loss, t), (theta,), (tangent,), has_aux=True)

        size, together = theta.shape[1], jax.vmap(along, out_axes=(None, 1, None))
        num_passes = min(-(-size * num_values // by_platform(**_VALUES_AT_ONCE)), size)
        if num_passes <= 1:
            gradient, hessian, value = together(jnp.eye(size, dtype=theta.dtype))
            return Evaluation(value, gradient, hessian)
        width = -(-size // num_passes)
        directions = jnp.eye(-(-size // width) * width, size, dtype=theta.dtype)
        rows = lax.map(lambda d: together(d)[1], directions.reshape(-1, width, size))
        gradient, value = gradient_of(loss, theta)
        return Evaluation(
            value, gradient, rows.swapaxes(0, 1).reshape(len(theta), -1, size)[:, :size]
        )

    return evaluate
