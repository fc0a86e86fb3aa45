"""The random levels that inverse-transform sampling starts from."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdist.core.arrays import Shape
from jaxdist.samplers.variates import folded_uniform


def random_tails(key: Array, shape: Shape, dtype: np.dtype) -> tuple[Array, Array]:
    """A uniform variate and its complement. Neither is 0, and both ends are as finely resolved."""
    is_upper, tail = folded_uniform(jax.random.bits(key, shape, f"uint{8 * dtype.itemsize}"))
    return jnp.where(is_upper, 1 - tail, tail), jnp.where(is_upper, tail, 1 - tail)
