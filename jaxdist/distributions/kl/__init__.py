"""Divergences between laws. Importing a module of rules registers them."""

from jaxdist.distributions.kl import composed, continuous, cross, discrete, multivariate  # noqa: F401
from jaxdist.distributions.kl.registry import cross_entropy, kl_divergence, register_kl

__all__ = ["cross_entropy", "kl_divergence", "register_kl"]
