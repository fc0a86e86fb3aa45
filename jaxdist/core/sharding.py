"""Let the compiler place the work, whichever kind of mesh the arguments are on."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax.sharding import AxisType, PartitionSpec

Result = TypeVar("Result")


def with_auto_axes(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call `function` under `jit`. Explicit axes would need a sharding named at every reshape."""
    meshes = [jax.typeof(leaf).sharding.mesh for leaf in jax.tree.leaves(arguments)]
    meshes.append(jax.sharding.get_abstract_mesh())
    explicit = [mesh for mesh in meshes if AxisType.Explicit in mesh.axis_types]
    if not explicit:
        return function(*arguments)
    with jax.sharding.use_abstract_mesh(explicit[0]):
        return jax.sharding.auto_axes(function, out_sharding=PartitionSpec())(*arguments)
