"""Gamma draws at unit rate, by Marsaglia and Tsang's (2000) cubed normal."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdist.samplers.gamma_derivative import gamma_elasticity
from jaxdist.samplers.rejection import rejection_sample
from jaxdist.samplers.variates import Words, exponential, normal
from jaxdist.special.derivatives import divide, keep_rule
from jaxdist.special.elementary import log1p_remainder


@jax.jit
def gamma(key: Array, concentration: Array) -> Array:
    """Reparameterized draws, 0 where they underflow and NaN for an invalid concentration."""
    return _draw(key, concentration)[0]


@jax.jit
def log_gamma(key: Array, concentration: Array) -> Array:
    """The logarithms of the draws of `gamma`, which stay finite where those underflow."""
    return _draw(key, concentration)[1]


def _draw(key: Array, a: Array) -> tuple[Array, Array]:
    valid = (a > 0) & (a < jnp.inf)
    a = jnp.where(valid, a, 1.0)
    x, log_x = _reparameterize(a, rejection_sample(key, _propose, a))
    return jnp.where(valid, x, jnp.nan), jnp.where(valid, log_x, jnp.nan)


def _propose(words: Words, a: Array) -> tuple[Array, Array]:
    """The candidate is the draw, or its logarithm where `a < 1`."""
    small = a < 1
    d = jnp.where(small, a + 2 / 3, a - 1 / 3)
    z = normal(words[0])
    t = z * lax.rsqrt(d) / 3
    # The paper's z**2 / 2 + d (1 - v + log v) with v = (1 + t)**3, less the terms of size d
    # that cancel in it.
    log_acceptance = z * z / 3 * (0.5 - t / 3 - log1p_remainder(t))
    surplus = exponential(words[1]) + log_acceptance
    # Rounding 1 + t would skip most of the floats near a large d.
    x = jnp.where(t > -0.125, d + d * (t * (3 + t * (3 + t))), d * (1 + t) ** 3)
    # Gamma(a) is Gamma(a + 1) exp(-E / a). The exponential law has no memory, so what the test
    # leaves over is such an E, independent of the candidate.
    log_x = jnp.maximum(jnp.log(x) - surplus / a, jnp.finfo(a.dtype).min)
    return jnp.where(small, log_x, x), (t > -1) & (surplus > 0)


@jax.custom_jvp
def _reparameterize(a: Array, candidate: Array) -> tuple[Array, Array]:
    """The draw and its logarithm, as functions of `a` at a fixed quantile."""
    small = a < 1
    x = jnp.where(small, jnp.exp(candidate), candidate)
    return x, jnp.where(small, candidate, jnp.log(candidate))


@_reparameterize.defjvp
def _reparameterize_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    a, a_dot = primals[0], tangents[0]
    x, log_x = keep_rule(_reparameterize)(*primals)
    elasticity = gamma_elasticity(a, x, log_x)
    # The logarithm's slope is about 1 / a**2. Were it to overflow, the zero weight that a softmax
    # gives such a draw would make NaN of every gradient.
    log_slope = jnp.minimum(divide(elasticity, a), jnp.finfo(a.dtype).max)
    return (x, log_x), (divide(x, a) * elasticity * a_dot, log_slope * a_dot)
