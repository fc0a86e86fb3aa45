"""A user's function as a pytree, whose leaves are the arrays that it closes over."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax


@dataclasses.dataclass(frozen=True)
class _Program:
    # The text leaves out derivative rules and inner constants, so the identity counts too.
    identity: int
    text: str
    output: Any
    jaxpr: Any = dataclasses.field(compare=False)
    source: Any = dataclasses.field(compare=False)  # Held, so that its identity is not reused.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Closure:
    """Lets a fit differentiate in closed-over values, and not compile again when they change."""

    constants: list[Any]
    bound: Any
    program: _Program = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, function: Callable[..., Any], source: Any, example: Any, *bound: Any) -> "Closure":
        """Trace `function(example, *bound)`, which stands for the user's `source`."""
        # A new function each time, or JAX would reuse a trace with stale constants.
        trace = jax.make_jaxpr(lambda *args: function(*args), return_shape=True)
        closed, shapes = trace(example, *bound)
        output, text = jax.tree.structure(shapes), str(closed.jaxpr)
        program = _Program(id(source), text, output, closed.jaxpr, source)
        return cls(list(closed.consts), bound, program)

    def __call__(self, argument: Any) -> Any:
        inputs = jax.tree.leaves((argument, self.bound))
        outputs = jax.core.eval_jaxpr(self.program.jaxpr, self.constants, *inputs)
        return self.program.output.unflatten(outputs)
