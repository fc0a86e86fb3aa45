"""Maps from free numbers onto the supports that NumPyro has none for."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.distributions import biject_to, constraints, transforms

from jaxdist.bijectors.bijector import Bijector
from jaxdist.core.arrays import Shape
from jaxdist.core.constraints import Interval


class _Transform(transforms.Transform):
    """Its public attributes are its leaves."""

    def tree_flatten(self) -> Any:
        held = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return tuple(held.values()), (tuple(held), {})


class IntoInterval(_Transform):
    """Either end may be infinite, member by member, and need not be known when tracing."""

    def __init__(self, low: Array, high: Array) -> None:
        self.low, self.high = low, high

    @property
    def codomain(self) -> Any:
        return constraints.interval(self.low, self.high)

    def _ends(self, x: Array) -> tuple[Array, ...]:
        """`x`, which ends are finite, and the ends with zero in place of the others."""
        x, low, high = jnp.broadcast_arrays(x, self.low, self.high)
        has_low, has_high = jnp.isfinite(low), jnp.isfinite(high)
        return x, has_low, has_high, jnp.where(has_low, low, 0), jnp.where(has_high, high, 0)

    def __call__(self, x: Array) -> Array:
        x, has_low, has_high, low, high = self._ends(x)
        step = jnp.exp(jnp.where(has_low ^ has_high, x, 0))
        # From the nearer end, which keeps the digits of a small distance to it.
        width, share = high - low, jax.nn.sigmoid
        between = jnp.where(x < 0, low + width * share(x), high - width * share(-x))
        beyond = jnp.where(has_low, low + step, jnp.where(has_high, high - step, x))
        y = jnp.where(has_low & has_high, between, beyond)
        return Interval(self.low, self.high).round_inward(y)

    def _inverse(self, y: Array) -> Array:
        y, has_low, has_high, low, high = self._ends(y)
        above = jnp.log(jnp.where(has_low, y - low, 1))
        below = jnp.log(jnp.where(has_high, high - y, 1))
        return jnp.where(has_low, above - below, jnp.where(has_high, below, y))

    def log_abs_det_jacobian(self, x: Array, y: Array, intermediates: Any = None) -> Array:
        x, has_low, has_high, low, high = self._ends(x)
        log_width = jnp.log(jnp.where(has_low & has_high, high - low, 1))
        between = log_width + jax.nn.log_sigmoid(x) + jax.nn.log_sigmoid(-x)
        return jnp.where(has_low & has_high, between, jnp.where(has_low | has_high, x, 0))

    def forward_shape(self, shape: Shape) -> Shape:
        return jnp.broadcast_shapes(shape, self.low.shape, self.high.shape)

    inverse_shape = forward_shape


class IntoBall(_Transform):
    """`u / sqrt(1 + u.u)` at `u = sinh(x)`. Without the `sinh`, `x` would have heavy tails."""

    domain = codomain = constraints.real_vector

    def __init__(self, center: Array, radius: Array) -> None:
        self.center, self.radius = center, radius

    def _aligned(self, x: Array) -> list[Array]:
        return jnp.broadcast_arrays(x, self.center, self.radius[..., None])

    def __call__(self, x: Array) -> Array:
        x, center, radius = self._aligned(x)
        u = jnp.sinh(x)
        return center + radius * u * jax.lax.rsqrt(1 + (u * u).sum(-1, keepdims=True))

    def _inverse(self, y: Array) -> Array:
        y, center, radius = self._aligned(y)
        v = (y - center) / radius
        return jnp.arcsinh(v * jax.lax.rsqrt(1 - (v * v).sum(-1, keepdims=True)))

    def log_abs_det_jacobian(self, x: Array, y: Array, intermediates: Any = None) -> Array:
        x, _, radius = self._aligned(x)
        stretch = (jnp.log(radius) + jnp.logaddexp(x, -x) - math.log(2)).sum(-1)
        return stretch - (x.shape[-1] / 2 + 1) * jnp.log1p((jnp.sinh(x) ** 2).sum(-1))

    def forward_shape(self, shape: Shape) -> Shape:
        return jnp.broadcast_shapes(shape, self.center.shape)

    inverse_shape = forward_shape


class ThroughBijector(_Transform):
    def __init__(self, bijector: Bijector) -> None:
        self.bijector = bijector

    @property
    def domain(self) -> Any:
        return constraints.independent(constraints.real, self.bijector.event_ndims)

    codomain = domain

    def __call__(self, x: Array) -> Array:
        return self.bijector.forward(x)

    def _inverse(self, y: Array) -> Array:
        return self.bijector.inverse(y)

    def log_abs_det_jacobian(self, x: Array, y: Array, intermediates: Any = None) -> Array:
        return self.bijector.forward_log_det_jacobian(x)


class IntoPair(_Transform):
    """A vector of `d (d + 3) / 2` numbers to a mean stacked on a positive definite matrix."""

    domain = constraints.real_vector
    codomain = constraints.independent(constraints.real, 2)
    _into_precision = biject_to(constraints.positive_definite)

    def __call__(self, x: Array) -> Array:
        size = self.forward_shape(x.shape)[-1]
        return stack_pair(x[..., :size], self._into_precision(x[..., size:]), 2)

    def _inverse(self, y: Array) -> Array:
        mean, precision = split_pair(y, 2)
        return jnp.concatenate([mean, self._into_precision.inv(precision)], -1)

    def log_abs_det_jacobian(self, x: Array, y: Array, intermediates: Any = None) -> Array:
        return self._into_precision.log_abs_det_jacobian(x[..., y.shape[-1] :], y[..., 1:, :])

    def forward_shape(self, shape: Shape) -> Shape:
        size = (math.isqrt(9 + 8 * shape[-1]) - 3) // 2
        return (*shape[:-1], size + 1, size)

    def inverse_shape(self, shape: Shape) -> Shape:
        return (*shape[:-2], shape[-1] * (shape[-1] + 3) // 2)


def stack_pair(mean: Array, precision: Array, event_ndims: int) -> Array:
    if event_ndims == 1:
        return jnp.stack([mean, precision], -1)
    return jnp.concatenate([mean[..., None, :], precision], -2)


def split_pair(event: Any, event_ndims: int) -> tuple[Array, Array]:
    if event_ndims == 1:
        return event[..., 0], event[..., 1]
    return event[..., 0, :], event[..., 1:, :]
