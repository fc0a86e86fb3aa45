"""The formulas of a single kernel density estimate. Points are rows, also in one dimension."""

import dataclasses
import functools
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxdist.core.arrays import Shape, with_trailing
from jaxdist.core.statistics import Moments
from jaxdist.nonparametric import binning, climbing, metric
from jaxdist.nonparametric.kernels import Kernel
from jaxdist.nonparametric.pairs import Cloud, a_counted_point, by_tiles
from jaxdist.nonparametric.reflection import Box, over_images
from jaxdist.nonparametric.samples import Sample
from jaxdist.nonparametric.sums import log_sum
from jaxdist.special import linalg
from jaxdist.special.elementary import complementary_logs

# Quadrature panels on each side of a kernel. A fold puts a corner in one, so they must be short.
_PANELS, _PANELS_IF_FOLDED = 32, 128


@dataclasses.dataclass(frozen=True)
class Smoothed:
    kernel: Kernel
    sample: Sample
    scale: Array
    low: Array
    high: Array
    is_bounded: bool

    @property
    def dimension(self) -> int:
        return self.sample.dimension

    @property
    def box(self) -> Box:
        return Box.of(self.low, self.high)

    @property
    def _cloud(self) -> Cloud:
        return Cloud.of(*self.sample, self.scale)

    @property
    def _widths(self) -> Array:
        return metric.axis_widths(self.scale, self.dimension)

    def _reach(self, level: float | None = None) -> Array:
        level = level or float(jnp.finfo(self.scale.dtype).eps) / 4
        return self.kernel.reach(level, self.dimension) * self._widths

    def extent(self, level: float | None = None) -> tuple[Array, Array]:
        """The box outside which every kernel is below `level` times its peak."""
        (least, most), reach = self.sample.extent(), self._reach(level)
        return jnp.maximum(self.low, least - reach), jnp.minimum(self.high, most + reach)

    def copies(self) -> tuple[Array, Array]:
        return self.box.copies_within(self._reach())

    def log_density(self, x: Array) -> Array:
        sum_at = functools.partial(log_sum, self.kernel.term, self._cloud)
        if self.is_bounded:
            none = jnp.full(len(x), -jnp.inf, x.dtype)
            logs = over_images(lambda s, k: sum_at(self.box.image(k, x), s), none, *self.copies())
        else:
            logs = sum_at(x)
        log_volume = metric.log_volume(self.scale, self.dimension)
        return logs - (log_volume + self.kernel.log_integral(self.dimension))

    def free_log_tails(self, x: Array) -> tuple[Array, Array]:
        """Those of the density before it is folded."""
        lower, upper = (log_sum(self.kernel.tail_term(sign), self._cloud, x) for sign in (1, -1))
        return complementary_logs(lower, upper)

    def draw(self, levels: Array, key: Array) -> Array:
        """A draw from the kernel of the point that each uniform level picks."""
        noise = self.kernel.draw(key, levels.shape, self.dimension, levels.dtype)
        centres = self.sample.points[self.sample.index_at(levels)]
        return self.box.fold(centres + metric.colour(self.scale, noise))

    def average(
        self, function: Callable[[Array], Array], origin: Array | float = 0.0, is_even: bool = False
    ) -> Array:
        """The mean of `function(X - origin)`, if that does not mix the entries of a row.

        A function that `is_even` about the bounds, as the density is, has no corner when folded.
        """
        (points, weights), dtype = self.sample, self.scale.dtype
        panels = _PANELS_IF_FOLDED if self.is_bounded and not is_even else _PANELS
        nodes, shares = self.kernel.axis_rule(self.dimension, panels, dtype)
        box, offsets = Box.of(self.low - origin, self.high - origin), jnp.outer(nodes, self._widths)

        def over_kernels(centres: Array) -> Array:
            x = (centres[:, None] + offsets[None]).reshape(-1, self.dimension)
            values = function(box.fold(x)).astype(dtype)
            values = values.reshape(len(centres), len(nodes), *values.shape[1:])
            return (with_trailing(shares[None], values.ndim) * values).sum(1)

        centres = jnp.where(weights[:, None] > 0, points, a_counted_point(points, weights)[None])
        centres -= jnp.broadcast_to(origin, centres.shape)
        averages = by_tiles(over_kernels, centres, cost=offsets.size)
        return (with_trailing(weights, averages.ndim) * averages).sum(0)

    def mean_and_stddev(self) -> tuple[Array, Array]:
        moments, blur = Moments.of(self.sample.observations), self.kernel.stddev(self.dimension)
        mean, stddev = moments.mean[0], jnp.hypot(moments.stddev[0], blur * self._widths)
        if not self.is_bounded:
            return mean, stddev
        origin, unit = lax.stop_gradient((mean, stddev))
        first, second = self.average(
            lambda x: jnp.stack([x / unit[None], (x / unit[None]) ** 2], 1), origin
        )
        return origin + unit * first, unit * jnp.sqrt(second - first**2)

    def free_covariance(self) -> Array:
        data = self.sample.observations
        moments, identity = Moments.of(data), jnp.eye(self.dimension, dtype=self.scale.dtype)
        scatter = data.mean_outer((data.values - moments.mean[None]) - moments.residual[None])
        factor = metric.colour(self.scale, identity).T * self.kernel.stddev(self.dimension)
        return scatter[0] + linalg.gram(factor)

    def free_mode(self) -> Array:
        """The highest of the peaks that the points climb to."""
        origin, cloud = climbing.near_zero(self.sample, self.scale)
        seeds, counts = self.sample.points - origin[None], self.sample.weights > 0
        limits = climbing.MAX_STEPS, climbing.default_tolerance(seeds.dtype)
        peaks = climbing.climb(self.kernel, cloud, seeds, counts, *limits)[0].positions
        best = peaks[climbing.log_heights(self.kernel, cloud, peaks, counts).argmax()]
        return origin + climbing.as_modes(self.kernel, cloud, best[None])[0]

    def grid(self, sizes: Shape) -> tuple[tuple[Array, ...], Array, Array]:
        """The axes, the density, and the widest cell in standard deviations of the kernel."""
        low, high = lax.stop_gradient(self.extent(binning.EDGE_LEVEL))
        box, reach = Box.of(low, high), self._reach() if self.is_bounded else None
        density = binning.smoothed_bins(self.kernel, self.sample, self.scale, box, sizes, reach)
        axes = tuple(jnp.linspace(a, b, n) for a, b, n in zip(low, high, sizes, strict=True))
        cell = jnp.diag(box.width / (jnp.array(sizes, low.dtype) - 1))
        widest = linalg.norm(metric.whiten(lax.stop_gradient(self.scale), cell)).max()
        return axes, density, widest / self.kernel.stddev(self.dimension)
