"""Work through many data sets a block at a time, so that each block stops when it is done."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdist.core.observations import GroupedObservations
from jaxdist.fitting.prior import Prior
from jaxdist.fitting.problem import Problem

Result = TypeVar("Result")

# A CPU block stays in cache. An accelerator needs a far larger one to stay busy.
_CPU_BLOCK_VALUES = 2**18
_ACCELERATOR_BLOCK_VALUES = 2**27
# A multiple of this many data sets divides evenly among the usual numbers of devices.
_ALIGNMENT = 8


def _block_width(num_sets: int, values_per_set: int) -> int:
    on_cpu = jax.default_backend() == "cpu"
    budget = (_CPU_BLOCK_VALUES if on_cpu else _ACCELERATOR_BLOCK_VALUES) // max(values_per_set, 1)
    widest = max(budget // _ALIGNMENT, 1) * _ALIGNMENT
    # A width that divides the batch needs no padding.
    exact = (w for w in range(widest, widest // 4, -_ALIGNMENT) if num_sets % w == 0)
    return num_sets if num_sets <= widest else next(exact, widest)


def map_blocks(function: Callable[[Problem], Result], problem: Problem) -> Result:
    """Apply `function` to blocks of columns, and join its results along their first axis.

    Block `j` takes every `num_blocks`-th column from `j` on. A contiguous block of a sharded axis
    would lie on one device, and looping over those gathers all the data.
    """
    data, num_sets = problem.data, problem.data.num_sets
    if problem.has_statistics or isinstance(data, GroupedObservations):
        return function(problem)
    width = _block_width(num_sets, data.values.size // max(num_sets, 1))
    if width == num_sets:
        return function(problem)
    num_blocks = -(-num_sets // width)

    def split(x: Array, axis: int) -> Array:
        padding = [(0, num_blocks * width - num_sets if i == axis else 0) for i in range(x.ndim)]
        x = jnp.pad(x, padding, mode="edge")
        x = x.reshape(*x.shape[:axis], width, num_blocks, *x.shape[axis + 1 :])
        return jnp.moveaxis(x, axis + 1, 0)

    def join(x: Array) -> Array:
        return jnp.moveaxis(x, 0, 1).reshape(-1, *x.shape[2:])[:num_sets]

    leaves, structure = jax.tree.flatten(data)
    by_column = {i: split(x, 1) for i, x in enumerate(leaves) if x.shape[1] == num_sets}
    by_set = jax.tree.map(lambda x: split(x, 0), (problem.fixed, problem.init, problem.prior.laws))

    def run(block: tuple[dict[int, Array], Any]) -> Result:
        own = [block[0].get(i, shared) for i, shared in enumerate(leaves)]
        fixed, init, laws = block[1]
        data, prior = jax.tree.unflatten(structure, own), Prior(laws, problem.prior.function)
        return function(problem.replace(data=data, fixed=fixed, init=init, prior=prior))

    return jax.tree.map(join, lax.map(run, (by_column, by_set)))
