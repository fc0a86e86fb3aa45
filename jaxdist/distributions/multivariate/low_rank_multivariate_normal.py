from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdist.core import constraints
from jaxdist.core.arrays import Shape, nan_unless
from jaxdist.core.distribution import Distribution
from jaxdist.core.methods import pointwise
from jaxdist.core.parameters import parameter
from jaxdist.special import linalg
from jaxdist.special.elementary import HALF_LOG_TWO_PI


class LowRankMultivariateNormal(Distribution):
    """A normal vector with a few common factors, with density

        S = cov_factor @ cov_factor.T + diag(cov_diag)
        p(x) = exp(-(x - loc) @ inverse(S) @ (x - loc) / 2) / sqrt(det(2 * pi * S))

    `cov_factor` has a row for each entry. The cost grows only linearly with the dimension.

    >>> LowRankMultivariateNormal([0.0, 0.0], [[1.0], [2.0]], [1.0, 1.0]).covariance().tolist()
    [[2.0, 2.0], [2.0, 5.0]]
    """

    loc: Array = parameter(constraints.real_vector)
    cov_factor: Array = parameter(constraints.real_rows)
    cov_diag: Array = parameter(constraints.positive_vector)
    support = constraints.real_vector
    _why_unfittable = "the data does not show its rank. Pass a function that builds it, and init."

    def __init__(self, loc: Any, cov_factor: Any, cov_diag: Any) -> None:
        super().__init__(loc, cov_factor, cov_diag)

    def _factors(self) -> tuple[Array, Array]:
        """The loadings `W` in units of the noise, and the Cholesky factor of `I + W.T @ W`."""
        loadings = self.cov_factor * lax.rsqrt(self.cov_diag)[..., None]
        rank = loadings.shape[-1]
        identity = jnp.broadcast_to(
            jnp.eye(rank, dtype=self._dtype), (*loadings.shape[:-2], rank, rank)
        )
        return loadings, linalg.triangularize(jnp.concatenate([identity, loadings.mT], -1))

    def _residuals(self, x: Array) -> Array:
        """The likeliest noise and factors. Woodbury's difference of squares would cancel."""
        (loadings, factor), z = self._factors(), (x - self.loc) * lax.rsqrt(self.cov_diag)
        half = linalg.solve_lower(factor, linalg.matvec(loadings.mT, z))
        common = linalg.matvec(linalg.invert_lower(factor).mT, half)
        return jnp.concatenate([z - linalg.matvec(loadings, common), common], -1)

    @pointwise
    def mahalanobis(self, x: Array) -> Array:
        """The distance from `loc` in units of the covariance, not squared."""
        distance = linalg.norm(self._residuals(jnp.where(jnp.isinf(x), self.loc, x)))
        return nan_unless(self._is_valid(), distance + jnp.where(jnp.isinf(x).any(-1), jnp.inf, 0))

    def _log_peak(self) -> Array:
        of_noise = (jnp.log(self.cov_diag) / 2 + HALF_LOG_TWO_PI).sum(-1)
        return -of_noise - linalg.log_diagonal_sum(self._factors()[1])

    def _log_prob(self, x: Array) -> Array:
        return self._log_peak() - (self._residuals(x) ** 2).sum(-1) / 2

    def _sample(self, key: Array, shape: Shape) -> Array:
        size, rank = self.cov_factor.shape[-2:]
        z = jax.random.normal(key, (*shape, size + rank), self._dtype)
        common = linalg.matvec(self.cov_factor, z[..., size:])
        return self.loc + jnp.sqrt(self.cov_diag) * z[..., :size] + common

    def _mean(self) -> Array:
        return self.loc

    _mode = _mean

    def _variance(self) -> Array:
        return self.cov_diag + (self.cov_factor**2).sum(-1)

    def _covariance(self) -> Array:
        return linalg.gram(self.cov_factor) + linalg.diagonal_matrix(self.cov_diag)

    def _entropy(self) -> Array:
        return self.loc.shape[-1] / 2 - self._log_peak()
