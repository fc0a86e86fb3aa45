"""Each continuous scalar family with itself, as a sum of terms that are never negative."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdist.distributions.continuous.cauchy import Cauchy
from jaxdist.distributions.continuous.chi2 import Chi2
from jaxdist.distributions.continuous.continuous_bernoulli import ContinuousBernoulli
from jaxdist.distributions.continuous.exponential import Exponential
from jaxdist.distributions.continuous.gamma import Gamma
from jaxdist.distributions.continuous.gumbel import Gumbel
from jaxdist.distributions.continuous.half_cauchy import HalfCauchy
from jaxdist.distributions.continuous.half_normal import HalfNormal
from jaxdist.distributions.continuous.inverse_gamma import InverseGamma
from jaxdist.distributions.continuous.inverse_gaussian import InverseGaussian
from jaxdist.distributions.continuous.laplace import Laplace
from jaxdist.distributions.continuous.log_normal import LogNormal
from jaxdist.distributions.continuous.normal import Normal
from jaxdist.distributions.continuous.pareto import Pareto
from jaxdist.distributions.continuous.rayleigh import Rayleigh
from jaxdist.distributions.continuous.uniform import Uniform
from jaxdist.distributions.continuous.von_mises import VonMises
from jaxdist.distributions.continuous.weibull import Weibull
from jaxdist.distributions.kl.registry import register_kl
from jaxdist.special.bessel import bessel_ratio, bessel_ratio_complement, log_i0e
from jaxdist.special.bregman import (
    deviance,
    exp_remainder,
    gap_divergence,
    log_change,
    taylor_remainder,
)
from jaxdist.special.elementary import fold, log1p
from jaxdist.special.saddle_point import log_ratio

GAMMAS = (Gamma, Chi2, Exponential)


def as_gamma(law: Any) -> Gamma:
    if isinstance(law, Exponential):
        return Gamma._from_leaves(concentration=jnp.ones_like(law.rate), rate=law.rate)
    return law._general() if isinstance(law, Chi2) else law


@register_kl(HalfNormal, HalfNormal)
def _of_scales(p: Any, q: Any) -> Array:
    return exp_remainder(2 * log_ratio(p.scale, q.scale)) / 2


@register_kl(Rayleigh, Rayleigh)
def _rayleigh(p: Rayleigh, q: Rayleigh) -> Array:
    return 2 * _of_scales(p, q)


@register_kl(LogNormal, LogNormal)
@register_kl(Normal, Normal)
def normal(p: Any, q: Any) -> Array:
    return _of_scales(p, q) + ((p.loc - q.loc) / q.scale) ** 2 / 2


@register_kl(Laplace, Laplace)
def _laplace(p: Laplace, q: Laplace) -> Array:
    distance = fold(p.loc - q.loc)
    near = distance < 40 * p.scale
    central = p.scale * exp_remainder(-jnp.where(near, distance, 0) / p.scale)
    offset = jnp.where(near, central, distance - p.scale) / q.scale
    return exp_remainder(log_ratio(p.scale, q.scale)) + offset


@register_kl(Cauchy, Cauchy)
def _cauchy(p: Cauchy, q: Cauchy) -> Array:
    width = 2 * jnp.sqrt(p.scale) * jnp.sqrt(q.scale)
    a, b = (p.scale - q.scale) / width, (p.loc - q.loc) / width
    # In units of the larger, so that the squares cannot overflow.
    unit = lax.stop_gradient(jnp.maximum(jnp.maximum(abs(a), abs(b)), 1))
    return 2 * jnp.log(unit) + log1p((a / unit) ** 2 + (b / unit) ** 2 + (unit**-2 - 1))


@register_kl(HalfCauchy, HalfCauchy)
def _half_cauchy(p: HalfCauchy, q: HalfCauchy) -> Array:
    return _cauchy(p._unfolded(), q._unfolded())


def _of_extremes(shift: Array, top: Array, bottom: Array) -> Array:
    """From `Gumbel(shift, top / bottom)` to the standard Gumbel law."""
    ratio, excess, log = top / bottom, (top - bottom) / bottom, log_ratio(top, bottom)
    one = jnp.ones_like(ratio)
    # How far lgamma at the ratio lies above its tangent at 1.
    of_shape = gap_divergence(one, ratio, excess) + deviance(ratio, one, log)
    return of_shape + exp_remainder(of_shape + log - np.euler_gamma * excess - shift)


@register_kl(Gumbel, Gumbel)
def _gumbel(p: Gumbel, q: Gumbel) -> Array:
    return _of_extremes((p.loc - q.loc) / q.scale, p.scale, q.scale)


@register_kl(Weibull, Weibull)
def _weibull(p: Weibull, q: Weibull) -> Array:
    """The negated logarithm of a Weibull variable is a Gumbel one."""
    shift = q.concentration * log_ratio(q.scale, p.scale)
    return _of_extremes(shift, q.concentration, p.concentration)


@register_kl(Uniform, Uniform)
def uniform(p: Uniform, q: Uniform) -> Array:
    margins = (p.low - q.low) + (q.high - p.high)
    value = log_change(q.high - q.low, p.high - p.low, margins)
    return jnp.where((q.low <= p.low) & (p.high <= q.high), value, jnp.inf)


@register_kl(Pareto, Pareto)
def _pareto(p: Pareto, q: Pareto) -> Array:
    of_tails = exp_remainder(log_ratio(q.concentration, p.concentration))
    value = of_tails + q.concentration * log_ratio(p.scale, q.scale)
    return jnp.where(q.scale <= p.scale, value, jnp.inf)


@register_kl(GAMMAS, GAMMAS)
def gamma(p: Any, q: Any) -> Array:
    p, q = as_gamma(p), as_gamma(q)
    a, b = p.concentration, q.concentration
    log_mean_ratio = log_ratio(a, b) + log_ratio(q.rate, p.rate)
    return gap_divergence(a, b) + b * exp_remainder(log_mean_ratio)


@register_kl(Exponential, Exponential)
def _exponential(p: Exponential, q: Exponential) -> Array:
    return exp_remainder(log_ratio(q.rate, p.rate))


@register_kl(InverseGamma, InverseGamma)
def _inverse_gamma(p: InverseGamma, q: InverseGamma) -> Array:
    return gamma(p._of_reciprocals(), q._of_reciprocals())


@register_kl(InverseGaussian, InverseGaussian)
def _inverse_gaussian(p: InverseGaussian, q: InverseGaussian) -> Array:
    z = q._standardise(p.loc)[0]
    return (exp_remainder(log_ratio(q.concentration, p.concentration)) + z * z) / 2


@register_kl(ContinuousBernoulli, ContinuousBernoulli)
def _continuous_bernoulli(p: ContinuousBernoulli, q: ContinuousBernoulli) -> Array:
    """Both are mirrored so that the mean of `p` is below a half, where it keeps its digits."""
    k, j = jnp.broadcast_arrays(-fold(p.logits), jnp.where(p.logits > 0, -q.logits, q.logits))
    near = abs(j - k) < jnp.maximum(-k / 2, 2)
    step = jnp.where(near, j - k, 0)[None]

    def law(logits: Array) -> ContinuousBernoulli:
        return ContinuousBernoulli._from_leaves(logits=logits)

    close = taylor_remainder(lambda t: step * law(k[None] + t * step)._variance() * step, k)
    return jnp.where(near, close, -law(j)._log_prob(law(k)._mean()) - law(k)._entropy())


@register_kl(VonMises, VonMises)
def _von_mises(p: VonMises, q: VonMises) -> Array:
    k, change = jnp.broadcast_arrays(p.concentration, q.concentration - p.concentration)
    near = abs(change) < jnp.maximum(k / 2, 1)
    step = jnp.where(near, change, 0)[None]

    def bend(t: Array) -> Array:
        x = k[None] + t * step
        return -step * jax.jvp(bessel_ratio_complement, (x,), (jnp.broadcast_to(step, x.shape),))[1]

    far = log_i0e(q.concentration) - log_i0e(k) + change * bessel_ratio_complement(k)
    turn = 2 * jnp.sin((p.loc - q.loc) / 2) ** 2
    return (
        jnp.where(near, taylor_remainder(bend, k), far) + bessel_ratio(k) * q.concentration * turn
    )
