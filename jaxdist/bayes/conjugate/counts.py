"""Beta, Dirichlet and gamma priors, on probabilities and rates."""

import jax.numpy as jnp
from jax import Array, lax

from jaxdist.bayes.conjugate.pair import Pair
from jaxdist.core.distribution import Distribution
from jaxdist.core.fittable import Leaves
from jaxdist.core.statistics import Frequencies, Means, log_proportions
from jaxdist.distributions.continuous.beta import Beta
from jaxdist.distributions.continuous.exponential import Exponential
from jaxdist.distributions.continuous.gamma import Gamma
from jaxdist.distributions.continuous.generalized_pareto import GeneralizedPareto
from jaxdist.distributions.discrete.bernoulli import Bernoulli
from jaxdist.distributions.discrete.beta_binomial import BetaBinomial
from jaxdist.distributions.discrete.binomial import Binomial
from jaxdist.distributions.discrete.categorical import Categorical
from jaxdist.distributions.discrete.dirichlet_multinomial import DirichletMultinomial
from jaxdist.distributions.discrete.multinomial import Multinomial
from jaxdist.distributions.discrete.negative_binomial import NegativeBinomial
from jaxdist.distributions.discrete.one_hot_categorical import OneHotCategorical
from jaxdist.distributions.discrete.poisson import CountMean, Poisson
from jaxdist.distributions.multivariate.dirichlet import Dirichlet
from jaxdist.special.saddle_point import log_dirichlet_density


def _with_counts(concentration: Array, seen: Frequencies) -> Array:
    return concentration + seen.count[:, None] * seen.counts


def _log_evidence_of_counts(before: Array, seen: Frequencies) -> Array:
    after = _with_counts(before, seen)
    centre = lax.stop_gradient(after / after.sum(-1, keepdims=True))
    gain = log_dirichlet_density(after, centre) - log_dirichlet_density(before, centre)
    return seen.count * seen.mean_log_prob(log_proportions(centre)) - gain


def _failure_and_success(law: Beta) -> Array:
    return jnp.stack([law.concentration0, law.concentration1], -1)


class BetaPrior(Pair):
    likelihoods, prior_family, subject = (Bernoulli, Binomial), Beta, "probs"

    def posterior(self, prior: Beta, seen: Frequencies, fixed: Leaves) -> Beta:
        failures, successes = _with_counts(_failure_and_success(prior), seen).T
        return Beta._from_leaves(concentration1=successes, concentration0=failures)

    def log_evidence(self, prior: Beta, seen: Frequencies, fixed: Leaves) -> Array:
        return _log_evidence_of_counts(_failure_and_success(prior), seen)

    def predictive(self, posterior: Beta, fixed: Leaves) -> Distribution:
        if fixed:
            return BetaBinomial._from_leaves(**fixed, **posterior.params)
        # As logits, which keep a tiny chance of failure too.
        logits = Bernoulli._logits_of(_failure_and_success(posterior))
        return Bernoulli._from_leaves(logits=logits)

    def mode(self, posterior: Beta) -> Leaves:
        return {"probs": posterior._mode()}


class DirichletPrior(Pair):
    likelihoods = (Categorical, OneHotCategorical, Multinomial)
    prior_family, subject = Dirichlet, "probs"

    def posterior(self, prior: Dirichlet, seen: Frequencies, fixed: Leaves) -> Dirichlet:
        return Dirichlet._from_leaves(concentration=_with_counts(prior.concentration, seen))

    def log_evidence(self, prior: Dirichlet, seen: Frequencies, fixed: Leaves) -> Array:
        return _log_evidence_of_counts(prior.concentration, seen)

    def predictive(self, posterior: Dirichlet, fixed: Leaves) -> Distribution:
        if fixed:
            return DirichletMultinomial._from_leaves(**fixed, **posterior.params)
        return self.family._from_leaves(probs=posterior._mean())

    def mode(self, posterior: Dirichlet) -> Leaves:
        return {"probs": posterior._mode()}


class _RatePrior(Pair):
    prior_family, subject = Gamma, "rate"

    def log_evidence(self, prior: Gamma, seen: CountMean | Means, fixed: Leaves) -> Array:
        posterior = self.posterior(prior, seen, fixed)
        rate = lax.stop_gradient(posterior._mean())
        gain = posterior._log_prob(rate) - prior._log_prob(rate)
        return seen.count * self.family._from_leaves(rate=rate)._mean_log_prob(seen) - gain

    def mode(self, posterior: Gamma) -> Leaves:
        return {"rate": posterior._mode()}


class PoissonRate(_RatePrior):
    likelihoods = (Poisson,)

    def posterior(self, prior: Gamma, seen: CountMean, fixed: Leaves) -> Gamma:
        events = prior.concentration + seen.count * seen.mean
        return Gamma._from_leaves(concentration=events, rate=prior.rate + seen.count)

    def predictive(self, posterior: Gamma, fixed: Leaves) -> Distribution:
        logits = -jnp.log(posterior.rate)
        return NegativeBinomial._from_leaves(total_count=posterior.concentration, logits=logits)


class ExponentialRate(_RatePrior):
    likelihoods = (Exponential,)

    def posterior(self, prior: Gamma, seen: Means, fixed: Leaves) -> Gamma:
        exposure = prior.rate + seen.count * seen.means[0]
        return Gamma._from_leaves(concentration=prior.concentration + seen.count, rate=exposure)

    def predictive(self, posterior: Gamma, fixed: Leaves) -> Distribution:
        a, b = posterior.concentration, posterior.rate
        return GeneralizedPareto._from_leaves(
            loc=jnp.zeros_like(a), scale=b / a, concentration=1 / a
        )
