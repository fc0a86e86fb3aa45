"""Laws that are built from others, by the divergence between their parts."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.core.distribution import Distribution
from jaxdist.distributions.composed.independent import Independent
from jaxdist.distributions.composed.transformed import Transformed
from jaxdist.distributions.continuous.normal import Normal
from jaxdist.distributions.kl.multivariate import GAUSSIANS
from jaxdist.distributions.kl.registry import kl_divergence, register_kl
from jaxdist.distributions.multivariate.multivariate_normal_diag import MultivariateNormalDiag


@register_kl(Independent, Independent)
def _independent(p: Independent, q: Independent) -> Array:
    """The axes that only one of the two takes from its base's batch stay in that one's event."""
    shared = min(p.ndims, q.ndims)
    parts = (Independent(d.base, d.ndims - shared) if d.ndims > shared else d.base for d in (p, q))
    return kl_divergence(*parts).sum(tuple(range(-shared, 0)))


def _as_gaussian(law: Distribution) -> Distribution:
    if not isinstance(law, Independent):
        return law
    if law.ndims == 0:
        return law.base
    if not isinstance(law.base, Normal):
        raise NotImplementedError(
            f"No divergence is known between Independent({type(law.base).__name__}) and a "
            "multivariate normal law."
        )
    return MultivariateNormalDiag._from_leaves(loc=law.base.loc, scale_diag=law.base.scale)


@register_kl(Independent, GAUSSIANS)
@register_kl(GAUSSIANS, Independent)
def _independent_and_gaussian(p: Distribution, q: Distribution) -> Array:
    return kl_divergence(_as_gaussian(p), _as_gaussian(q))


@register_kl(Transformed, Transformed)
def _transformed(p: Transformed, q: Transformed) -> Array:
    """One invertible map leaves a divergence as it is. Where the maps differ this is NaN."""
    (ours, kind), (theirs, other_kind) = (jax.tree.flatten(law.bijector) for law in (p, q))
    if kind != other_kind:  # type: ignore[operator]
        raise NotImplementedError(
            "The divergence between two Transformed laws needs one bijector, but got "
            f"{type(p.bijector).__name__} and a different {type(q.bijector).__name__}."
        )
    value = kl_divergence(p.base, q.base)
    for a, b in zip(ours, theirs, strict=True):
        value = jnp.where((a == b).all(tuple(range(value.ndim, a.ndim))), value, jnp.nan)
    return value
