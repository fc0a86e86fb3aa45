"""Read and check a conjugate model's arguments on the host."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxdist.bayes.conjugate.pair import Pair
from jaxdist.core import constraints, parameters
from jaxdist.core.arrays import as_numbers, cast_on_host, float_dtype, nan_unless
from jaxdist.core.fittable import Leaves
from jaxdist.core.observations import Observations
from jaxdist.data.censored import Censored
from jaxdist.fitting import diagnosis
from jaxdist.fitting.call import Call, read_call
from jaxdist.models.family import FamilyModel
from jaxdist.models.family_arguments import read_named
from jaxdist.models.problem import Problem


def _dimension(prior: Any) -> int | None:
    """The number of classes, or the length of a vector."""
    return next(iter(jax.tree.leaves(prior.event_shape)), None)


def _event_shape(family: Any, prior: Any) -> Any:
    return (_dimension(prior),) * family._event_ndims()


def example_problem(family: Any, prior: Any) -> Problem:
    """One observation, whose statistics have the shapes and types of any others."""
    values = jnp.zeros((1, 1, *_event_shape(family, prior)), prior._dtype)
    data = Observations(values, num_categories=_dimension(prior))
    return Problem(FamilyModel(family), data, family._neutral_parameters(data), {})


def require(names: Iterable[str], family: Any, known: Any, where: str) -> None:
    for name in names:
        if name not in known:
            first = parameters.spellings(family._fields)[name][0]
            raise ValueError(f"This prior needs {family.__name__}'s {first}. Give it to {where}.")


def _check_known(pair: Pair, names: Iterable[str]) -> None:
    for name in names:
        if parameters.canonical(pair.family._fields, name) not in pair.known:
            raise ValueError(
                f"{name} cannot be fixed, as the {pair.prior_family.__name__} prior is on the "
                f"{pair.subject}."
            )


def read_fixed(pair: Pair, prior: Any, given: Mapping[str, Any], dtype: Any = None) -> Leaves:
    """Known parameters that line up with the batch, under their canonical names."""
    family, leaves = pair.family, {}
    values = read_named(family, "fixed", given)
    _check_known(pair, values)
    dtype = dtype or float_dtype([*values.values(), *jax.tree.leaves(prior)])
    for name, value in values.items():
        field, what = family._fields[name], f"{family.__name__}: fixed[{name!r}]"
        value = cast_on_host(value, dtype)
        event = parameters.split_shape(what, value.shape, field.constraint)[1]
        if event and event[0] != (size := _dimension(prior)):
            raise ValueError(f"{what} must have dimension {size}, but has shape {value.shape}.")
        parameters.check_value(what, field.constraint, value)
        value = jnp.asarray(value, dtype)
        leaf = nan_unless(field.constraint.contains(value), field.to_canonical(value))
        leaves[parameters.canonical(family._fields, name)] = leaf
    return leaves


def read_update(pair: Pair, model: Any, values: Any, fixed: Any, options: dict[str, Any]) -> Call:
    family, prior = pair.family, model.prior
    if isinstance(values, Censored):
        raise ValueError("Censored data has no conjugate update. Use jd.posterior.")
    fixed = read_named(family, "fixed", fixed)
    _check_known(pair, fixed)
    if fixed and pair.constant:
        raise ValueError(f"{next(iter(fixed))} cannot change, so only conjugate() takes it.")
    require(pair.known, family, fixed | model._fixed, "update(fixed=...) or conjugate(fixed=...)")
    event = _event_shape(family, prior)
    if event and np.shape(values)[-1:] != event:
        raise ValueError(
            f"The prior has dimension {event[0]}, so the data must have shape (observations, ..., "
            f"{event[0]}), but has {np.shape(values)}."
        )
    dtype = float_dtype([values, *fixed.values(), *jax.tree.leaves(prior)])
    # A count that the model holds takes the place of this one, which only passes the checks.
    stand_in = {"total_count": 0} if "total_count" in pair.known and not fixed else {}
    size = _dimension(prior) if family._has_categories else None
    call = read_call(
        family, cast_on_host(values, dtype), fixed=fixed | stand_in, num_categories=size, **options
    )
    statement = call.statement._replace(fixed={}) if stand_in else call.statement
    return Call(dataclasses.replace(call.layout, dtype=dtype), statement, values, call.labels)


def read_discount(discount: Any, dtype: np.dtype) -> Any:
    if discount is None:
        return np.ones((), dtype)
    discount = cast_on_host(as_numbers(discount, "discount"), dtype)
    parameters.check_value("discount", constraints.unit_interval, discount)
    return discount


def first_fault(stored: Leaves, call: Call) -> str:
    """What is wrong with a data set that no member of the model can take."""
    statement = call.statement
    if "total_count" in stored and not statement.fixed | statement.arrays.fixed_by_row:
        statement = statement._replace(fixed={"total_count": np.max(stored["total_count"])})
    return diagnosis.first_fault(call._replace(statement=statement))
