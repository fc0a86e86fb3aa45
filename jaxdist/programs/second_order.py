"""An elementwise function with all its first and second derivatives, each part computed once.

Forward mode gives one second derivative a pass, and every pass repeats the function and two first
derivatives. XLA neither finds those repeats nor drops the terms that a zero tangent multiplies. So
one pass is traced, and replayed for each pair of arguments with repeats shared and zeros left out.
The derivative rules are JAX's own, `custom_jvp` included.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdist.programs.graph import COPIES, Graph, Node

_SUMS = {"add", "add_any", "sub"}
_LINEAR = COPIES | _SUMS | {"neg", "concatenate", "stack", "slice", "split", "reduce_sum"}


def _equals(node: Node, number: int) -> bool:
    return node.constant is not None and node.constant.item() == number


def _unchanged(name: str, inputs: list[Node]) -> Node | None:
    """The operand that comes through as it is, as in `x + 0` and `1 * x`."""
    if name not in _SUMS and name not in ("mul", "div"):
        return None
    neutral = 0 if name in _SUMS else 1
    if _equals(inputs[1], neutral):
        return inputs[0]
    return inputs[1] if _equals(inputs[0], neutral) and name not in ("sub", "div") else None


def _is_zero(name: str, inputs: list[Node]) -> bool:
    if name in ("mul", "div"):
        return _equals(inputs[0], 0) or (name == "mul" and _equals(inputs[1], 0))
    terms = inputs[1:] if name == "select_n" else inputs
    return (name in _LINEAR or name == "select_n") and all(_equals(term, 0) for term in terms)


@functools.lru_cache
def _times_reciprocal(top: Any, bottom: Any) -> Any:
    return jax.make_jaxpr(lambda top, bottom: lax.mul(top, lax.reciprocal(bottom)))(top, bottom)


class _WithoutZeros(Graph):
    def __init__(self) -> None:
        super().__init__()
        self._tangents: set[Node] = set()

    def apply(self, equation: Any, inputs: list[Node], avals: Any = None) -> list[Node]:
        outputs = self._simplified(equation, inputs)
        if not self._tangents.isdisjoint(inputs):
            self._tangents.update(node for node in outputs if node not in inputs)
        return outputs

    def _simplified(self, equation: Any, inputs: list[Node]) -> list[Node]:
        name = equation.primitive.name
        if name == "div" and inputs[0] in self._tangents and not _equals(inputs[0], 1):
            # Divisions are slow, and the derivatives of a quotient all share one divisor.
            return self.call(_times_reciprocal(*(node.aval for node in inputs)), inputs)
        unchanged = _unchanged(name, inputs)
        if unchanged is not None and unchanged.aval == equation.outvars[0].aval:
            return [unchanged]
        outputs = super().apply(equation, inputs)
        if _is_zero(name, inputs):
            for node in outputs:
                node.constant = np.zeros((), node.aval.dtype)
        return outputs

    def filled(self, like: Array, number: int) -> Node:
        node = self.given(jnp.full_like(like, number))
        node.constant = np.asarray(number, like.dtype)
        self._tangents.add(node)
        return node


def pairs(size: int) -> list[tuple[int, int]]:
    return list(itertools.combinations_with_replacement(range(size), 2))


def with_two_derivatives(function: Callable[..., Array], arguments: Sequence[Array]) -> list[Array]:
    """The value, the first derivatives, and the second in the order of `pairs`.

    Each is for a change of 1 in every entry of an argument. They are not to be differentiated.
    """

    def along(point: Any, first: Any, second: Any) -> tuple[Array, Array, Array]:
        (value, slope), (_, curvature) = jax.jvp(
            lambda *point: jax.jvp(function, point, first), point, second
        )
        return value, slope, curvature

    graph, size = _WithoutZeros(), len(arguments)
    program = jax.make_jaxpr(along)(*[tuple(arguments)] * 3)
    point = [graph.given(x) for x in arguments]
    seeds = [[graph.filled(x, number) for number in (0, 1)] for x in arguments]
    axes = [[seed[i == j] for j, seed in enumerate(seeds)] for i in range(size)]
    passes = {(i, j): graph.call(program, point + axes[i] + axes[j]) for i, j in pairs(size)}
    wanted = [passes[0, 0][0], *(passes[i, i][1] for i in range(size))]
    wanted += [curvature for *_, curvature in passes.values()]
    for step in graph.steps_to(wanted):
        made = step.run([graph.arrays[node] for node in step.inputs])
        graph.arrays.update(zip(step.outputs, made, strict=True))
    return [graph.arrays[node] for node in wanted]
