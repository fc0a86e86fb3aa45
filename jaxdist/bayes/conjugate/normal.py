"""Priors on the mean of a normal law, on its precision, and on both."""

import dataclasses
from typing import Any, Self

import jax.numpy as jnp
from jax import Array, lax

from jaxdist.bayes.conjugate.pair import Pair
from jaxdist.core.arrays import select, with_trailing
from jaxdist.core.distribution import Distribution
from jaxdist.core.fittable import Leaves
from jaxdist.core.observations import Observations
from jaxdist.core.statistics import Moments, Statistics, blend
from jaxdist.distributions.continuous.gamma import Gamma
from jaxdist.distributions.continuous.normal import Normal
from jaxdist.distributions.continuous.student_t import StudentT
from jaxdist.distributions.multivariate.normal_gamma import NormalGamma
from jaxdist.models.problem import Problem
from jaxdist.special.elementary import HALF_LOG_TWO_PI


def residuals(kind: Any, problem: Problem) -> Any:
    """The moments of the data less its known mean."""
    data = problem.data
    if "loc" in problem.fixed:
        return kind.of(data).shifted(-problem.fixed["loc"])
    return kind.of(data.replace(values=data.values - data.fixed_by_row["loc"]))


def pooled_mean(loc: Array, weight: Array, seen: Any, data_weight: Array) -> Array:
    """Step from the heavier of two means, so that a far and light one adds no rounding."""
    offset, total = seen.offset_from(loc), weight + data_weight
    share, data_share = (with_trailing(w / total, loc.ndim) for w in (weight, data_weight))
    from_data = seen.mean + (seen.residual - share * offset)
    return select(data_weight > weight, from_data, loc + data_share * offset)


def about_posterior(pair: Pair, prior: Any, seen: Any, fixed: Leaves) -> tuple[Any, Any, Any]:
    """The prior, statistics and posterior, with the origin moved to the posterior's centre.

    Far from zero, rounding that centre would move it by many of the posterior's own widths.
    """
    origin = lax.stop_gradient(pair.posterior(prior, seen, fixed).loc)
    prior = prior._from_leaves(**prior.params | {"loc": prior.loc - origin})
    seen = seen.shifted(-origin)
    return prior, seen, pair.posterior(prior, seen, fixed)


class Measurements(Statistics):
    """Values whose scales are known. `moments` weights each by its precision."""

    precision: Array
    log_scale: Array
    moments: Moments

    @classmethod
    def of(cls, data: Observations, scale: Array) -> Self:
        weights = scale**-2 if data.weights is None else data.weights * scale**-2
        moments = Moments.of(data.replace(weights=weights))
        return cls(data.count(), data.mean(scale**-2), data.mean(jnp.log(scale)), moments)

    @property
    def weighted(self) -> Moments:
        """The moments, with the total precision as their count."""
        return dataclasses.replace(self.moments, count=self.count * self.precision)

    def shifted(self, offset: Array) -> Self:
        return dataclasses.replace(self, moments=self.moments.shifted(offset))

    def _merge(self, other: Self, count: Array, share: Array, other_share: Array) -> Self:
        own, others = ((part.precision, part.log_scale) for part in (self, other))
        precision, log_scale = blend(own, others, share, other_share)
        return type(self)(count, precision, log_scale, self.weighted.merge(other.weighted))


class NormalMean(Pair):
    likelihoods, prior_family, subject = (Normal,), Normal, "mean"
    known = ("scale",)

    def statistics(self, problem: Problem) -> Measurements:
        data = problem.data
        if "scale" in data.fixed_by_row:
            return Measurements.of(data, data.fixed_by_row["scale"])
        scale = problem.fixed["scale"]
        return Measurements(
            data.count(), scale**-2, jnp.log(scale), Moments.of(data)
        ).unless_empty()

    def posterior(self, prior: Normal, seen: Measurements, fixed: Leaves) -> Normal:
        own, of_data = (1 / prior.scale) ** 2, seen.weighted.count
        loc = pooled_mean(prior.loc, own, seen.moments, of_data)
        return Normal._from_leaves(loc=loc, scale=lax.rsqrt(own + of_data))

    def log_evidence(self, prior: Normal, seen: Measurements, fixed: Leaves) -> Array:
        prior, seen, posterior = about_posterior(self, prior, seen, fixed)
        loc = lax.stop_gradient(posterior.loc)
        squares = seen.precision * (seen.moments.offset_from(loc) ** 2 + seen.moments.stddev**2)
        log_likelihood = -seen.count * (squares / 2 + seen.log_scale + HALF_LOG_TWO_PI)
        return log_likelihood - (posterior._log_prob(loc) - prior._log_prob(loc))

    def predictive(self, posterior: Normal, fixed: Leaves) -> Distribution:
        scale = jnp.hypot(posterior.scale, fixed["scale"])
        return Normal._from_leaves(loc=posterior.loc, scale=scale)

    def mode(self, posterior: Normal) -> Leaves:
        return {"loc": posterior.loc}


def _log_likelihood(seen: Moments, loc: Array, precision: Array) -> Array:
    return seen.count * Normal._from_leaves(loc=loc, scale=lax.rsqrt(precision))._mean_log_prob(
        seen
    )


def _with_squares(prior: Any, seen: Moments, bias_weight: Array, bias: Array) -> Leaves:
    squares = seen.count * seen.stddev**2 + bias_weight * bias**2
    return {"concentration": prior.concentration + seen.count / 2, "rate": prior.rate + squares / 2}


def _student(law: Any, loc: Array, inflation: Array | float) -> StudentT:
    scale = jnp.sqrt(law.rate / law.concentration * inflation)
    return StudentT._from_leaves(df=2 * law.concentration, loc=loc, scale=scale)


class NormalPrecision(Pair):
    likelihoods, prior_family, subject = (Normal,), Gamma, "precision"
    known = ("loc",)

    def statistics(self, problem: Problem) -> Moments:
        return residuals(Moments, problem)

    def posterior(self, prior: Gamma, seen: Moments, fixed: Leaves) -> Gamma:
        return Gamma._from_leaves(**_with_squares(prior, seen, seen.count, seen.mean))

    def log_evidence(self, prior: Gamma, seen: Moments, fixed: Leaves) -> Array:
        posterior = self.posterior(prior, seen, fixed)
        precision = lax.stop_gradient(posterior._mean())
        gain = posterior._log_prob(precision) - prior._log_prob(precision)
        return _log_likelihood(seen, jnp.zeros_like(precision), precision) - gain

    def predictive(self, posterior: Gamma, fixed: Leaves) -> Distribution:
        return _student(posterior, fixed["loc"], 1.0)

    def mode(self, posterior: Gamma) -> Leaves:
        return {"scale": lax.rsqrt(posterior._mode())}


def pooled_location(prior: Any, seen: Any) -> tuple[Leaves, Array]:
    """A joint posterior's `loc` and `count`, and the weight of the gap between the two means."""
    count = prior.count + seen.count
    loc = pooled_mean(prior.loc, prior.count, seen, seen.count)
    return {"loc": loc, "count": count}, prior.count * (seen.count / count)


class NormalMeanAndPrecision(Pair):
    likelihoods, prior_family, subject = (Normal,), NormalGamma, "mean and precision"

    def posterior(self, prior: NormalGamma, seen: Moments, fixed: Leaves) -> NormalGamma:
        location, gap_weight = pooled_location(prior, seen)
        spread = _with_squares(prior, seen, gap_weight, seen.offset_from(prior.loc))
        return NormalGamma._from_leaves(**location, **spread)

    def log_evidence(self, prior: NormalGamma, seen: Moments, fixed: Leaves) -> Array:
        prior, seen, posterior = about_posterior(self, prior, seen, fixed)
        point = lax.stop_gradient((posterior.loc, posterior._precision_law()._mean()))
        return _log_likelihood(seen, *point) - (posterior.log_prob(point) - prior.log_prob(point))

    def predictive(self, posterior: NormalGamma, fixed: Leaves) -> Distribution:
        return _student(posterior, posterior.loc, 1 + 1 / posterior.count)

    def mode(self, posterior: NormalGamma) -> Leaves:
        loc, precision = posterior._mode()
        return {"loc": loc, "scale": lax.rsqrt(precision)}
