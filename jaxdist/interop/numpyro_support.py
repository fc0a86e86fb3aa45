"""Supports as NumPyro's constraints, with the maps that `biject_to` gives for them."""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array
from numpyro.distributions import biject_to, transforms
from numpyro.distributions import constraints as theirs

from jaxdist.core import constraints as ours
from jaxdist.core.constraints import Constraint, Each, Interval
from jaxdist.core.distribution import Distribution
from jaxdist.distributions.composed.supports import Mapped, Union
from jaxdist.distributions.multivariate.joint_table import Grid
from jaxdist.distributions.multivariate.uniform_ball import Ball
from jaxdist.distributions.multivariate.value_table import OneOf
from jaxdist.interop.numpyro_transforms import (
    IntoBall,
    IntoInterval,
    IntoPair,
    ThroughBijector,
    split_pair,
    stack_pair,
)

_PLAIN_KINDS = {
    ours.Simplex: theirs.simplex,
    ours.LowerCholesky: theirs.lower_cholesky,
    ours.CorrelationCholesky: theirs.corr_cholesky,
    ours.PositiveDefinite: theirs.positive_definite,
}


def support_of(law: Distribution) -> Any:
    """One of NumPyro's own constraints where the set does not depend on the parameters."""
    support = law.support
    constant = _constant(support)
    if constant is None:
        return MovingSupport(law)
    is_angle = law._density_support is ours.real and support is not ours.real
    return theirs.circular if is_angle else constant


def _constant(support: Constraint) -> Any:
    match support:
        case Interval(low=int() | float() as low, high=int() | float() as high):
            if support.is_discrete:
                return _counts(low, high)
            return _numbers(low, high, support.includes_low)
        case Each(base=base) if (inner := _constant(base)) is not None:
            return theirs.independent(inner, support.event_ndims - base.event_ndims)
        case Union(base=base):
            return _constant(base)
    return _PLAIN_KINDS.get(type(support))


def _numbers(low: float, high: float, includes_low: bool) -> Any:
    if math.isinf(low):
        return theirs.real if math.isinf(high) else theirs.less_than(high)
    if math.isfinite(high):
        return theirs.unit_interval if (low, high) == (0, 1) else theirs.interval(low, high)
    if low == 0:
        return theirs.nonnegative if includes_low else theirs.positive
    return (theirs.greater_than_eq if includes_low else theirs.greater_than)(low)


def _counts(low: float, high: float) -> Any:
    named = {(0, 1): theirs.boolean, (0, math.inf): theirs.nonnegative_integer}
    if (low, high) in named:
        return named[low, high]  # type: ignore[index]
    return theirs.integer_interval(*(end if math.isinf(end) else int(end) for end in (low, high)))


def _hull(support: Constraint) -> tuple[Array, Array]:
    """The least and greatest value of each entry."""
    match support:
        case Interval():
            return jnp.asarray(support.low), jnp.asarray(support.high)
        case Each():
            return _hull(support.base)
        case Mapped():
            return _hull(support.hull)
        case Ball():
            radius = support.radius[..., None]
            return support.center - radius, support.center + radius
        case Union():
            axis = -1 - support.event_ndims
            low, high = (jnp.array(end, ndmin=-axis) for end in _hull(support.base))
            return low.min(axis), high.max(axis)
    return jnp.asarray(-jnp.inf), jnp.asarray(jnp.inf)


def _is_atomic(support: Constraint) -> bool:
    """A table's values need not be whole, and NUTS still cannot move between them."""
    if isinstance(support, Each | Union):
        return _is_atomic(support.base)
    return support.is_discrete or isinstance(support, Grid | OneOf)


class MovingSupport(theirs.interval):
    """A support that depends on the parameters, or one that NumPyro has no name for.

    NumPyro maps each draw through that draw's own support only if it sees an interval whose
    bounds are arrays. For any other constraint it would reuse the support of the starting point.
    """

    def __init__(self, law: Distribution) -> None:
        self.law = law

    def tree_flatten(self) -> Any:
        return (self.law,), (("law",), {})

    @property
    def event_dim(self) -> int:
        return len(self.law.event_shape)

    @property
    def is_discrete(self) -> bool:
        return _is_atomic(self.law.support)

    @property
    def lower_bound(self) -> Array:
        return _hull(self.law.support)[0]

    @property
    def upper_bound(self) -> Array:
        return _hull(self.law.support)[1]

    def __call__(self, x: Any) -> Array:
        return self.law.support.contains(jnp.asarray(x))

    def feasible_like(self, prototype: Any) -> Array:
        shape = jnp.broadcast_shapes(
            jnp.shape(prototype), self.law.batch_shape + self.law.event_shape
        )
        point = self.law.support.feasible_like(jnp.zeros(shape, self.law._dtype))
        return jnp.broadcast_to(point, shape).astype(jnp.result_type(prototype))

    def eq(self, other: object, static: bool = False) -> bool:
        return isinstance(other, MovingSupport) and other.law is self.law

    def __eq__(self, other: object) -> bool:
        return self.eq(other)

    def __repr__(self) -> str:
        # NumPyro looks for this word to explain why it cannot move a discrete site.
        return f"{'integer ' * self.is_discrete}support of {type(self.law).__name__}"


@biject_to.register(MovingSupport)
def _into_moving_support(constraint: MovingSupport) -> Any:
    if constraint.is_discrete:
        raise NotImplementedError(f"No smooth map reaches the {constraint}.")
    return _into(constraint.law.support)


def _into(support: Constraint) -> Any:
    if (constant := _constant(support)) is not None:
        return biject_to(constant)
    match support:
        case Interval():
            return IntoInterval(*_hull(support))
        case Each():
            ndims = support.event_ndims - support.base.event_ndims
            return transforms.IndependentTransform(_into(support.base), ndims)
        case Ball():
            return IntoBall(support.center, support.radius)
        case Mapped():
            ndims = support.event_ndims - support.bijector.event_ndims
            onward = transforms.IndependentTransform(ThroughBijector(support.bijector), ndims)
            return transforms.ComposeTransform([_into(support.base), onward])
        case Union():
            return transforms.IndependentTransform(
                IntoInterval(*_hull(support)), support.event_ndims
            )
    raise NotImplementedError(
        f"No map is known onto the values that are {support}. Observe this site, or give the "
        "family a support from jaxdist.constraints."
    )


class PairSupport(theirs.Constraint):
    """A mean stacked on a precision."""

    def __init__(self, pair: Constraint, event_dim: int) -> None:
        self.pair, self.event_dim = pair, event_dim

    def tree_flatten(self) -> Any:
        return (), ((), vars(self))

    def __call__(self, x: Any) -> Array:
        pair: Any = split_pair(jnp.asarray(x), self.event_dim)
        return self.pair.contains(pair)

    def feasible_like(self, prototype: Any) -> Array:
        pair: Any = split_pair(jnp.asarray(prototype), self.event_dim)
        points = zip(self.pair.feasible_like(pair), pair, strict=True)
        mean, precision = (jnp.broadcast_to(point, part.shape) for point, part in points)
        return stack_pair(mean, precision, self.event_dim)


@biject_to.register(PairSupport)
def _into_pair(constraint: PairSupport) -> Any:
    if constraint.event_dim == 2:
        return IntoPair()
    onto_each = IntoInterval(jnp.array([-jnp.inf, 0.0]), jnp.asarray(jnp.inf))
    return transforms.IndependentTransform(onto_each, 1)
