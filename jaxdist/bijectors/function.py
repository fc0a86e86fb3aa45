"""A user's function of one number, as a pytree."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.core.arrays import Shape, is_traced
from jaxdist.core.family import Family
from jaxdist.core.parameters import static


@dataclasses.dataclass(frozen=True, eq=False)
class _Code:
    """Compares by identity, so that any callable will do and the same one compiles once."""

    fn: Callable[..., Array]
    name: str

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Code) and self.fn is other.fn

    def __hash__(self) -> int:
        return id(self.fn)


class Function(Family):
    """A batch of functions of one number.

    Traced values that the function closes over become the leaves `captured`, so that they can be
    differentiated and can leave `vmap` or `jit`. A function that returns an array for one number
    stands for a batch, and `position` says which entry each member takes.
    """

    code: _Code = static()
    position: Array
    captured: tuple[Array, ...]

    @classmethod
    def of(cls, fn: Any, what: str) -> "Function":
        if isinstance(fn, Function):
            return fn
        if not callable(fn):
            raise ValueError(f"{what} must be a function, but got {fn!r}.")
        # A fresh lambda, as JAX would otherwise reuse a trace with the values of an earlier call.
        traced, result = jax.make_jaxpr(lambda x: fn(x), return_shape=True)(0.5)
        if not (hasattr(result, "dtype") and jnp.issubdtype(result.dtype, jnp.floating)):
            raise ValueError(f"{what} must return floats, but got {result}.")
        name = getattr(fn, "__name__", type(fn).__name__)
        captured: list[Array] = []
        if is_traced(traced.consts):
            # In the result's type, so that with x64 on a float32 function stays in float32.
            example = jax.ShapeDtypeStruct((), result.dtype)
            fn, captured = _lift(jax.make_jaxpr(lambda x: fn(x))(example))
        # Whole numbers times a Python float leave the choice of float type to the other leaves.
        with jax.numpy_dtype_promotion("standard"):
            position = jnp.arange(math.prod(result.shape)).reshape(result.shape) * 1.0
        if not traced.out_avals[0].weak_type:
            position = position.astype(jnp.promote_types(result.dtype, jnp.float32))
        leaves = tuple(jnp.broadcast_to(a, result.shape + a.shape) for a in captured)
        return cls._unflatten(
            (("code", _Code(fn, name)), "position", "captured"), (position, leaves)
        )

    @property
    def batch_shape(self) -> Shape:
        return self.position.shape

    def _is_valid(self) -> Array:
        return jnp.ones(self.batch_shape, bool)

    def __call__(self, x: Array) -> Array:
        """Each member at its own points. Axes of `x` before the batch axes share the members."""
        x = jnp.broadcast_to(x, jnp.broadcast_shapes(x.shape, self.batch_shape))
        if x.ndim == 0:
            values = jnp.ravel(self.code.fn(x, *self.captured)).astype(x.dtype)
            return values[0] if values.size == 1 else values[self.position.astype(int)]
        if x.ndim > len(self.batch_shape):
            return jax.vmap(self)(x)
        if self.batch_shape[0] == 1:
            return jax.vmap(self[0])(x)
        return jax.vmap(Function.__call__)(self, x)

    def __repr__(self) -> str:
        return self.code.name


def _lift(traced: Any) -> tuple[Callable[..., Array], list[Array]]:
    """A function that takes the traced constants of a jaxpr as arguments, and those constants."""
    moving = {i: const.dtype for i, const in enumerate(traced.consts) if is_traced(const)}
    fixed = [None if i in moving else const for i, const in enumerate(traced.consts)]
    jaxpr, dtype = traced.jaxpr, traced.in_avals[0].dtype

    def lifted(x: Array, *captured: Array) -> Array:
        given = {i: a.astype(moving[i]) for i, a in zip(moving, captured, strict=True)}
        consts = [given.get(i, const) for i, const in enumerate(fixed)]
        return jax.core.eval_jaxpr(jaxpr, consts, x.astype(dtype))[0]

    return lifted, [traced.consts[i] * 1.0 for i in moving]
