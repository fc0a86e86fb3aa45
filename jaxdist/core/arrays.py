"""Turn what users hold into float arrays."""

from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Shape = tuple[int, ...]
# Still on the host if it came from there, so that it can be checked without a device.
Numbers = Array | np.ndarray | float


def is_traced(value: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def as_numbers(value: Any, what: str) -> Numbers:
    """Read a scalar, list, array or data frame column. Missing values become NaN."""
    if type(value) in (float, int, bool):
        return float(value)
    if value is None:
        raise ValueError(f"{what} must be numbers, but got None.")
    try:
        numbers = _read(value)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must be a rectangular array of numbers: {error}") from None
    kinds = (jnp.floating, jnp.integer, jnp.bool_)
    if not any(jnp.issubdtype(numbers.dtype, kind) for kind in kinds):
        raise ValueError(f"{what} must be real numbers, but got values of type {numbers.dtype}.")
    return numbers


def _read(value: Any) -> Array | np.ndarray:
    if isinstance(value, jax.Array):
        return value
    if isinstance(value, list | tuple) and is_traced(value):
        return jnp.asarray(value)
    if isinstance(value, np.ma.MaskedArray):
        return np.ma.filled(value.astype(float), np.nan)
    array = np.asarray(value)
    if array.dtype != object:
        return array
    floats = [np.nan if is_missing(item) else float(item) for item in array.flat]
    return np.reshape(floats, array.shape)


def is_missing(item: Any) -> bool:
    """Whether an object is None, or unequal to itself as NaN, NaT and pandas' NA are."""
    same = item == item
    return item is None or not (same is True or same is np.True_)


def is_weak(value: Numbers) -> bool:
    """Whether a value leaves the choice of float type to the others."""
    return (
        isinstance(value, float)
        or not jnp.issubdtype(value.dtype, jnp.floating)
        or getattr(value, "weak_type", False)
    )


def float_dtype(values: Iterable[Numbers]) -> np.dtype:
    """The type to compute in: the widest float among the values, and at least float32."""
    sizes = [value.dtype.itemsize for value in values if not is_weak(value)]  # type: ignore[union-attr]
    return jax.dtypes.canonicalize_dtype(np.float64 if max(sizes, default=8) >= 8 else np.float32)


def cast_on_host(value: Numbers, dtype: np.dtype) -> Array | np.ndarray:
    """Cast host values now, before JAX can wrap large integers. Leave the rest to `jit`."""
    if isinstance(value, jax.Array):
        return value
    with np.errstate(over="ignore"):
        return np.asarray(value, dtype)


def with_rank(x: Array, rank: int) -> Array:
    """Add leading axes, so that nothing relies on implicit rank promotion."""
    return jnp.expand_dims(x, tuple(range(rank - jnp.ndim(x))))


def with_trailing(x: Array, rank: int) -> Array:
    """Add trailing axes up to `rank`."""
    return jnp.expand_dims(x, tuple(range(jnp.ndim(x), rank)))


def select(condition: Array, if_true: Any, if_false: Any) -> Any:
    """`where` over pytrees whose leaves lead with the condition's axes."""

    def choose(a: Array, b: Array) -> Array:
        return jnp.where(with_trailing(condition, max(jnp.ndim(a), jnp.ndim(b))), a, b)

    return jax.tree.map(choose, if_true, if_false)


def first_that_holds(*cases: tuple[Any, Any], otherwise: Any) -> Array:
    """Like `jnp.select`, whose argmax is slow on the CPU."""
    for condition, value in reversed(cases):
        otherwise = jnp.where(condition, value, otherwise)
    return otherwise


def nan_unless(condition: Array, tree: Any) -> Any:
    return select(condition, tree, jax.tree.map(lambda _: jnp.nan, tree))


def as_shape(shape: int | Iterable[int]) -> Shape:
    sizes = tuple(shape) if isinstance(shape, Iterable) else (shape,)
    if not all(isinstance(size, int | np.integer) and size >= 0 for size in sizes):
        raise ValueError(f"shape must be whole numbers, none negative or traced, but got {shape}.")
    return tuple(int(size) for size in sizes)
