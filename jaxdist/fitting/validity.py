"""Which observations cannot be fitted."""

import functools
import operator
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxdist.core import constraints
from jaxdist.core.constraints import Constraint
from jaxdist.core.distribution import Distribution
from jaxdist.core.fittable import Leaves
from jaxdist.core.observations import Observations


class Requirement(NamedTuple):
    subject: str
    values: Array
    constraint: Constraint


def data_support(family: type[Distribution], data: Observations, fixed: Leaves) -> Constraint:
    size = {} if data.num_categories is None else {"num_categories": data.num_categories}
    return family._data_support(data.spread(fixed) | data.covariates | size)


def requirements(
    family: type[Distribution], data: Observations, fixed: Leaves
) -> list[Requirement]:
    """What every observation that is present must meet. The values' own requirement is last."""
    listed = [Requirement(n, v, family._fields[n].constraint) for n, v in data.covariates.items()]
    if data.weights is not None:
        listed.append(Requirement("weight", data.weights, constraints.nonnegative))
    return [*listed, Requirement("value", data.values, data_support(family, data, fixed))]


def breaks(data: Observations, listed: list[Requirement]) -> Array:
    """Whether each data set has an observation that fails a requirement."""
    if not listed:
        return jnp.zeros(data.num_sets, bool)
    failures = [~constraint.contains(values) for _, values, constraint in listed]
    return data.any(sum(failures[1:], failures[0]))


def has_valid_parameters(family: type[Distribution], leaves: Leaves) -> Array | bool:
    """Whether some of a family's parameters each meet their own constraint."""
    checks = (family._fields[name].constraint.contains(leaf) for name, leaf in leaves.items())
    return functools.reduce(operator.and_, checks, True)
