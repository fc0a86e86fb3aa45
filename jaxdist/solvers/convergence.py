"""The one convergence test, which serves every optimizer."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.core.charts import Chart
from jaxdist.models.derivatives import Evaluation
from jaxdist.special.elementary import is_double
from jaxdist.special.elimination import newton_step
from jaxdist.special.linalg import diagonal

# The gain in the total log-likelihood, in nats, that is not worth another step.
_NEGLIGIBLE_GAIN = 1e-3


def check_convergence(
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
        step, is_convex, curvature = -at.gradient, jnp.array(True), jnp.ones_like(theta)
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
