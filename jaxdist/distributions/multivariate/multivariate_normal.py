from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.core import constraints
from jaxdist.core.arrays import Shape, nan_unless
from jaxdist.core.coordinates import Coordinate, WhitenedShift
from jaxdist.core.exponential_family import ExponentialFamily
from jaxdist.core.fittable import Leaves
from jaxdist.core.observations import Observations
from jaxdist.core.parameters import parameter, spelling
from jaxdist.core.statistics import VectorMoments
from jaxdist.special import linalg
from jaxdist.special.elementary import HALF_LOG_TWO_PI


class MultivariateNormal(ExponentialFamily):
    """The normal law of a vector, with density `exp(-z.z / 2) / ((2 pi)**(d/2) det(L))`.

    Here `L z = x - loc`, and `L` is `scale_tril`, the lower Cholesky factor of the covariance.
    Give exactly one of the three matrices. The factor is what is stored.

    >>> MultivariateNormal([0.0, 1.0], covariance_matrix=[[4.0, 1.0], [1.0, 2.0]]).event_shape
    (2,)
    """

    loc: Array = parameter(constraints.real_vector)
    covariance_matrix: Array = spelling(
        "scale_tril",
        constraints.positive_definite,
        jnp.linalg.cholesky,
        linalg.gram,
        is_stored=False,
    )
    precision_matrix: Array = spelling(
        "scale_tril",
        constraints.positive_definite,
        linalg.cholesky_of_inverse,
        linalg.inverse_from_cholesky,
        is_stored=False,
    )
    scale_tril: Array = parameter(constraints.lower_cholesky)
    support = constraints.real_vector

    def __init__(
        self,
        loc: Any,
        *,
        covariance_matrix: Any = None,
        precision_matrix: Any = None,
        scale_tril: Any = None,
    ) -> None:
        super().__init__(loc, covariance_matrix, precision_matrix, scale_tril)

    @property
    def _factor(self) -> Array:
        """`scale_tril`, with no gradient above the diagonal, so that training keeps it valid."""
        return jnp.tril(self.scale_tril)

    def _log_peak(self) -> Array:
        return -linalg.log_diagonal_sum(self.scale_tril) - self.loc.shape[-1] * HALF_LOG_TWO_PI

    def _log_prob(self, x: Array) -> Array:
        z = linalg.solve_lower(self.scale_tril, x - self.loc)
        return self._log_peak() - 0.5 * (z * z).sum(-1)

    def _sample(self, key: Array, shape: Shape) -> Array:
        z = jax.random.normal(key, shape + self.event_shape, self.loc.dtype)
        return self.loc + linalg.matvec(self._factor, z)

    def _mean(self) -> Array:
        return self.loc

    def _stddev(self) -> Array:
        return linalg.row_norms(self._factor)

    def _covariance(self) -> Array:
        return linalg.gram(self._factor)

    def _mode(self) -> Array:
        return self.loc

    def _entropy(self) -> Array:
        return 0.5 * self.loc.shape[-1] - self._log_peak()

    def _natural_parameters(self) -> tuple[Array, ...]:
        return linalg.matvec(self.precision_matrix, self.loc), -0.5 * self.precision_matrix

    def _sufficient_statistics(self, x: Array) -> tuple[Array, ...]:
        return x, x[..., None] * x[..., None, :]

    def _log_normalizer(self) -> Array:
        return -self._log_prob(jnp.zeros_like(self.loc))

    @classmethod
    def _statistics(cls, data: Observations, fixed: Leaves) -> VectorMoments:
        return VectorMoments.of(data)

    def _mean_log_prob(self, statistics: VectorMoments) -> Array:
        z = linalg.solve_lower_matrix(self.scale_tril, statistics.deviations_from(self.loc))
        return self._log_peak() - 0.5 * (z * z).sum((-2, -1))

    @classmethod
    def _closed_form(cls, data: VectorMoments, fixed: Leaves) -> Leaves:
        factor = data.factor
        if "loc" in fixed:
            factor = linalg.triangularize(data.deviations_from(fixed["loc"]))
        # An entry that the others predict to within rounding makes the covariance singular.
        rounding = 8 * factor.shape[-1] * linalg.row_norms(factor) + abs(data.mean) / 2
        has_full_rank = (linalg.diagonal(factor) > jnp.finfo(factor.dtype).eps * rounding).all(-1)
        return {"loc": data.mean, "scale_tril": nan_unless(has_full_rank, factor)}

    @classmethod
    def _coordinate(cls, name: str, start: Leaves) -> Coordinate:
        if name == "loc":
            return WhitenedShift(start["loc"], start["scale_tril"])
        return super()._coordinate(name, start)
