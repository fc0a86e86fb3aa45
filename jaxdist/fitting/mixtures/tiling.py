"""Cut a problem's data sets into the tiles that an EM step works through."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.core.exponential_family import ExponentialFamily
from jaxdist.core.observations import Observations
from jaxdist.core.statistics import Moments
from jaxdist.fitting.mixtures.steps import DataSet, Rows
from jaxdist.fitting.problem import Problem

# Values in one tile, counting every start and component. A CPU tile stays in cache.
_CPU_TILE_VALUES = 2**19
_ACCELERATOR_TILE_VALUES = 2**27
# Tiles merge one after another, so rounding limits their number.
_MAX_TILES = 1024
_MIN_TILE_ROWS = 256


def _centre_and_unit(values: Array, weights: Array) -> tuple[Array, Array]:
    moments = Moments.of(Observations(values, weights, weights > 0))
    return moments.mean, jnp.where(moments.stddev > 0, moments.stddev, 1)


def _points(problem: Problem, weights: Array) -> Array:
    """Where the seeds are placed: the first sufficient statistic, in its own standard units."""
    values = problem.data.values
    if issubclass(problem.family, ExponentialFamily):
        law = problem.law(problem.data, problem.neutral() | problem.fixed)
        values = law._sufficient_statistics(values)[0]  # type: ignore[attr-defined]
    values = values.reshape(*weights.shape, -1)
    centre, unit = _centre_and_unit(values, weights)
    return (values - centre[None]) / unit[None]


def _num_tiles(problem: Problem, copies: int) -> int:
    if not problem.has_statistics:
        return 1
    values = problem.data.values
    budget = _CPU_TILE_VALUES if jax.default_backend() == "cpu" else _ACCELERATOR_TILE_VALUES
    most = min(_MAX_TILES, len(values) // _MIN_TILE_ROWS)
    return max(min(math.ceil(values.size * copies / budget), most), 1)


def tiled(problem: Problem, entries: int, components: int, starts: int) -> tuple[DataSet, Any]:
    """The data sets along a first axis, and the family's features for each, if it has any."""
    data = problem.data
    num_rows, num_sets = len(data.values), data.num_sets // entries

    def by_entry(x: Array) -> Array:
        x = jnp.broadcast_to(x, (num_rows, data.num_sets, *x.shape[2:]))
        return x.reshape(num_rows, num_sets, entries, *x.shape[2:])

    weights = jnp.ones((1, 1), data.values.dtype) if data.weights is None else data.weights
    weights = by_entry(
        weights if data.present is None else jnp.where(data.present, weights, 0)
    ).min(2)
    values, covariates = jax.tree.map(by_entry, (data.values, data.covariates))
    num_tiles = _num_tiles(problem, components * starts)
    length = -(-num_rows // num_tiles)

    def cut(x: Array, mode: str) -> Array:
        """Strided, since contiguous tiles of a sharded axis would each lie on one device."""
        x = jnp.pad(x, [(0, length * num_tiles - num_rows)] + [(0, 0)] * (x.ndim - 1), mode)
        return x.reshape(length, num_tiles, *x.shape[1:]).swapaxes(0, 2)

    rows = Rows(values, weights, covariates, _points(problem, weights))
    tiles = jax.tree.map(lambda x: cut(x, "edge"), rows)._replace(weights=cut(weights, "constant"))
    fixed = jax.tree.map(lambda x: x.reshape(num_sets, entries, *x.shape[1:]), problem.fixed)
    features = None
    if problem.has_statistics and entries == 1:
        features = problem.family._features(*_centre_and_unit(values[:, :, 0], weights))  # type: ignore[attr-defined]
    return DataSet(tiles, fixed, problem.family, components, data.num_categories), features
