"""Batched matrix algebra at full precision.

Float32 products default to TF32 on GPUs and to bfloat16 on TPUs, so each one here asks for more.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from jaxdist.special.derivatives import divide

# Small matrices are written out in scalars. LAPACK is slow on a large batch of them, and in
# jaxlib 0.10 such calls deadlock if they take up all of the CPU's threads at once.
_MAX_UNROLLED_SIZE = 4
# On the CPU a batched product takes a microsecond for each matrix, however small.
_MANY_MATRICES, _SMALL_MATRIX = 256, 8


def matmul(a: Array, b: Array) -> Array:
    is_stack = a.ndim == b.ndim == 3 and len(a) == len(b) >= _MANY_MATRICES
    if is_stack and 0 < max(*a.shape[1:], b.shape[2]) <= _SMALL_MATRIX and a.shape[2]:
        terms = [a[:, :, k, None] * b[:, None, k] for k in range(a.shape[2])]
        return sum(terms[1:], terms[0])
    return jnp.matmul(a, b, precision="highest")


def matvec(matrix: Array, vector: Array) -> Array:
    return jnp.einsum("...ij,...j->...i", matrix, vector, precision="highest")


def dot(a: Array, b: Array) -> Array:
    """Along the last axis. jaxlib 0.10 can sum a broadcast product wrongly, so none is summed."""
    if not 0 < a.shape[-1] <= _SMALL_MATRIX:
        return jnp.einsum("...i,...i->...", a, b, precision="highest")
    terms = [a[..., i] * b[..., i] for i in range(a.shape[-1])]
    return sum(terms[1:], terms[0])


def diagonal(matrix: Array) -> Array:
    if (
        0 < matrix.shape[-1] <= _MAX_UNROLLED_SIZE
    ):  # Slices fuse with their use, and a gather does not.
        return jnp.stack([matrix[..., i, i] for i in range(matrix.shape[-1])], -1)
    return jnp.diagonal(matrix, axis1=-2, axis2=-1)


def scan_columns(step: Callable[[Any, Any], Any], state: Any, count: int) -> tuple[Any, Any]:
    """`lax.scan` over the indices of a matrix's columns. A few are written out."""
    if count > _MAX_UNROLLED_SIZE:
        return lax.scan(step, state, jnp.arange(count))
    found = []
    for j in range(count):
        state, own = step(state, j)
        found.append(own)
    return state, jax.tree.map(lambda *each: jnp.stack(each), *found)


def identity_like(matrix: Array) -> Array:
    return jnp.broadcast_to(jnp.eye(matrix.shape[-1], dtype=matrix.dtype), matrix.shape)


def gram(factor: Array) -> Array:
    return matmul(factor, factor.mT)


@jax.jit
def cholesky(matrix: Array) -> Array:
    """The lower factor of the symmetric part. It is NaN unless that is positive definite."""
    size = matrix.shape[-1]
    if size > _MAX_UNROLLED_SIZE:
        return jnp.linalg.cholesky(matrix)
    rows = [[jnp.zeros_like(matrix[..., 0, 0])] * size for _ in range(size)]
    for i, j in zip(*np.tril_indices(size), strict=True):
        rest = matrix[..., i, j] / 2 + matrix[..., j, i] / 2
        rest -= sum(rows[i][k] * rows[j][k] for k in range(j))
        rows[i][j] = divide(rest, rows[j][j]) if i > j else jnp.sqrt(rest)
    factor = jnp.stack([jnp.stack(row, -1) for row in rows], -2)
    is_definite = (diagonal(factor) > 0).all(-1)[..., None, None]
    return jnp.tril(jnp.where(is_definite, factor, jnp.nan))


def solve_lower(factor: Array, vector: Array) -> Array:
    """Solve `factor @ x = vector`. Vectors that share a factor are solved together."""
    return solve_lower_matrix(factor, vector[..., None])[..., 0]


@jax.jit
@functools.partial(jnp.vectorize, signature="(d,d),(d,k)->(d,k)")
def solve_lower_matrix(factor: Array, matrix: Array) -> Array:
    if len(factor) > _MAX_UNROLLED_SIZE:
        return solve_triangular(factor, matrix, lower=True)
    rows: list[Array] = []
    for i, row in enumerate(matrix):
        rows.append(divide(row - sum(factor[i, k] * rows[k] for k in range(i)), factor[i, i]))
    return jnp.stack(rows)


def invert_lower(factor: Array) -> Array:
    return solve_lower_matrix(factor, identity_like(factor))


def log_diagonal_sum(factor: Array) -> Array:
    """The log determinant of a triangular matrix."""
    return jnp.log(diagonal(factor)).sum(-1)


def triangularize(columns: Array) -> Array:
    """The Cholesky factor of `columns @ columns.T`, by QR, which does not square the condition."""
    factor = jnp.linalg.qr(columns.mT, mode="r").mT
    return factor * jnp.where(diagonal(factor) < 0, -1, 1)[..., None, :]


def cholesky_of_inverse(matrix: Array) -> Array:
    """The Cholesky factor of the inverse, without forming it: factor in reverse order."""
    upper = jnp.flip(cholesky(jnp.flip(matrix, (-2, -1))), (-2, -1))
    return invert_lower(upper.mT)


def inverse_from_cholesky(factor: Array) -> Array:
    return gram(invert_lower(factor).mT)


def row_norms(matrix: Array) -> Array:
    """Each row's length, scaled so that the squares neither overflow nor underflow."""
    largest = lax.stop_gradient(abs(matrix).max(-1))
    unit = jnp.where(largest > 0, largest, 1.0)
    return unit * jnp.sqrt(((matrix / unit[..., None]) ** 2).sum(-1))


def with_diagonal(matrix: Array, entries: Array) -> Array:
    return jnp.where(identity_like(matrix) == 1, entries[..., None], matrix)


def diagonal_matrix(entries: Array) -> Array:
    return with_diagonal(jnp.zeros(entries.shape + entries.shape[-1:], entries.dtype), entries)


def reversed_inverse(factor: Array) -> Array:
    """The Cholesky factor of the inverse with its rows and columns reversed. It undoes itself."""
    return jnp.flip(invert_lower(factor).mT, (-2, -1))


def rank_tolerance(factor: Array, centre: Array) -> Array:
    """What rounding alone would leave on the factor's diagonal, for data around `centre`."""
    rounding = 8 * factor.shape[-1] * row_norms(factor) + abs(centre) / 2
    return jnp.finfo(factor.dtype).eps * rounding


def has_full_rank(factor: Array, centre: Array) -> Array:
    """Whether no entry is predicted by the others to within rounding."""
    return (diagonal(factor) > rank_tolerance(factor, centre)).all(-1)


def norm(vector: Array) -> Array:
    """The length, with a zero gradient and not a NaN at the origin."""
    is_zero, is_infinite = (vector == 0).all(-1), jnp.isinf(vector).any(-1)
    length = row_norms(jnp.where((is_zero | is_infinite)[..., None], 1.0, vector))
    return jnp.where(is_zero, 0.0, jnp.where(is_infinite, jnp.inf, length))
