"""Write a program's tiny arrays out as scalars.

The fit of one data set is mostly steps on vectors of two or three entries. Slices, stacks and sums
cut those into many kernels, while in scalars they are one elementwise formula.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from jaxdist.programs.graph import ELEMENTWISE, Graph, Node

_MAX_LENGTH, _MAX_ENTRIES = 4, 16
_REDUCTIONS = {
    "reduce_sum": lax.add,
    "reduce_max": lax.max,
    "reduce_min": lax.min,
    "reduce_and": lax.bitwise_and,
    "reduce_or": lax.bitwise_or,
}


def _broadcast(x: np.ndarray, shape: Any, broadcast_dimensions: Any, **_: Any) -> np.ndarray:
    added = tuple(axis for axis in range(len(shape)) if axis not in broadcast_dimensions)
    return np.broadcast_to(np.expand_dims(x, added), shape)


def _slice(x: np.ndarray, start_indices: Any, limit_indices: Any, strides: Any) -> np.ndarray:
    index: Any = (*map(slice, start_indices, limit_indices, strides or [1] * x.ndim), ...)
    return x[index]


# What each primitive that only moves entries does, in NumPy's terms.
_MOVES: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "slice": _slice,
    "reshape": lambda x, new_sizes, dimensions, **_: x.transpose(
        dimensions or range(x.ndim)
    ).reshape(new_sizes),
    "squeeze": lambda x, dimensions: x.squeeze(dimensions),
    "transpose": lambda x, permutation: x.transpose(permutation),
    "concatenate": lambda *parts, dimension: np.concatenate(parts, dimension),
    "stack": lambda *parts, axis: np.stack(parts, axis),
    "split": lambda x, sizes, axis: np.split(x, np.cumsum(sizes)[:-1], axis),
    "unstack": lambda x, axis: [x.take([i], axis).squeeze(axis) for i in range(x.shape[axis])],
    "rev": lambda x, dimensions: np.flip(x, dimensions),
    "stop_gradient": lambda x: x,
}
_KNOWN = {*ELEMENTWISE, *_MOVES, *_REDUCTIONS, "dot_general", "iota"}


@functools.lru_cache(1024)
def _traced(function: Callable[..., Any], *avals: Any, **options: Any) -> Any:
    return jax.make_jaxpr(functools.partial(function, **options))(*avals)


def _take_apart(x: Any) -> list[Any]:
    ends = ((start, [i + 1 for i in start]) for start in np.ndindex(x.shape))
    return [lax.reshape(lax.slice(x, *both) if x.size > 1 else x, ()) for both in ends]


def _put_together(*entries: Any, shape: tuple[int, ...]) -> Any:
    if len(entries) == 1:
        return lax.broadcast(entries[0], shape)
    return lax.reshape(lax.concatenate([lax.reshape(x, (1,)) for x in entries], 0), shape)


def _lines(x: np.ndarray, batch: Sequence[int], summed: Sequence[int]) -> np.ndarray:
    """In shape `(batch, other axes, summed)`."""
    others = [axis for axis in range(x.ndim) if axis not in (*batch, *summed)]
    sizes = [math.prod(x.shape[axis] for axis in axes) for axes in (batch, others, summed)]
    return x.transpose(*batch, *others, *summed).reshape(sizes) if x.ndim else x.reshape(sizes)


def _is_tiny(aval: Any) -> bool:
    is_numeric = isinstance(getattr(aval, "dtype", None), np.dtype)
    return is_numeric and 0 < aval.size <= _MAX_ENTRIES and max((1, *aval.shape)) <= _MAX_LENGTH


def _can_write_out(equation: Any, inputs: list[Node]) -> bool:
    name, avals = equation.primitive.name, [x.aval for x in (*inputs, *equation.outvars)]
    if name not in _KNOWN or not all(map(_is_tiny, avals)):
        return False
    # A product that widens its type is left to XLA.
    return name != "dot_general" or len({aval.dtype for aval in avals}) == 1


class InScalars(Graph):
    def __init__(self) -> None:
        super().__init__()
        self._entries: dict[Node, np.ndarray] = {}
        self._unmade: set[Node] = set()  # Arrays that so far exist only as their entries.
        self._is_inside = False
        self.num_repeats = 0  # The elementwise steps that writing out has added.

    def _plainly(self, function: Any, inputs: Sequence[Node], **options: Any) -> list[Node]:
        self._is_inside = True
        outputs = self.call(_traced(function, *(node.aval for node in inputs), **options), inputs)
        self._is_inside = False
        return outputs

    def _fold(self, operation: Any, entries: Any) -> Node:
        return functools.reduce(lambda *two: self._plainly(operation, two)[0], entries)

    def _apart(self, node: Node) -> np.ndarray:
        if node not in self._entries:
            parts = [node] * node.aval.size
            if node.constant is not None:
                parts = [self.given(node.constant)] * node.aval.size
            elif node.aval.shape:
                parts = self._plainly(_take_apart, [node])
            self._entries[node] = np.array(parts, object).reshape(node.aval.shape)
        return self._entries[node]

    def whole(self, node: Node) -> Node:
        if node not in self._unmade:
            return node
        entries = list(self._entries[node].flat)
        entries = entries[:1] if len(set(entries)) == 1 else entries
        return self._plainly(_put_together, entries, shape=node.aval.shape)[0]

    def _array(self, entries: np.ndarray, aval: Any) -> Node:
        if not aval.shape:
            return entries.item()
        self._unmade.add(node := Node(aval))
        self._entries[node] = entries
        return node

    def apply(self, equation: Any, inputs: list[Node], avals: Any = None) -> list[Node]:
        if self._is_inside or not _can_write_out(equation, inputs):
            return super().apply(equation, list(map(self.whole, inputs)))
        name, parts = equation.primitive.name, list(map(self._apart, inputs))
        avals = [variable.aval for variable in equation.outvars]
        if name in _MOVES:
            made = _MOVES[name](*parts, **equation.params)
        else:
            made = np.array(self._compute(equation, parts), object).reshape(avals[0].shape)
        return list(
            map(self._array, made if equation.primitive.multiple_results else [made], avals)
        )

    def _compute(self, equation: Any, parts: list[np.ndarray]) -> list[Node]:
        """The entries of the equation's one result, in order."""
        name, params, aval = equation.primitive.name, equation.params, equation.outvars[0].aval
        if name == "iota":
            indices = np.indices(aval.shape, aval.dtype)[params["dimension"]]
            return [self.given(np.asarray(index)) for index in indices.flat]
        if name in _REDUCTIONS:
            (lines,) = _lines(parts[0], (), params["axes"])
            return [self._fold(_REDUCTIONS[name], line) for line in lines]
        if name == "dot_general":
            left, right = map(_lines, parts, *params["dimension_numbers"][::-1])
            lines = itertools.chain(*map(itertools.product, left, right))
            return [self._dot(row, column) for row, column in lines]
        columns = zip(*(np.broadcast_to(x, aval.shape).flat for x in parts), strict=True)
        scalar = [aval.update(shape=())]
        made = [Graph.apply(self, equation, list(own), scalar)[0] for own in columns]
        self.num_repeats += len(set(made)) - 1
        return made

    def _dot(self, row: np.ndarray, column: np.ndarray) -> Node:
        products = [self._fold(lax.mul, two) for two in zip(row, column, strict=True)]
        return self._fold(lax.add, products)
