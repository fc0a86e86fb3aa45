"""A user's function as a pytree, whose leaves are the arrays that it closes over."""

import dataclasses
import functools
import re
import traceback
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

_FOREIGN = re.compile(r"(^|<class ')(pandas|polars|pyarrow|scipy\.sparse)\b")


def _left_jax(error: TypeError) -> bool:
    """Whether a traced value went to another library, or that library's array went to JAX."""
    frames = traceback.walk_tb(error.__traceback__)
    clues = [str(error), *(frame.f_globals.get("__name__", "") for frame, _ in frames)]
    is_conversion = isinstance(error, jax.errors.TracerArrayConversionError)
    return is_conversion or any(map(_FOREIGN.search, clues))


def _inner_constants(jaxpr: Any) -> Iterator[Any]:
    """The arrays in a program that its text leaves out."""
    for equation in jaxpr.eqns:
        yield from (x.val for x in equation.invars if isinstance(x, Literal) and np.ndim(x.val))
        for part in jax.tree.leaves(equation.params):
            yield from getattr(part, "consts", ())
            if hasattr(inner := getattr(part, "jaxpr", part), "eqns"):
                yield from _inner_constants(inner)


@dataclasses.dataclass(frozen=True)
class _Program:
    # The text leaves out derivative rules and inner constants, so the identity counts too.
    identity: Hashable
    text: str
    explicit_axes: tuple[str, ...]
    output: Any
    shapes: Any = dataclasses.field(compare=False)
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
        try:
            closed, shapes = trace(example, *bound)
        except TypeError as error:
            if not _left_jax(error):
                raise
            raise TypeError(
                "A model or prior function must compute with jax.numpy, on JAX or NumPy arrays. "
                "Convert a pandas or polars column with .to_numpy() and a sparse matrix with "
                ".toarray(), or give a model its columns as fixed={'name': column}."
            ) from error
        output, text = jax.tree.structure(shapes), str(closed.jaxpr)
        axes = jax.sharding.get_abstract_mesh().explicit_axes
        program = _Program(id(source), text, axes, output, shapes, closed.jaxpr, source)
        return cls(list(closed.consts), bound, program)

    @classmethod
    def by_text(cls, function: Callable[..., Any], code: Any, example: Any) -> "Closure":
        """Like `of`, but equal for each function that one `lambda` makes with the same steps."""
        closure = cls.of(function, code, example)
        held = tuple(map(id, _inner_constants(closure.program.jaxpr)))
        program = dataclasses.replace(closure.program, identity=(id(code), held))
        return dataclasses.replace(closure, program=program)

    @property
    def shapes(self) -> Any:
        """The result, with each array's shape and type in its place."""
        return self.program.shapes

    def __call__(self, argument: Any) -> Any:
        jaxpr, inputs = self.program.jaxpr, jax.tree.leaves((argument, self.bound))
        run = functools.partial(jax.core.eval_jaxpr, jaxpr)
        # The fit makes Explicit axes Auto, but the program keeps the types it was traced with.
        now_auto = jax.sharding.get_abstract_mesh().auto_axes
        if axes := tuple(name for name in self.program.explicit_axes if name in now_auto):
            constants, arguments = (
                [variable.aval.sharding.spec for variable in variables]
                for variables in (jaxpr.constvars, jaxpr.invars)
            )
            run = jax.sharding.explicit_axes(run, axes=axes, in_sharding=(constants, *arguments))
        return self.program.output.unflatten(run(self.constants, *inputs))
