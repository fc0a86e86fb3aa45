"""Derivative rules for elementwise functions that hold loops and branches."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero

Result = TypeVar("Result")


def keep_rule(function: Callable[..., Any]) -> Callable[..., Any]:
    """Protect a `custom_jvp` function where it is called from inside a derivative rule.

    When JAX 0.10 takes the gradient of a `scan`, it inlines such calls to hoist their constant
    parts, and a second derivative then silently misses their rules. It leaves a checkpoint whole.
    There are two, as taking the gradient removes the outer one. JAX 0.12 needs neither.
    """
    policy = jax.checkpoint_policies.everything_saveable
    checkpoint = functools.partial(jax.checkpoint, prevent_cse=False, policy=policy)
    return checkpoint(checkpoint(function))


def forward_derivatives(function: Callable[..., Any], count: int) -> Callable[..., Any]:
    """Differentiate an elementwise function in forward mode, whichever mode the caller uses.

    Reverse mode would store every step of a loop, and would let a NaN from the unused side of
    a `where` into the gradient. Here it only multiplies by finished partial derivatives. Those
    get the same rule in turn, so every order works.

    Args:
        function: Maps arrays of one shape to a pytree of arrays of that shape.
        count: How many leading arguments to differentiate in. The rest count as constants.
    """
    function = jax.jit(function)
    wrapped = jax.custom_jvp(function)

    @functools.cache
    def with_partials(moving: tuple[int, ...]) -> Callable[..., Any]:
        return forward_derivatives(functools.partial(_partials, function, moving), count)

    def rule(primals: Any, tangents: Any) -> tuple[Any, Any]:
        moving = tuple(i for i in range(count) if not isinstance(tangents[i], SymbolicZero))
        if not moving:
            value = keep_rule(wrapped)(*primals)
            return value, jax.tree.map(jnp.zeros_like, value)

        def chain(*slopes: Array) -> Any:
            return sum(slope * tangents[i] for slope, i in zip(slopes, moving, strict=True))

        value, partials = keep_rule(with_partials(moving))(*primals)
        return value, jax.tree.map(chain, *partials)

    wrapped.defjvp(rule, symbolic_zeros=True)
    return wrapped


def _partials(function: Callable[..., Any], moving: tuple[int, ...], *args: Array) -> Any:
    """Return the value and a list of its partial derivatives in the `moving` arguments."""

    def of_moving(*values: Array) -> Any:
        replaced = dict(zip(moving, values, strict=True))
        return function(*(replaced.get(i, arg) for i, arg in enumerate(args)))

    def along(direction: Array) -> Any:
        primals = [args[i] for i in moving]
        tangents = [jnp.ones_like(arg) * direction[k] for k, arg in enumerate(primals)]
        return jax.jvp(of_moving, primals, tangents)

    directions = jnp.eye(len(moving), dtype=args[0].dtype)
    if len(moving) == 1:
        value, slope = along(directions[0])
        return value, [slope]
    # A loop compiles once. So would vmap, but XLA then repeats the whole sum for each slice of it.
    values, slopes = jax.lax.map(along, directions)
    return _row(values, 0), [_row(slopes, k) for k in range(len(moving))]


def _row(tree: Any, index: int) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], tree)


def univariate(function: Callable[[Array], Result]) -> Callable[[Array], Result]:
    """Differentiate a long elementwise formula once, however many parameters its argument has.

    Its slope is taken for a unit change, so it must not overflow where a smaller change would not.
    """
    function = jax.jit(function)
    wrapped = jax.custom_jvp(function)

    @functools.cache
    def slope() -> Callable[[Array], Result]:
        return univariate(lambda x: jax.jvp(function, (x,), (jnp.ones_like(x),))[1])

    wrapped.defjvps(lambda tangent, _, x: jax.tree.map(lambda s: tangent * s, slope()(x)))
    return wrapped


@jax.custom_jvp
def with_value(formula: Array, value: Array) -> Array:
    """`value`, a more accurate copy of `formula`, with the derivatives of `formula`."""
    return value


@with_value.defjvp
def _with_value_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    return with_value(*primals), tangents[0]


@jax.custom_jvp
def known_exp(log_x: Array, x: Array) -> Array:
    """`exp(log_x)`, whose value `x` is known without the rounding of a large logarithm."""
    return x


@known_exp.defjvp
def _known_exp_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    x = known_exp(*primals)
    return x, x * tangents[0]


@jax.custom_jvp
def divide(top: Array, bottom: Array) -> Array:
    """`top / bottom`. JAX's own derivative squares `bottom`, which leaves float32 at 1e19."""
    return top / bottom


@divide.defjvp
def _divide_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    quotient = divide(*primals)
    # Each term is divided alone. XLA would turn `quotient / bottom` back into the square.
    return quotient, divide(tangents[0], primals[1]) - quotient * divide(tangents[1], primals[1])


@jax.custom_jvp
def log(x: Array) -> Array:
    """`log(x)`, whose second derivative does not square `x` either."""
    return jnp.log(x)


@log.defjvp
def _log_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    return log(*primals), divide(tangents[0], primals[0])
