"""Cut a problem's data sets into the tiles that an EM step works through."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.core.exponential_family import ExponentialFamily
from jaxdist.core.observations import Observations
from jaxdist.core.statistics import Moments
from jaxdist.core.tiles import Tiling
from jaxdist.models.problem import Problem
from jaxdist.solvers.em.steps import DataSet, Rows
from jaxdist.special.platform import by_platform

# Values in one tile, counting every start and component.
_TILE_VALUES = {"cpu": 2**20, "accelerator": 2**27}
# Tiles merge one after another, so rounding limits their number.
_MAX_TILES = 1024
_MIN_TILE_ROWS = 256
# Steps through so few take less time than compiling a quicker way.
_FEW_VALUES = 2**14


def _centre_and_unit(values: Array, weights: Array) -> tuple[Array, Array]:
    moments = Moments.of(Observations(values, weights, weights > 0))
    return moments.mean, jnp.where(moments.stddev > 0, moments.stddev, 1)


def _points(problem: Problem, weights: Array) -> Array:
    """Where the seeds are placed: the first sufficient statistic, in its own standard units."""
    values, law = problem.data.values, problem.law(problem.neutral())
    if isinstance(law, ExponentialFamily):
        values = law._sufficient_statistics(values)[0]
    values = values.reshape(*weights.shape, -1)
    centre, unit = _centre_and_unit(values, weights)
    return (values - centre[None]) / unit[None]


def _tiling(problem: Problem, copies: int) -> Tiling:
    values = problem.data.values
    if not problem.has_statistics:
        return Tiling.of(values, 0, len(values))
    # Statistics of vectors hold the products of their entries.
    width = math.prod(values.shape[2:])
    per_row = values.shape[1] * width * max(copies, width // 2)
    rows = by_platform(**_TILE_VALUES) // max(per_row, 1)
    return Tiling.of(values, 0, max(rows, _MIN_TILE_ROWS, len(values) // _MAX_TILES))


def tiled(
    problem: Problem, entries: int, components: int, starts: int
) -> tuple[DataSet, Rows, Any]:
    """The data sets along a first axis, their uncut rows, and the family's features, if any."""
    data = problem.data
    num_rows, num_sets = len(data.values), data.num_sets // entries

    def by_entry(x: Array) -> Array:
        x = jnp.broadcast_to(x, (num_rows, data.num_sets, *x.shape[2:]))
        return x.reshape(num_rows, num_sets, entries, *x.shape[2:])

    weights = jnp.ones((1, 1), data.values.dtype) if data.weights is None else data.weights
    weights = by_entry(
        weights if data.present is None else jnp.where(data.present, weights, 0)
    ).min(2)
    values, fixed_by_row = jax.tree.map(by_entry, (data.values, data.fixed_by_row))
    tiling = _tiling(problem, components * starts)

    def cut(x: Array, padding: str) -> Array:
        return jnp.moveaxis(tiling.split(x, 0, padding), 2, 0)

    rows = Rows(values, weights, fixed_by_row, _points(problem, weights))
    tiles = jax.tree.map(lambda x: cut(x, "edge"), rows)._replace(weights=cut(weights, "constant"))
    fixed = jax.tree.map(lambda x: x.reshape(num_sets, entries, *x.shape[1:]), problem.fixed)
    features = None
    if problem.has_statistics and entries == 1 and values.size * starts * components > _FEW_VALUES:
        features = problem.model.features(*_centre_and_unit(values[:, :, 0], weights))
    rows = jax.tree.map(lambda x: x.swapaxes(0, 1), rows)
    return DataSet(tiles, fixed, problem.model, components, data.num_categories), rows, features
