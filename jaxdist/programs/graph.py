"""A traced program as a flat graph in which nothing is computed twice.

This is value numbering (Cocke and Schwartz 1970). A primitive that is not named here is kept as it
is, so one that a later JAX adds costs only speed.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Literal

# Primitives that only call a program, and the parameter that holds it.
_CALLS = {"jit": "jaxpr", "remat2": "jaxpr", "custom_jvp_call": "call_jaxpr"}
COPIES = {"broadcast_in_dim", "reshape", "squeeze", "convert_element_type", "pvary", "copy"}
# XLA writes out one of these if two kernels need it, and repeats any other step in both.
COSTLY = {
    *("div", "rem", "pow", "sqrt", "rsqrt", "exp", "expm1", "log", "log1p", "logistic"),
    *("sin", "cos", "tanh", "sinh", "cosh", "asinh", "erf", "erfc", "lgamma"),
}
_ELEMENTWISE = COSTLY | {
    *("add", "add_any", "sub", "mul", "neg", "abs", "sign", "max", "min", "floor", "ceil"),
    *("square", "integer_pow", "eq", "ne", "lt", "le", "gt", "ge", "and", "or", "not", "xor"),
    *("is_finite", "select_n", "convert_element_type", "shift_left", "shift_right_logical"),
    *("clamp", "nextafter", "round", "shift_right_arithmetic"),
}


def is_elementwise(equation: Any) -> bool:
    if equation.primitive.name == "bitcast_convert_type":
        return equation.invars[0].aval.shape == equation.outvars[0].aval.shape
    return equation.primitive.name in _ELEMENTWISE


@dataclasses.dataclass(eq=False, slots=True)
class Node:
    """An array, by its type. `constant` is what every entry equals, where that is known."""

    aval: Any
    constant: Any = None


class Step(NamedTuple):
    equation: Any
    inputs: list[Node]
    outputs: list[Node]

    @property
    def name(self) -> str:
        return self.equation.primitive.name

    def run(self, arrays: Sequence[Any], **changes: Any) -> list[Any]:
        primitive = self.equation.primitive
        with self.equation.ctx.manager:
            made = primitive.bind(
                *arrays, **primitive.get_bind_params(self.equation.params | changes)
            )
        return made if primitive.multiple_results else [made]


class Graph:
    """Derivative rules are used up on the way in, so what comes out is not to be differentiated."""

    def __init__(self) -> None:
        self.arrays: dict[Node, Any] = {}
        self._given: dict[Any, Node] = {}
        self._steps: dict[Any, Step] = {}

    def given(self, array: Any, aval: Any = None) -> Node:
        aval = aval or jax.typeof(array)
        is_number = not isinstance(array, jax.Array) and not aval.shape
        constant = np.asarray(array, aval.dtype) if is_number else None
        key = id(array) if constant is None else (constant.tobytes(), aval)
        if key not in self._given:
            self._given[key] = Node(aval, constant)
            self.arrays[self._given[key]] = array
        return self._given[key]

    def call(self, program: Any, arguments: Sequence[Node]) -> list[Node]:
        jaxpr, constants = getattr(program, "jaxpr", program), getattr(program, "consts", ())
        nodes = {v: self.given(c, v.aval) for v, c in zip(jaxpr.constvars, constants, strict=True)}
        nodes.update(zip(jaxpr.invars, arguments, strict=True))

        def read(atom: Any) -> Node:
            return self.given(atom.val, atom.aval) if isinstance(atom, Literal) else nodes[atom]

        for equation in jaxpr.eqns:
            inputs, name = [read(atom) for atom in equation.invars], equation.primitive.name
            if name in _CALLS:
                outputs = self.call(equation.params[_CALLS[name]], inputs)
            else:
                outputs = self.apply(equation, inputs)
            nodes.update(zip(equation.outvars, outputs, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def apply(self, equation: Any, inputs: list[Node], avals: Any = None) -> list[Node]:
        """The equation's results for these inputs. `avals` are their types, if not its own."""
        name = equation.primitive.name
        operands = frozenset(inputs) if name in ("add", "add_any", "mul") else tuple(inputs)
        key = object() if equation.effects else (name, operands, *equation.params.items())
        if key not in self._steps:
            outputs = [Node(aval) for aval in avals or (v.aval for v in equation.outvars)]
            if name in COPIES and inputs[0].constant is not None:
                with np.errstate(all="ignore"):
                    outputs[0].constant = inputs[0].constant.astype(outputs[0].aval.dtype)
            self._steps[key] = Step(equation, inputs, outputs)
        return self._steps[key].outputs

    def steps_to(self, wanted: Sequence[Node]) -> list[Step]:
        """The steps that these nodes need, and those with side effects, in order."""
        needed, steps = set(wanted), []
        for step in reversed(self._steps.values()):
            if step.equation.effects or not needed.isdisjoint(step.outputs):
                steps.append(step)
                needed.update(step.inputs)
        return steps[::-1]
