"""A family of laws as a pytree of checked, broadcast parameters."""

import functools
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdist.core import parameters
from jaxdist.core.arrays import (
    Shape,
    as_numbers,
    cast_on_host,
    float_dtype,
    is_traced,
    is_weak,
    nan_unless,
    with_rank,
)
from jaxdist.core.parameters import Parameter


class Family:
    """Holds the parameters, and nothing else, in `__dict__`.

    Every leaf leads with the whole batch shape. That is what lets `vmap`, `scan` and indexing
    treat a batched distribution as a stack of single ones.
    """

    _fields: ClassVar[dict[str, Parameter]] = {}

    def __init_subclass__(cls) -> None:
        own = {name: field for name, field in vars(cls).items() if isinstance(field, Parameter)}
        cls._fields = cls._fields | own
        jax.tree_util.register_pytree_with_keys(
            cls, cls._flatten_with_keys, cls._unflatten, cls._flatten
        )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        owner, fields = type(self).__name__, self._fields
        if len(args) > len(fields) or kwargs.keys() & list(fields)[: len(args)]:
            raise TypeError(f"{owner} takes each of {', '.join(fields)} once.")
        given = dict(zip(fields, args, strict=False)) | kwargs
        given = {name: value for name, value in given.items() if value is not None}
        parameters.check_names(owner, fields, given)
        for group in parameters.spellings(fields).values():
            if not given.keys() & group:
                raise ValueError(f"{owner} needs {' or '.join(group)}.")
        values = {n: as_numbers(given[n], f"{owner}: {n}") for n in fields if n in given}
        batch_shape = parameters.common_batch_shape(owner, fields, values)
        dtype = float_dtype(values.values())
        # With x64 on, Python numbers must not drag float32 arguments up to float64.
        stays_weak = dtype == np.float64 and all(map(is_weak, values.values()))
        for name, value in values.items():
            field = fields[name]
            checked = cast_on_host(value, dtype)
            parameters.check_value(f"{owner}: {name}", field.constraint, checked)
            if field.constraint.is_discrete:
                parameters.check_exact(f"{owner}: {name}", value, checked)
            keeps_type = stays_weak and jnp.result_type(value) == dtype
            leaf = jnp.asarray(value) if keeps_type else jnp.asarray(checked, dtype)
            if not field.is_stored:
                name = parameters.canonical(fields, name)
                leaf = nan_unless(field.constraint.contains(leaf), field.to_canonical(leaf))
            event_shape = leaf.shape[leaf.ndim - field.constraint.event_ndims :]
            vars(self)[name] = jnp.broadcast_to(leaf, batch_shape + event_shape)
        self._check_requirements()

    def _requirements(self) -> dict[str, Array]:
        """Conditions that tie parameters together, each under the text of its error."""
        return {}

    def _check_requirements(self) -> None:
        if is_traced(self):
            return
        with jax.ensure_compile_time_eval():
            for text, holds in self._requirements().items():
                if not holds.all():
                    culprit = self[tuple(np.argwhere(~np.asarray(holds))[0])]
                    raise ValueError(f"{type(self).__name__}: {text}, but got {culprit}.")

    def _flatten(self) -> tuple[tuple[Any, ...], tuple[str, ...]]:
        return tuple(vars(self).values()), tuple(vars(self))

    def _flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], tuple[str, ...]]:
        keyed = [(jax.tree_util.GetAttrKey(name), leaf) for name, leaf in vars(self).items()]
        return keyed, tuple(vars(self))

    @classmethod
    def _unflatten(cls, names: tuple[str, ...], leaves: Any) -> Self:
        instance = object.__new__(cls)
        vars(instance).update(zip(names, leaves, strict=True))
        return instance

    @classmethod
    def _from_leaves(cls, **leaves: Array) -> Self:
        """Build without checks, from leaves whose batch axes broadcast against each other."""
        names = tuple(name for name in cls._fields if name in leaves)
        return cls._unflatten(names, [leaves[name] for name in names])

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable. Use replace({name}=...).")

    @property
    def params(self) -> dict[str, Any]:
        """The stored parameters by name, in the order of the pytree's leaves."""
        return dict(vars(self))

    @property
    def batch_shape(self) -> Shape:
        """The shape of the batch of independent distributions."""
        return np.broadcast_shapes(
            *(
                leaf.shape[: len(leaf.shape) - self._fields[name].constraint.event_ndims]
                for name, leaf in vars(self).items()
            )
        )

    @property
    def _dtype(self) -> np.dtype:
        return float_dtype(jax.tree.leaves(self))

    def replace(self, **changes: Any) -> Self:
        """A copy with some parameters changed. Any spelling of a parameter is accepted."""
        parameters.check_names(type(self).__name__, self._fields, changes)
        canonical = functools.partial(parameters.canonical, self._fields)
        changed = set(map(canonical, changes))
        kept = {name: leaf for name, leaf in vars(self).items() if canonical(name) not in changed}
        return type(self)(**kept, **changes)

    def __getitem__(self, index: Any) -> Self:
        """Index the batch axes as NumPy would."""
        batch_shape = self.batch_shape
        index = index if isinstance(index, tuple) else (index,)
        index = tuple(np.asarray(part) if isinstance(part, list) else part for part in index)
        if not is_traced(index):
            np.broadcast_to(False, batch_shape)[index]  # JAX would clamp where NumPy raises.
        return jax.tree.map(
            lambda leaf: leaf[index + (slice(None),) * (leaf.ndim - len(batch_shape))], self
        )

    def _with_batch_rank(self, rank: int, dtype: np.dtype) -> Self:
        extra = rank - len(self.batch_shape)
        return jax.tree.map(
            lambda leaf: with_rank(jnp.asarray(leaf, dtype), jnp.ndim(leaf) + extra), self
        )

    def _is_valid(self) -> Array:
        """Whether each member of the batch has valid parameters."""
        checks = [self._fields[name].constraint.contains(v) for name, v in vars(self).items()]
        return functools.reduce(jnp.logical_and, [*checks, *self._requirements().values()])

    def __repr__(self) -> str:
        def show(leaf: Any) -> str:
            if not isinstance(leaf, jax.Array) or is_traced(leaf):
                return repr(leaf)
            text = np.array2string(np.asarray(leaf), separator=", ", threshold=12, edgeitems=2)
            return " ".join(text.split())

        shown = ", ".join(f"{name}={show(leaf)}" for name, leaf in vars(self).items())
        return f"{type(self).__name__}({shown})"
