"""SciPy's sparse matrices, which are made dense a block of columns at a time."""

import sys
from typing import Any

from jaxdist.core.arrays import as_numbers

# Of one dense block. It takes 32 MB in float32.
BLOCK_VALUES = 2**23


def is_sparse(value: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # Whoever holds such a matrix has imported it.
    return sparse is not None and sparse.issparse(value)


def read_sparse(matrix: Any) -> Any:
    """A matrix that is no larger than a block becomes an array."""
    if matrix.ndim != 2 or matrix.shape[0] * matrix.shape[1] <= BLOCK_VALUES:
        return as_numbers(matrix.toarray(), "data")
    as_numbers(matrix.dtype.type(0), "data")
    return matrix
