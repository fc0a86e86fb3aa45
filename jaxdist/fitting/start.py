"""Where an ascent begins."""

from typing import Any

from jaxdist.core.arrays import select
from jaxdist.core.distribution import Distribution
from jaxdist.core.fittable import Leaves
from jaxdist.core.observations import Observations
from jaxdist.core.parameters import spellings
from jaxdist.core.statistics import Moments


def with_mean_covariates(data: Observations, fixed: Leaves) -> Leaves:
    """One value per data set for every fixed parameter, which is enough for a start."""
    return fixed | {name: data.mean(value) for name, value in data.covariates.items()}


def starting_point(
    family: type[Distribution], data: Observations, reduced: Any, fixed: Leaves
) -> Leaves:
    """Every parameter's value: the fixed one, else the family's estimate, else a generic one."""
    fixed = with_mean_covariates(data, fixed)
    start = family._start(reduced, fixed) | fixed
    if start.keys() >= spellings(family._fields).keys():
        return start
    return _generic_start(family, data) | start


def _generic_start(family: type[Distribution], data: Observations) -> Leaves:
    """Read the names `loc`, `scale` and `rate` in their usual sense. The rest start neutral."""
    start, moments = family._neutral_parameters(data), Moments.of(data)
    usual = {"loc": moments.mean, "scale": moments.stddev, "rate": 1 / abs(moments.mean)}
    for name in start.keys() & usual.keys():
        if usual[name].shape == start[name].shape:
            allowed = family._fields[name].constraint.contains(usual[name])
            start[name] = select(allowed, usual[name], start[name])
    return start
