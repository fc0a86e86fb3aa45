"""Derivatives of a point that was found by a search."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.special.bisection import first_float
from jaxdist.special.derivatives import keep_rule

Equation = Callable[[Any, Array], Array]


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def as_root(equation: Equation, inputs: Any, x: Array) -> Array:
    """`x`, which moves with `inputs` so that the elementwise `equation(inputs, x)` stays constant.

    This is the implicit function theorem. Where the equation is flat, `x` stays put.
    """
    return x


@as_root.defjvp
def _as_root_jvp(equation: Equation, primals: Any, tangents: Any) -> tuple[Array, Array]:
    inputs, x = primals[0], keep_rule(functools.partial(as_root, equation))(*primals)
    slope = jax.jvp(lambda x: equation(inputs, x), (x,), (jnp.ones_like(x),))[1]
    move = jax.jvp(lambda inputs: equation(inputs, x), (inputs,), (tangents[0],))[1]
    is_usable = jnp.isfinite(slope) & (slope != 0)
    return x, jnp.where(is_usable, -move / jnp.where(is_usable, slope, 1.0), 0.0)


def root_between(equation: Equation, inputs: Any, low: Array, high: Array) -> Array:
    """Where an equation turns from negative to positive. The ends have the result's shape."""
    fixed = jax.lax.stop_gradient(inputs)
    return as_root(equation, inputs, first_float(lambda x: equation(fixed, x) >= 0, low, high))
