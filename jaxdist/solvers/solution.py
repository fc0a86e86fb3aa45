"""What every solver returns, and the one place where a status is decided."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxdist.core.arrays import first_that_holds
from jaxdist.core.fittable import Leaves
from jaxdist.solvers.status import Status


class Curvature(NamedTuple):
    """The Hessian of the mean loss in some coordinates, and the leaves' slopes in them."""

    hessian: Array  # (sets, size, size)
    slopes: Leaves  # (sets, ..., size)


class Solution(NamedTuple):
    """Every array leads with the data sets."""

    leaves: Leaves  # The fitted coefficients alone.
    log_likelihood: Array
    status: Array
    num_steps: Array
    curvature: Curvature | None = None  # Where it was asked for, and the solver had it at hand.

    @classmethod
    def exact(cls, leaves: Leaves, log_likelihood: Array) -> "Solution":
        zeros = jnp.zeros(log_likelihood.shape, jnp.int32)
        return cls(leaves, log_likelihood, zeros + Status.CONVERGED, zeros)


def decide(
    status: Any = Status.CONVERGED,
    *,
    is_invalid: Any = False,
    is_empty: Any = False,
    has_no_maximum: Any = False,
    is_unfinished: Any = False,
    is_at_edge: Any = False,
) -> Array:
    """The status that this evidence gives, with any that an earlier stage found. The worst wins."""
    found = first_that_holds(
        (is_empty, Status.EMPTY),
        (has_no_maximum, Status.DEGENERATE),
        (is_unfinished, Status.MAX_STEPS),
        (is_at_edge, Status.BOUNDARY),
        otherwise=Status.CONVERGED,
    )
    return jnp.where(is_invalid, Status.INVALID_DATA, jnp.maximum(status, found)).astype(jnp.int32)


def has_estimate(status: Array) -> Array:
    """Whether the parameters are numbers, and not NaN."""
    return status <= Status.MAX_STEPS
