"""The incomplete gamma and beta functions and their inverses, with SciPy's names.

All of them broadcast, and differentiate to any order in every argument. A concentration that is
not positive and finite, or a point or probability out of range, gives NaN.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxdist.special.beta_quantile import beta_quantile_logit
from jaxdist.special.gamma_quantile import gamma_quantile
from jaxdist.special.incomplete_beta import log_beta_tails
from jaxdist.special.incomplete_gamma import log_gamma_tails

Numbers = ArrayLike | Sequence[Any]
_P = ParamSpec("_P")


def _to_array(value: Any) -> Any:
    """Turn host integers into floats before they can wrap in int32."""
    if isinstance(value, Array):
        return value
    if isinstance(value, int | float) and not isinstance(value, np.generic):
        return float(value)
    if any(isinstance(leaf, Array) for leaf in jax.tree.leaves(value)):
        return jnp.asarray(value)
    array = np.asarray(value)
    return array.astype(float) if array.dtype.kind in "biuO" else array


def _compiled(function: Callable[_P, Array]) -> Callable[_P, Array]:
    """Jit a function so that a list counts as one array, and not as many scalars."""
    jitted = jax.jit(function)

    @functools.wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> Array:
        return jitted(*map(_to_array, args), **{k: _to_array(v) for k, v in kwargs.items()})

    return call


def _floats(*values: Any) -> list[Array]:
    """Promote to one float type, of at least 32 bits."""
    dtype = jnp.result_type(float, *values)
    if not jnp.issubdtype(dtype, jnp.floating):
        raise TypeError(f"The incomplete gamma and beta functions need real numbers, not {dtype}.")
    return [jnp.asarray(v, jnp.float64 if dtype == jnp.float64 else jnp.float32) for v in values]


def _beta_tails(a: Numbers, b: Numbers, x: Numbers) -> tuple[Array, Array]:
    first, second, point = _floats(a, b, x)
    return log_beta_tails(first, second, point, 1 - point)


def _sigmoid(logit: Array) -> Array:
    """The logistic function, whose zero slope at the ends also cancels an infinite tangent."""
    x = jax.nn.sigmoid(logit)
    flat = jnp.exp(-jnp.abs(logit)) == 0
    logit = jnp.where(flat, 0.0, logit)
    # The slope x (1 - x) would be zero once x rounds to 1, so the upper half is mirrored.
    near = jax.nn.sigmoid(jnp.where(logit > 0, -logit, logit))
    return jnp.where(flat, jax.lax.stop_gradient(x), jnp.where(logit > 0, 1 - near, near))


@_compiled
def gammainc(a: Numbers, x: Numbers) -> Array:
    """`P(a, x)`, the integral of `t**(a - 1) exp(-t) / gamma(a)` from 0 to `x`."""
    return jnp.exp(log_gammainc(a, x))


@_compiled
def gammaincc(a: Numbers, x: Numbers) -> Array:
    """`Q(a, x) = 1 - P(a, x)`, to relative precision."""
    return jnp.exp(log_gammaincc(a, x))


@_compiled
def log_gammainc(a: Numbers, x: Numbers) -> Array:
    """`log(gammainc(a, x))`, also where that underflows or rounds to 1."""
    return log_gamma_tails(*_floats(a, x))[0]


@_compiled
def log_gammaincc(a: Numbers, x: Numbers) -> Array:
    """`log(gammaincc(a, x))`, also where that underflows or rounds to 1."""
    return log_gamma_tails(*_floats(a, x))[1]


@_compiled
def gammaincinv(a: Numbers, y: Numbers) -> Array:
    """The `x` at which `gammainc(a, x) = y`."""
    concentration, p = _floats(a, y)
    return gamma_quantile(concentration, p, 1 - p)


@_compiled
def gammainccinv(a: Numbers, y: Numbers) -> Array:
    """The `x` at which `gammaincc(a, x) = y`."""
    concentration, q = _floats(a, y)
    return gamma_quantile(concentration, 1 - q, q)


@_compiled
def betainc(a: Numbers, b: Numbers, x: Numbers) -> Array:
    """`I_x(a, b)`, the integral of `t**(a - 1) (1 - t)**(b - 1) / B(a, b)` from 0 to `x`."""
    return jnp.exp(log_betainc(a, b, x))


@_compiled
def betaincc(a: Numbers, b: Numbers, x: Numbers) -> Array:
    """`1 - I_x(a, b)`, to relative precision."""
    return jnp.exp(log_betaincc(a, b, x))


@_compiled
def log_betainc(a: Numbers, b: Numbers, x: Numbers) -> Array:
    """`log(betainc(a, b, x))`, also where that underflows or rounds to 1."""
    return _beta_tails(a, b, x)[0]


@_compiled
def log_betaincc(a: Numbers, b: Numbers, x: Numbers) -> Array:
    """`log(betaincc(a, b, x))`, also where that underflows or rounds to 1."""
    return _beta_tails(a, b, x)[1]


@_compiled
def betaincinv(a: Numbers, b: Numbers, y: Numbers) -> Array:
    """The `x` at which `betainc(a, b, x) = y`."""
    first, second, p = _floats(a, b, y)
    return _sigmoid(beta_quantile_logit(first, second, p, 1 - p))


@_compiled
def betainccinv(a: Numbers, b: Numbers, y: Numbers) -> Array:
    """The `x` at which `betaincc(a, b, x) = y`."""
    first, second, q = _floats(a, b, y)
    return _sigmoid(beta_quantile_logit(first, second, 1 - q, q))
