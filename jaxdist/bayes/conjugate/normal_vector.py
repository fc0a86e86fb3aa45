"""Priors on the mean of a normal vector, on its precision, and on both.

Matrices are added as their factors side by side, so no condition number is squared.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxdist.bayes.conjugate.normal import about_posterior, pooled_location, residuals
from jaxdist.bayes.conjugate.pair import Pair
from jaxdist.core.arrays import select
from jaxdist.core.distribution import Distribution
from jaxdist.core.fittable import Leaves
from jaxdist.core.statistics import VectorMoments
from jaxdist.distributions.multivariate.multivariate_normal import MultivariateNormal
from jaxdist.distributions.multivariate.multivariate_student_t import MultivariateStudentT
from jaxdist.distributions.multivariate.normal_wishart import NormalWishart
from jaxdist.distributions.multivariate.wishart import Wishart
from jaxdist.models.problem import Problem
from jaxdist.special import linalg


def _times_root(weight: Array, columns: Array) -> Array:
    return jnp.sqrt(weight)[:, None, None] * columns


def _inverse_columns(factor: Array) -> Array:
    """Columns whose outer products add up to the inverse of `factor @ factor.T`."""
    return linalg.invert_lower(factor).mT


def _factor_of_sum(*columns: Array) -> Array:
    return linalg.triangularize(jnp.concatenate(columns, -1))


def _factor_of_inverse_sum(*columns: Array) -> Array:
    return linalg.reversed_inverse(_factor_of_sum(*(jnp.flip(part, -2) for part in columns)))


def _log_likelihood(seen: VectorMoments, loc: Array, scale_tril: Array) -> Array:
    law = MultivariateNormal._from_leaves(loc=loc, scale_tril=scale_tril)
    return seen.count * law._mean_log_prob(seen)


class VectorMean(Pair):
    likelihoods, prior_family, subject = (MultivariateNormal,), MultivariateNormal, "mean"
    known = constant = ("scale_tril",)

    def posterior(self, prior: MultivariateNormal, seen: VectorMoments, fixed: Leaves) -> Any:
        own = _inverse_columns(prior.scale_tril)
        of_data = _times_root(seen.count, _inverse_columns(fixed["scale_tril"]))
        factor, offset = _factor_of_inverse_sum(own, of_data), seen.offset_from(prior.loc)

        def pull(columns: Array) -> Array:
            gain = linalg.matmul(factor.mT, columns)
            return linalg.matvec(factor, linalg.matvec(gain, linalg.matvec(columns.mT, offset)))

        # Each entry steps from the nearer of the two means, so that a far one adds no rounding.
        forward, back = pull(of_data), pull(own)
        from_data = seen.mean + (seen.residual - back)
        loc = select(abs(back) < abs(forward), from_data, prior.loc + forward)
        return MultivariateNormal._from_leaves(loc=loc, scale_tril=factor)

    def log_evidence(self, prior: MultivariateNormal, seen: VectorMoments, fixed: Leaves) -> Array:
        prior, seen, posterior = about_posterior(self, prior, seen, fixed)
        loc = lax.stop_gradient(posterior.loc)
        gain = posterior._log_prob(loc) - prior._log_prob(loc)
        return _log_likelihood(seen, loc, fixed["scale_tril"]) - gain

    def predictive(self, posterior: MultivariateNormal, fixed: Leaves) -> Distribution:
        factor = _factor_of_sum(posterior.scale_tril, jnp.tril(fixed["scale_tril"]))
        return MultivariateNormal._from_leaves(loc=posterior.loc, scale_tril=factor)

    def mode(self, posterior: MultivariateNormal) -> Leaves:
        return {"loc": posterior.loc}


def _with_scatter(prior: Any, seen: VectorMoments, bias_weight: Array, bias: Array) -> Leaves:
    scatter = _times_root(seen.count, seen.factor), _times_root(bias_weight, bias[..., None])
    factor = _factor_of_inverse_sum(_inverse_columns(prior.scale_tril), *scatter)
    return {"df": prior.df + seen.count, "scale_tril": factor}


def _covariance_factor(law: Any, multiple: Array) -> Array:
    """For the precision that is `multiple` times the law's scale matrix, or NaN if that is none."""
    factor = _factor_of_sum(_inverse_columns(law.scale_tril))
    return _times_root(1 / jnp.where(multiple > 0, multiple, jnp.nan), factor)


def _student(law: Any, loc: Array, inflation: Array | float) -> MultivariateStudentT:
    df = law.df - (loc.shape[-1] - 1)
    factor = _covariance_factor(law, df / inflation)
    return MultivariateStudentT._from_leaves(df=df, loc=loc, scale_tril=factor)


def _at_mean_precision(prior: Wishart, posterior: Wishart, seen: VectorMoments, loc: Any) -> Array:
    """The log-likelihood, less the gain in the precision's log density, at its posterior mean."""
    centre = lax.stop_gradient(posterior)
    factor = _times_root(centre.df, centre.scale_tril)
    gain = posterior._log_prob_of_factor(factor) - prior._log_prob_of_factor(factor)
    return _log_likelihood(seen, loc, _covariance_factor(centre, centre.df)) - gain


class VectorPrecision(Pair):
    likelihoods, prior_family, subject = (MultivariateNormal,), Wishart, "precision"
    known = ("loc",)

    def statistics(self, problem: Problem) -> VectorMoments:
        return residuals(VectorMoments, problem)

    def posterior(self, prior: Wishart, seen: VectorMoments, fixed: Leaves) -> Wishart:
        return Wishart._from_leaves(**_with_scatter(prior, seen, seen.count, seen.mean))

    def log_evidence(self, prior: Wishart, seen: VectorMoments, fixed: Leaves) -> Array:
        posterior = self.posterior(prior, seen, fixed)
        return _at_mean_precision(prior, posterior, seen, jnp.zeros_like(seen.mean))

    def predictive(self, posterior: Wishart, fixed: Leaves) -> Distribution:
        return _student(posterior, fixed["loc"], 1.0)

    def mode(self, posterior: Wishart) -> Leaves:
        return {"scale_tril": _covariance_factor(posterior, posterior.df - posterior._size - 1)}


class VectorMeanAndPrecision(Pair):
    likelihoods, prior_family, subject = (MultivariateNormal,), NormalWishart, "mean and precision"

    def posterior(self, prior: NormalWishart, seen: VectorMoments, fixed: Leaves) -> NormalWishart:
        location, gap_weight = pooled_location(prior, seen)
        spread = _with_scatter(prior, seen, gap_weight, seen.offset_from(prior.loc))
        return NormalWishart._from_leaves(**location, **spread)

    def log_evidence(self, prior: NormalWishart, seen: VectorMoments, fixed: Leaves) -> Array:
        prior, seen, posterior = about_posterior(self, prior, seen, fixed)
        centre = lax.stop_gradient(posterior)

        def of_mean(law: NormalWishart) -> Array:
            z = linalg.matvec(centre.scale_tril.mT, law.loc - centre.loc)
            return law._log_peak() - law.count * centre.df * (z * z).sum(-1) / 2

        laws = prior._precision_law(), posterior._precision_law()
        return _at_mean_precision(*laws, seen, centre.loc) - (of_mean(posterior) - of_mean(prior))

    def predictive(self, posterior: NormalWishart, fixed: Leaves) -> Distribution:
        return _student(posterior, posterior.loc, 1 + 1 / posterior.count)

    def mode(self, posterior: NormalWishart) -> Leaves:
        factor = _covariance_factor(posterior, posterior.df - posterior._size)
        return {"loc": posterior.loc, "scale_tril": factor}
