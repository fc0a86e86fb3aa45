"""The bandwidth rules. Each gives the scale of a Gaussian kernel, as `metric` takes it."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdist.bijectors.roots import as_root
from jaxdist.core.statistics import Moments, VectorMoments
from jaxdist.nonparametric.binning import linear_bins
from jaxdist.nonparametric.kernels import KERNELS
from jaxdist.nonparametric.pairs import Cloud
from jaxdist.nonparametric.samples import Sample
from jaxdist.nonparametric.sums import log_sum, nearest
from jaxdist.special import linalg

_HALVINGS = 20


def _unbiased(sample: Sample) -> Array:
    """Turns a standard deviation's divisor from `n` to `n - 1`."""
    return lax.rsqrt((sample.weights * (1 - sample.weights)).sum())


def _stddevs(sample: Sample) -> Array:
    return Moments.of(sample.observations).stddev[0] * _unbiased(sample)


def _spread(sample: Sample) -> Array:
    """The factor of the covariance, or zero if the points lie in a plane."""
    if sample.dimension == 1:
        return _stddevs(sample)[0]
    moments = jax.tree.map(lambda x: x[0], VectorMoments.of(sample.observations))
    has_rank = linalg.has_full_rank(moments.factor, moments.mean)
    return jnp.where(has_rank, moments.factor * _unbiased(sample), 0)


def scott(sample: Sample) -> Array:
    return _spread(sample) * sample.effective_size ** (-1 / (sample.dimension + 4))


def silverman(sample: Sample) -> Array:
    return scott(sample) * (4 / (sample.dimension + 2)) ** (1 / (sample.dimension + 4))


def _by_axis(rule: Callable[[Array, Array, Array, Array], Array], sample: Sample) -> Array:
    """Apply `rule(sorted_values, weights, stddev, count)`. Values of weight zero come last."""

    def along(column: tuple[Array, Array]) -> Array:
        values, stddev = column
        largest = jnp.where(sample.weights > 0, values, -jnp.inf).max()
        # The order of tied values' weights moves the quartiles, so padding must not change it.
        values, weights = lax.sort(
            (jnp.where(sample.weights > 0, values, jnp.inf), sample.weights), is_stable=True
        )
        return rule(jnp.where(weights > 0, values, largest), weights, stddev, sample.effective_size)

    widths = lax.map(along, (sample.points.T, _stddevs(sample)))
    return widths[0] if sample.dimension == 1 else widths


def _robust_stddev(values: Array, weights: Array, stddev: Array, normal_range: float) -> Array:
    """The lesser of two estimates. With equal weights the quartiles are R's default ones."""
    units = weights / weights.max()
    ranks = jnp.cumsum(units) - units / 2 - units[0] / 2
    last = jnp.where(weights > 0, ranks, 0).max()
    # Differences first, since quartiles far from zero would be rounded before they cancel.
    centred = values - lax.stop_gradient(values[jnp.searchsorted(ranks, last / 2)])
    lower, upper = jnp.interp(last * jnp.array([0.25, 0.75], values.dtype), ranks, centred)
    return jnp.where(upper > lower, jnp.minimum(stddev, (upper - lower) / normal_range), stddev)


def nrd0(sample: Sample) -> Array:
    def rule(values: Array, weights: Array, stddev: Array, count: Array) -> Array:
        return 0.9 * _robust_stddev(values, weights, stddev, 1.34) * count**-0.2

    return _by_axis(rule, sample)


def _falling_root(equation: Callable[..., Array], inputs: Any, low: Array, high: Array) -> Array:
    """Where `equation(inputs, x)` falls through zero, with its implicit derivative."""
    still, ends = lax.stop_gradient((inputs, (low, high)))

    def halve(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        is_below = equation(still, middle) > 0
        return jnp.where(is_below, middle, ends[0]), jnp.where(is_below, ends[1], middle)

    low, high = lax.fori_loop(0, _HALVINGS, halve, ends)
    return as_root(equation, inputs, (low + high) / 2)


def _roughness(spectrum: tuple[Array, Array, Array], derivative: int, width: Array) -> Array:
    """The integral of a squared derivative of the density, from all pairs at this pilot width.

    In frequencies, every term is positive. The same sum over pairs cancels.
    """
    frequencies, power, _ = spectrum
    return (
        power * frequencies ** (2 * derivative) * jnp.exp(-((frequencies * width) ** 2) / 2)
    ).sum()


def _plug_in_excess(spectrum: tuple[Array, Array, Array], log_width: Array) -> Array:
    count = spectrum[2]
    second = _roughness(spectrum, 2, 1.24 * count ** (-1 / 7))
    third = _roughness(spectrum, 3, 1.23 * count ** (-1 / 9))
    pilot = 1.357 * (second / third) ** (1 / 7) * jnp.exp(5 / 7 * log_width)
    return -jnp.log(2 * math.sqrt(math.pi) * count * _roughness(spectrum, 2, pilot)) / 5 - log_width


def sheather_jones(sample: Sample) -> Array:
    """The solve-the-equation rule of Sheather and Jones (1991), with R's constants."""
    size = min(max(2 ** math.ceil(math.log2(16 * len(sample.points))), 2**15), 2**20)

    def rule(values: Array, weights: Array, stddev: Array, count: Array) -> Array:
        unit = _robust_stddev(values, weights, stddev, 1.349)
        # No pilot kernel spans a wider gap. Closing those keeps outliers from widening the bins.
        widest = lax.stop_gradient(12 * count ** (-1 / 9))
        gaps = jnp.minimum(jnp.diff(values, prepend=values[:1]) / unit, widest)
        positions = jnp.cumsum(gaps)
        length = lax.stop_gradient(positions[-1]) + widest
        bins = linear_bins(positions[:, None] * (size / length), weights, (size,))
        transform = jnp.fft.rfft(bins)
        harmonics = jnp.arange(len(transform), dtype=values.dtype)
        # Linear binning blurs with a triangle, whose transform is divided out.
        power = (transform.real**2 + transform.imag**2) / jnp.sinc(harmonics / size) ** 4
        spectrum = 2 * math.pi / length * harmonics, power * 2 / length * count / (count - 1), count
        # Tied data has several roots. Steps down from an oversmoothed width find the largest.
        still, step = lax.stop_gradient(spectrum), math.log(1.25)
        top = jnp.log(2 * still[2] ** -0.2)
        low = lax.while_loop(
            lambda x: (_plug_in_excess(still, x) < 0) & (x > top - 20), lambda x: x - step, top
        )
        return unit * jnp.exp(_falling_root(_plug_in_excess, spectrum, low, low + step))

    return _by_axis(rule, sample)


def _left_out_likelihood(inputs: tuple[Sample, Array], log_factor: Array) -> Array:
    (points, weights), spread = inputs
    cloud, own = Cloud.of(points, weights, spread * jnp.exp(log_factor)), jnp.arange(len(points))
    logs = log_sum(KERNELS["gaussian"].term, cloud, points, skipped=own)
    return jnp.where(weights > 0, weights * logs, 0).sum() - points.shape[1] * log_factor


def _left_out_slope(inputs: tuple[Sample, Array], x: Array) -> Array:
    return jax.jvp(lambda x: _left_out_likelihood(inputs, x), (x,), (jnp.ones_like(x),))[1]


def cross_validated(sample: Sample) -> Array:
    """The multiple of the data's spread with the best leave-one-out likelihood.

    At a maximum, `d h**2` is an average of squared distances. So `h` is no less than the nearest
    neighbours give, and no more than all pairs do. It is zero if every point has a twin.
    """
    inputs = sample, _spread(sample)
    still = (points, weights), spread = lax.stop_gradient(inputs)
    squares = nearest(points, weights, spread, points, 1, jnp.arange(len(points)))[0]
    least = jnp.log(jnp.where(weights > 0, weights * squares, 0).sum() / sample.dimension) / 2
    grid = jnp.linspace(least - 0.1, jnp.maximum(least, math.log(2) / 2) + 0.1, 16)
    best = lax.map(lambda x: _left_out_likelihood(still, x), grid).argmax()
    ends = grid[jnp.maximum(best - 1, 0)], grid[jnp.minimum(best + 1, len(grid) - 1)]
    factor = jnp.exp(_falling_root(_left_out_slope, inputs, *ends))
    return jnp.where(jnp.isfinite(least), inputs[1] * factor, 0)


RULES: dict[str, Callable[[Sample], Array]] = {
    "scott": scott,
    "silverman": silverman,
    "nrd0": nrd0,
    "sheather_jones": sheather_jones,
    "cv": cross_validated,
}
