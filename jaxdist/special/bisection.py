"""Searches that need only a monotone test, and end within a fixed number of steps."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

Predicate = Callable[[Array], Array]


def _flip_negatives(bits: Array) -> Array:
    """Between a float's bits and an integer that is ordered as the floats are, either way."""
    return jnp.where(bits < 0, bits ^ jnp.iinfo(bits.dtype).max, bits)


def ordered_bits(x: Array) -> Array:
    """Integers that are ordered as these floats are."""
    return _flip_negatives(lax.bitcast_convert_type(x, f"int{jnp.finfo(x.dtype).bits}"))


def first_float(holds: Predicate, low: Array, high: Array) -> Array:
    """The least float in `(low, high]` where a test holds that fails below and holds above.

    Halving the count of floats in the bracket, and not its width, takes one step per bit whatever
    the scale, even between infinite ends. The ends have the result's shape and are never tested.
    """
    dtype, bits = low.dtype, jnp.finfo(low.dtype).bits

    def to_float(rank: Array) -> Array:
        return lax.bitcast_convert_type(_flip_negatives(rank), dtype)

    def halve(_: int, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        below, above = bracket
        middle = (below >> 1) + (above >> 1) + (below & above & 1)
        is_above = holds(to_float(middle)) & (middle != below)
        return jnp.where(is_above, below, middle), jnp.where(is_above, middle, above)

    below, above = map(ordered_bits, lax.stop_gradient((low, high)))
    return to_float(lax.fori_loop(0, bits, halve, (below, above))[1])


def first_integer(holds: Predicate, low: Array, high: Array, guess: Array) -> Array:
    """The least whole number in `[low, high]` where such a test holds, taking it to hold at `high`.

    It steps away from `guess` in strides that grow, and halves the bracket once it has one.
    """
    info = jnp.finfo(guess.dtype)

    def is_open(state: tuple[Array, ...]) -> Array:
        below, above, probe, *_ = state
        return (below < probe) & (probe < above)

    def narrow(state: tuple[Array, ...]) -> tuple[Array, ...]:
        below, above, probe, stride = state
        is_above, moves = holds(probe), is_open(state)
        below = jnp.where(moves & ~is_above, probe, below)
        above = jnp.where(moves & is_above, probe, above)
        middle = jnp.floor(below / 2 + above / 2)
        stride = jnp.maximum(stride, jnp.ceil(2 * info.eps * abs(probe)))
        up, down = jnp.fmin(below + stride, middle), jnp.fmax(above - stride, middle)
        return below, above, jnp.where(is_above, down, up), 4 * stride

    probe = jnp.clip(jnp.round(jnp.nan_to_num(guess)), low, high - 1)
    start = tuple(jnp.broadcast_arrays(low - 1, high, probe, jnp.ones_like(probe)))
    return lax.while_loop(lambda state: is_open(state).any(), narrow, start)[1]
