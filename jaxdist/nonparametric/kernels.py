"""The radial kernels. Each is a profile of the squared distance that is 1 at the centre."""

import abc
import dataclasses
import functools
import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdist.core.arrays import Shape
from jaxdist.nonparametric.sums import Term
from jaxdist.samplers import variates
from jaxdist.samplers.gamma import gamma
from jaxdist.special.elementary import fold, polynomial, unfold
from jaxdist.special.gauss_legendre import gauss_legendre
from jaxdist.special.gaussian import log_normal_tails


def radius(squares: Array) -> Array:
    """The square root, with finite derivatives at zero."""
    return jnp.sqrt(squares + float(jnp.finfo(squares.dtype).tiny) ** 0.5)


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


def log_sphere_area(dimension: int) -> float:
    return math.log(2) + dimension / 2 * math.log(math.pi) - math.lgamma(dimension / 2)


def _beta_draws(key: Array, shape: Shape, dtype: Any, a: float, b: int) -> Array:
    """For a whole `b`, a beta variate is a product of `b` powers of uniform ones."""
    waits = variates.exponential(variates.words(key, (b, *shape), dtype))
    return jnp.exp(-sum(wait / (a + i) for i, wait in enumerate(waits)))


class Kernel(abc.ABC):
    """A compact kernel gives its values and tails as they are, and any other as logarithms."""

    is_compact: ClassVar[bool] = True
    # Whether the slope in the radius is -1 at the centre, so that every point is a peak.
    has_cusp: ClassVar[bool] = False

    @abc.abstractmethod
    def profile(self, squares: Array) -> Array: ...

    @abc.abstractmethod
    def pull(self, squares: Array) -> Array:
        """Minus the slope in the radius over the radius, and over the kernel if that is a log."""

    @abc.abstractmethod
    def tail(self, z: Array) -> Array:
        """`P(Z <= z)` in one dimension."""

    @abc.abstractmethod
    def log_moment(self, power: int) -> float:
        """The logarithm of the integral of `r**power` times the profile, over the radius `r`."""

    @abc.abstractmethod
    def draw_radii(self, key: Array, shape: Shape, dimension: int, dtype: Any) -> Array: ...

    def reach(self, level: float, dimension: int) -> float:
        """The distance along an axis past which the kernel is below `level` times its peak."""
        return 1.0

    @property
    def term(self) -> Term:
        return Term(lambda pairs: self.profile(pairs.squares), not self.is_compact)

    def tail_term(self, sign: int) -> Term:
        return Term(lambda pairs: self.tail(sign * pairs.offset(0)), not self.is_compact)

    def value(self, squares: Array) -> Array:
        return self.profile(squares) if self.is_compact else jnp.exp(self.profile(squares))

    def log_integral(self, dimension: int) -> float:
        return log_sphere_area(dimension) + self.log_moment(dimension - 1)

    def stddev(self, dimension: int) -> float:
        """That of one coordinate."""
        log_ratio = self.log_moment(dimension + 1) - self.log_moment(dimension - 1)
        return math.sqrt(math.exp(log_ratio) / dimension)

    def draw(self, key: Array, shape: Shape, dimension: int, dtype: Any) -> Array:
        radius_key, direction_key = jax.random.split(key)
        z = variates.normal(variates.words(direction_key, (*shape, dimension), dtype))
        radii = self.draw_radii(radius_key, shape, dimension, dtype)
        return z * (radii / radius((z * z).sum(-1)))[..., None]

    def axis_rule(self, dimension: int, num_panels: int, dtype: Any) -> tuple[Array, Array]:
        """Quadrature nodes and weights for the law of one coordinate."""
        half, weights = (jnp.asarray(column, dtype) for column in _panels(num_panels))
        reach = self.reach(float(jnp.finfo(dtype).eps) ** 1.25, dimension)
        nodes = reach * half
        if dimension == 1:
            density = self.value(nodes**2)
        else:  # Integrate over the distance from the axis.
            depth = (
                jnp.sqrt(1 - nodes**2) if self.is_compact else reach + 0 * nodes + dimension**0.5
            )
            away = depth[:, None] * half[None]
            logs = self.profile(nodes[:, None] ** 2 + away**2)
            logs = (jnp.log(logs) if self.is_compact else logs) + (dimension - 2) * jnp.log(away)
            density = depth * (weights[None] * jnp.exp(logs - logs.max())).sum(1)
        weights *= density / (2 * (weights * density).sum())
        return jnp.concatenate([-nodes, nodes]), jnp.concatenate([weights, weights])


@functools.cache
def _panels(count: int) -> tuple[np.ndarray, np.ndarray]:
    """A composite rule on [0, 1]. Many short panels limit the harm of a corner in the integrand."""
    nodes, weights = np.transpose(gauss_legendre(4))
    return ((np.arange(count)[:, None] + nodes) / count).ravel(), np.tile(weights, count)


class Gaussian(Kernel):
    is_compact = False

    def profile(self, squares: Array) -> Array:
        return -0.5 * squares

    def pull(self, squares: Array) -> Array:
        return jnp.ones_like(squares)

    def tail(self, z: Array) -> Array:
        return log_normal_tails(z)[0]

    def log_moment(self, power: int) -> float:
        return (power - 1) / 2 * math.log(2) + math.lgamma((power + 1) / 2)

    def draw_radii(self, key: Array, shape: Shape, dimension: int, dtype: Any) -> Array:
        return jnp.sqrt(2 * gamma(key, jnp.full(shape, dimension / 2, dtype)))

    def reach(self, level: float, dimension: int) -> float:
        return math.sqrt(-2 * math.log(level))


class Exponential(Kernel):
    is_compact, has_cusp = False, True

    def profile(self, squares: Array) -> Array:
        return -radius(squares)

    def pull(self, squares: Array) -> Array:
        return 1 / radius(squares)

    def tail(self, z: Array) -> Array:
        return unfold(z, -fold(z) - math.log(2))[0]

    def log_moment(self, power: int) -> float:
        return math.lgamma(power + 1)

    def draw_radii(self, key: Array, shape: Shape, dimension: int, dtype: Any) -> Array:
        return gamma(key, jnp.full(shape, dimension, dtype))

    def reach(self, level: float, dimension: int) -> float:
        return -math.log(level) + 2 * (dimension - 1)


class _Compact(Kernel):
    @abc.abstractmethod
    def _mass_at_edge(self, depth: Array) -> Array:
        """The mass within `depth` of one end, in one dimension."""

    def tail(self, z: Array) -> Array:
        smaller = self._mass_at_edge(jnp.maximum(1 - fold(z), 0))
        return jnp.where(fold(z) == z, 1 - smaller, smaller)


def _is_inside(squares: Array) -> Array:
    """The edge is included, also when rounding has moved a pair of whole numbers past it."""
    return squares <= 1 + 4 * jnp.finfo(squares.dtype).eps


@dataclasses.dataclass(frozen=True)
class Polynomial(_Compact):
    """`(1 - r**2)**degree`."""

    degree: int

    def _power(self, squares: Array, degree: int) -> Array:
        if degree == 0:
            return _is_inside(squares).astype(squares.dtype)
        return jnp.where(squares < 1, 1 - squares, 0) ** degree

    def profile(self, squares: Array) -> Array:
        return self._power(squares, self.degree)

    def pull(self, squares: Array) -> Array:
        return 2 * self.degree * self._power(squares, self.degree - 1)

    def _mass_at_edge(self, depth: Array) -> Array:
        p, total = self.degree, math.exp(self.log_integral(1))
        terms = [math.comb(p, k) * 2 ** (p - k) * (-1) ** k / (p + k + 1) for k in range(p + 1)]
        return depth**p * polynomial(depth, [0, *terms]) / total

    def log_moment(self, power: int) -> float:
        return _log_beta((power + 1) / 2, self.degree + 1) - math.log(2)

    def draw_radii(self, key: Array, shape: Shape, dimension: int, dtype: Any) -> Array:
        return jnp.sqrt(_beta_draws(key, shape, dtype, dimension / 2, self.degree + 1))


class Triangular(_Compact):
    has_cusp = True

    def profile(self, squares: Array) -> Array:
        return jnp.where(squares < 1, 1 - radius(squares), 0)

    def pull(self, squares: Array) -> Array:
        return jnp.where(squares < 1, 1 / radius(squares), 0)

    def _mass_at_edge(self, depth: Array) -> Array:
        return depth**2 / 2

    def log_moment(self, power: int) -> float:
        return _log_beta(power + 1, 2)

    def draw_radii(self, key: Array, shape: Shape, dimension: int, dtype: Any) -> Array:
        return _beta_draws(key, shape, dtype, dimension, 2)


class Cosine(_Compact):
    """`cos(pi r / 2)`."""

    def profile(self, squares: Array) -> Array:
        return jnp.sin(math.pi / 2 * Triangular().profile(squares))

    def pull(self, squares: Array) -> Array:
        r = radius(jnp.minimum(squares, 1))
        return jnp.where(squares < 1, math.pi / 2 * jnp.sin(math.pi / 2 * r) / r, 0)

    def _mass_at_edge(self, depth: Array) -> Array:
        return jnp.sin(math.pi / 4 * depth) ** 2

    def log_moment(self, power: int) -> float:
        """By the series of `sin(pi (1 - r) / 2)`, whose terms shrink from the first."""
        terms = ((-1) ** (n // 2) * (math.pi / 2) ** n / math.perm(power + n + 1, n + 1)
                 for n in range(1, 31, 2))  # fmt: skip
        return math.log(sum(terms))

    def draw_radii(self, key: Array, shape: Shape, dimension: int, dtype: Any) -> Array:
        """By rejection from the triangular kernel, which accepts at least 2 / pi of the time."""

        def retry(state: tuple[Array, Array]) -> tuple[Array, Array]:
            key, radius_key, test_key = jax.random.split(state[0], 3)
            r = Triangular().draw_radii(radius_key, shape, dimension, dtype)
            is_kept = jax.random.uniform(test_key, shape, dtype) < jnp.sinc((1 - r) / 2)
            return key, jnp.where((state[1] < 0) & is_kept, r, state[1])

        start = key, jnp.full(shape, -1, dtype)
        return lax.while_loop(lambda state: (state[1] < 0).any(), retry, start)[1]


KERNELS: dict[str, Kernel] = {
    "gaussian": Gaussian(),
    "epanechnikov": Polynomial(1),
    "uniform": Polynomial(0),
    "triangular": Triangular(),
    "biweight": Polynomial(2),
    "triweight": Polynomial(3),
    "cosine": Cosine(),
    "exponential": Exponential(),
}
