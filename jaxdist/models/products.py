"""Products of designs with coefficients and with each other, for many data sets.

A design has shape `(rows, 1 or columns, terms)`, and must be finite in the rows that are absent.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxdist.core.observations import GroupedObservations, Observations
from jaxdist.core.sharding import num_devices
from jaxdist.special.linalg import matmul
from jaxdist.special.platform import by_platform

# Up to this many terms, or pairs of terms, each is written out.
_FEW_TERMS, _FEW_PAIRS = 6, 16
# A product adds its terms in long runs, and a tile of rows stays in the cache.
_TILE_ROWS = {"cpu": 2**12, "accelerator": 2**16}
_MAX_PAIR_VALUES = 2**22


def _is_shared(data: Observations, *designs: Array) -> bool:
    return not isinstance(data, GroupedObservations) and all(x.shape[1] == 1 for x in designs)


def combine(data: Observations, design: Array, coefficients: Array) -> Array:
    """`X b` for each observation, from coefficients of shape `(sets, terms)`."""
    size = design.shape[-1]
    if size <= _FEW_TERMS:
        terms = [design[..., j] * data.spread(coefficients[:, j]) for j in range(size)]
        return sum(terms[1:], terms[0])
    if _is_shared(data, design):
        return matmul(design[:, 0], coefficients.T)
    return (design * data.spread(coefficients)).sum(-1)


def transform(data: Observations, design: Array, matrices: Array) -> Array:
    """`X M` for each observation, from matrices of shape `(sets, terms, terms)`."""
    size = design.shape[-1]
    if size * size <= _FEW_PAIRS:
        return jnp.stack([combine(data, design, matrices[..., j]) for j in range(size)], -1)
    if data.num_sets == 1:
        return matmul(design[:, 0], matrices[0])[:, None]
    return data.transform(matrices.mT, jnp.broadcast_to(design, (*data.values.shape, size)))


def cross_products(
    data: Observations, factor: Array, left: Array | None, right: Array | None = None
) -> Array:
    """Each data set's total of `factor left right^T`. None stands for one column of ones."""
    if left is None and right is None:
        return data.total(factor)[:, None, None]
    ones = jnp.ones((data.length, 1, 1), factor.dtype)
    left, right = ones if left is None else left, ones if right is None else right
    sizes, is_shared = (left.shape[-1], right.shape[-1]), _is_shared(data, left, right)
    num_pairs = sizes[0] * sizes[1]
    if not is_shared and num_pairs <= _FEW_PAIRS:
        terms = [left[..., i] * right[..., j] * factor for i, j in _entries(*sizes)]
        return jnp.stack(data.totals(terms), -1).reshape(-1, *sizes)
    if isinstance(data, GroupedObservations):  # So that no observation holds a whole matrix.
        rows = lax.map(lambda x: data.total((x * factor)[..., None] * left), jnp.moveaxis(right, 2, 0))
        return jnp.moveaxis(rows, 0, -1)

    most = min(by_platform(**_TILE_ROWS), max(_MAX_PAIR_VALUES // num_pairs, 64))
    by_pairs = is_shared and data.num_sets >= min(sizes)

    def product(factor: Array, left: Array, right: Array) -> Array:
        if by_pairs:  # One product serves every data set.
            pairs = (left[:, 0, :, None] * right[:, 0, None, :]).reshape(len(left), num_pairs)
            return matmul(factor.T, pairs).reshape(-1, *sizes)
        scaled = factor[..., None] * right
        if left.shape[1] == 1:
            return jnp.einsum("ri,rsj->sij", left[:, 0], scaled, precision="highest")
        return jnp.einsum("rsi,rsj->sij", left, scaled, precision="highest")

    # A slice of rows would gather sharded data onto one device.
    if data.length <= most or num_devices(data) > 1:
        by_pairs &= data.length <= most
        return product(data.weighted(factor), left, right)
    return _by_tiles(product, most, data.weighted(factor), left, right)


def _entries(height: int, width: int) -> list[tuple[int, int]]:
    return [(i, j) for i in range(height) for j in range(width)]


def _by_tiles(product: Any, size: int, factor: Array, left: Array, right: Array) -> Array:
    """The last tile overlaps the one before it, since padding would copy the design."""

    def add(total: Array, first: Array) -> tuple[Array, None]:
        start = jnp.minimum(first, len(factor) - size)
        own, *designs = (lax.dynamic_slice_in_dim(x, start, size) for x in (factor, left, right))
        is_new = start + jnp.arange(size, dtype=first.dtype) >= first
        return total + product(jnp.where(is_new[:, None], own, 0), *designs), None

    zeros = jnp.zeros((factor.shape[1], left.shape[-1], right.shape[-1]), factor.dtype)
    return lax.scan(add, zeros, jnp.arange(0, len(factor), size))[0]
