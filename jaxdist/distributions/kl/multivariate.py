"""Laws of vectors, matrices and pairs."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.distributions.continuous.beta import Beta
from jaxdist.distributions.kl.continuous import gamma, normal, uniform
from jaxdist.distributions.kl.registry import register_kl
from jaxdist.distributions.multivariate.dirichlet import Dirichlet
from jaxdist.distributions.multivariate.inverse_wishart import InverseWishart
from jaxdist.distributions.multivariate.joint_table import JointTable
from jaxdist.distributions.multivariate.lkj_cholesky import LKJCholesky
from jaxdist.distributions.multivariate.low_rank_multivariate_normal import (
    LowRankMultivariateNormal,
)
from jaxdist.distributions.multivariate.multivariate_normal import MultivariateNormal
from jaxdist.distributions.multivariate.multivariate_normal_diag import MultivariateNormalDiag
from jaxdist.distributions.multivariate.normal_gamma import NormalGamma
from jaxdist.distributions.multivariate.normal_wishart import NormalWishart
from jaxdist.distributions.multivariate.uniform_ball import UniformBall
from jaxdist.distributions.multivariate.uniform_box import UniformBox
from jaxdist.distributions.multivariate.value_table import ValueTable
from jaxdist.distributions.multivariate.wishart import Wishart
from jaxdist.special import bartlett, linalg
from jaxdist.special.bregman import (
    deviance,
    exp_remainder,
    gap_divergence,
    log_change,
    log_mass_ratio,
)
from jaxdist.special.saddle_point import log_ratio

GAUSSIANS = (MultivariateNormal, MultivariateNormalDiag, LowRankMultivariateNormal)
_FACTORED = GAUSSIANS[1:]


def _with_tril(law: Any) -> Any:
    if not isinstance(law, LowRankMultivariateNormal):
        return law
    columns = jnp.concatenate([law.cov_factor, linalg.diagonal_matrix(jnp.sqrt(law.cov_diag))], -1)
    return MultivariateNormal._from_leaves(loc=law.loc, scale_tril=linalg.triangularize(columns))


def _with_factor(law: Any) -> LowRankMultivariateNormal:
    if isinstance(law, LowRankMultivariateNormal):
        return law
    return LowRankMultivariateNormal._from_leaves(
        loc=law.loc, cov_factor=jnp.zeros_like(law.loc)[..., None], cov_diag=law.scale_diag**2
    )


@register_kl(GAUSSIANS, GAUSSIANS)
def _gaussian(p: Any, q: Any) -> Array:
    p, q = _with_tril(p), _with_tril(q)
    z = q._whiten(p.loc)
    return (bartlett.matrix_deviance(p.scale_tril, q.scale_tril) + (z * z).sum(-1)) / 2


@register_kl(_FACTORED, _FACTORED)
def _low_rank(p: Any, q: Any) -> Array:
    """That of the noise, and what the factors add, at a cost that is linear in the dimension."""
    p, q = _with_factor(p), _with_factor(q)
    axes, log_volume = q._factors()
    leverages = (axes[..., : q.loc.shape[-1], :] ** 2).sum(-1)
    of_noise = exp_remainder(log_ratio(p.cov_diag, q.cov_diag))
    of_noise -= p.cov_diag / q.cov_diag * leverages
    squares = of_noise.sum(-1) + q._total_square(p.cov_factor) + (q._residuals(p.loc) ** 2).sum(-1)
    return jnp.maximum(squares / 2 + (log_volume - p._factors()[1]), 0)


@register_kl(MultivariateNormalDiag, MultivariateNormalDiag)
def _diagonal(p: MultivariateNormalDiag, q: MultivariateNormalDiag) -> Array:
    return normal(p._entries(), q._entries()).sum(-1)


@register_kl(Dirichlet, Dirichlet)
def _dirichlet(p: Dirichlet, q: Dirichlet) -> Array:
    """A part for the concentrations' sizes, and one for the means, which grows with them."""
    a, b = p.concentration, q.concentration
    change = (b - a).sum(-1, keepdims=True)
    of_sizes = gap_divergence(a, b).sum(-1) - gap_divergence(p._total, q._total, change)[..., 0]
    log_ratios = log_ratio(b, a) - log_change(q._total, p._total, change)
    return of_sizes + deviance(b, p._mean() * q._total, log_ratios).sum(-1)


@register_kl(Beta, Beta)
def beta(p: Beta, q: Beta) -> Array:
    return _dirichlet(p._as_dirichlet(), q._as_dirichlet())


@register_kl(LKJCholesky, LKJCholesky)
def _lkj(p: LKJCholesky, q: LKJCholesky) -> Array:
    """Only the squares on the diagonal differ, and they follow independent beta laws."""
    pairs = (jnp.stack(jnp.broadcast_arrays(*law._rows()), -1) for law in (p, q))
    return _dirichlet(*(Dirichlet._from_leaves(concentration=x) for x in pairs)).sum(-1)


@register_kl(InverseWishart, InverseWishart)
@register_kl(Wishart, Wishart)
def _wishart(p: Any, q: Any) -> Array:
    """A part for `df`, through the gamma laws of Bartlett's factor, and one for the means."""
    a, b = (bartlett.concentrations(law.df, p._size) for law in (p, q))
    lag, change = bartlett.half_indices(p.df, p._size), (q.df - p.df)[..., None] / 2
    whole = q.df[..., None] / 2
    # These two are what is left of `b log(b / a)` less its value at no lag, both of size `df`.
    log_tilt = log_change(b / whole, a / a[..., :1], lag * change / whole / a[..., :1])
    shifts = lag * exp_remainder(log_change(b, a, change)) - whole * exp_remainder(log_tilt)
    factor, reference = (p._factor, q._factor)[:: p._power]
    of_means = bartlett.matrix_deviance(factor, reference, log_ratio(p.df, q.df))
    return (gap_divergence(a, b, change) + shifts).sum(-1) + q.df / 2 * of_means


def _of_means(p: Any, q: Any, mean_square: Array) -> Array:
    """The mean over the precision of the divergence between the two laws of the mean."""
    return (p._size * exp_remainder(log_ratio(q.count, p.count)) + q.count * mean_square) / 2


@register_kl(NormalGamma, NormalGamma)
def _normal_gamma(p: NormalGamma, q: NormalGamma) -> Array:
    offset, precision = p.loc - q.loc, p._precision_law()
    of_means = _of_means(p, q, offset * precision._mean() * offset)
    return gamma(precision, q._precision_law()) + of_means


@register_kl(NormalWishart, NormalWishart)
def _normal_wishart(p: NormalWishart, q: NormalWishart) -> Array:
    precision = p._precision_law()
    z = linalg.matvec(precision._factor.mT, p.loc - q.loc)
    return _wishart(precision, q._precision_law()) + _of_means(p, q, p.df * (z * z).sum(-1))


@register_kl(UniformBox, UniformBox)
def _box(p: UniformBox, q: UniformBox) -> Array:
    return uniform(p._entries(), q._entries()).sum(-1)


@register_kl(UniformBall, UniformBall)
def _ball(p: UniformBall, q: UniformBall) -> Array:
    inside = linalg.norm(p.center - q.center) <= q.radius - p.radius
    return jnp.where(inside, p.center.shape[-1] * log_ratio(q.radius, p.radius), jnp.inf)


@register_kl(ValueTable, ValueTable)
@register_kl(JointTable, JointTable)
def _table(p: Any, q: Any) -> Array:
    """Cells are matched by their values, which may differ in order and in number."""
    (p_points, p_probs), (q_points, q_probs) = p._atoms(), q._atoms()
    is_shared = jax.vmap(q.support.contains)(p_points)
    matched = jnp.where(is_shared, jax.vmap(q._mass_at)(p_points), 0)
    unmatched = jnp.where(jax.vmap(p.support.contains)(q_points), 0, q_probs)
    return deviance(p_probs, matched, log_mass_ratio(p_probs, matched)).sum(0) + unmatched.sum(0)
