"""What is to be maximised, for each of many data sets."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.core import constraints
from jaxdist.core.arrays import select
from jaxdist.core.coordinates import Chart, Coordinate, Shift, Stretch, Walled, default_coordinate
from jaxdist.core.distribution import Distribution
from jaxdist.core.exponential_family import ExponentialFamily
from jaxdist.core.fittable import Leaves
from jaxdist.core.observations import Bounds, Observations
from jaxdist.core.parameters import spellings
from jaxdist.core.statistics import Statistics
from jaxdist.fitting.likelihood import log_likelihoods
from jaxdist.fitting.prior import Prior

Reduced = Observations | Statistics


def count_of(data: Reduced) -> Array:
    return data.count if isinstance(data, Statistics) else data.count()


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Problem:
    """A family and its data. `fixed`, `init` and the prior's laws lead with the data sets."""

    family: type[Distribution] = dataclasses.field(metadata={"static": True})
    data: Observations
    fixed: Leaves
    init: Leaves
    prior: Prior = dataclasses.field(default_factory=Prior)
    # Whether a subset of the rows can be scored, because `data` holds all that differs by row.
    has_movable_rows = True

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    @property
    def free(self) -> tuple[str, ...]:
        known = self.fixed | self.data.covariates
        return tuple(name for name in spellings(self.family._fields) if name not in known)

    @property
    def is_plain(self) -> bool:
        """Whether this is the likelihood that the family's closed forms maximise."""
        return self.data.is_complete and not self.prior

    @property
    def has_statistics(self) -> bool:
        if not issubclass(self.family, ExponentialFamily) or not self.data.is_complete:
            return False
        return self.data.covariates.keys() <= {*self.family._covariates}

    @property
    def kinked(self) -> tuple[str, ...]:
        """The free parameters in which the objective has corners or cliffs."""
        cornered = [
            name
            for name, (field, law) in self.prior.by_leaf(self.family).items()
            if law._has_corner and not field.constraint.event_ndims
        ]
        return tuple(name for name in self.free if name in (*self.family._nonsmooth, *cornered))

    def neutral(self) -> Leaves:
        return self.family._neutral_parameters(self.data)

    def known(self) -> Leaves:
        """One value per data set for every fixed parameter, which is enough for a start."""
        return self.fixed | {n: self.data.mean(v) for n, v in self.data.covariates.items()}

    def summary(self) -> Any:
        """What the family's hooks read: its statistics if it has any, and else the observations."""
        if issubclass(self.family, ExponentialFamily):
            return self.family._statistics(self.data, self.fixed)
        return self.data

    def support(self) -> constraints.Constraint:
        """The values that can be fitted."""
        data = self.data
        size = {} if data.num_categories is None else {"num_categories": data.num_categories}
        return self.family._data_support(data.spread(self.fixed) | data.covariates | size)

    def law(self, data: Observations, leaves: Leaves) -> Distribution:
        """The law of each observation."""
        return self.family._from_leaves(**(data.spread(leaves) | data.covariates))

    def mean_log_likelihood(self, data: Reduced, leaves: Leaves) -> Array:
        if isinstance(data, Statistics):
            return self.family._from_leaves(**leaves)._mean_log_prob(data)  # type: ignore[attr-defined]
        return data.mean(log_likelihoods(self.law(data, leaves), data))

    def prior_share(self, data: Reduced, leaves: Leaves) -> Array:
        """The log prior per observation, which is what it adds to the mean log-likelihood."""
        count = count_of(data)
        if not self.prior:
            return jnp.zeros_like(count)
        log_prior = self.prior.log_prob(self.family, self.known() | leaves)
        return log_prior / jnp.where(count > 0, count, 1)

    def mean_log_posterior(self, data: Reduced, leaves: Leaves) -> Array:
        return self.mean_log_likelihood(data, leaves) + self.prior_share(data, leaves)

    @property
    def has_own_chart(self) -> bool:
        """Whether the family's coordinates serve, and with them its expansion."""
        names = {*self.prior.walls(self.family), *self.kinked, *self.unshiftable}
        return not names.intersection(self.free)

    @property
    def unshiftable(self) -> list[str]:
        """Logits with a prior, whose common level matters although the likelihood ignores it."""
        fields = self.family._fields
        return [n for n in self.prior.laws if fields[n].constraint is constraints.log_weights]

    def chart(self, start: Leaves, *, is_walled: bool = False) -> Chart:
        """Coordinates about `start`, which if `is_walled` stay within the prior's support."""
        if self.has_own_chart:
            return self.family._chart(start, self.free)
        coordinates = {name: self.family._coordinate(name, start) for name in self.free}
        coordinates |= {name: Shift(start[name]) for name in self.unshiftable}
        for name, ends in self.prior.walls(self.family).items():
            if name in coordinates:
                base = entrywise(self.family, name, start)
                coordinates[name] = between(base, *ends) if is_walled else base
        return Chart(coordinates)

    def harmless(self, usable: Array) -> Self:
        """Replace what is ignored or unfitted, since a zero cotangent times NaN is still NaN."""
        data, neutral = self.data, self.neutral()
        fixed = select(usable, self.fixed, {name: neutral[name] for name in self.fixed})
        kept = data.spread(usable) if data.present is None else data.spread(usable) & data.present
        covariates = {
            name: select(kept, value, data.spread(neutral[name]))
            for name, value in data.covariates.items()
        }
        weights = None if data.weights is None else jnp.where(kept, data.weights, 0)
        data = data.replace(present=kept, weights=weights, covariates=covariates)
        laws = select(usable, self.prior.laws, jax.lax.stop_gradient(self.prior.laws))
        problem = self.replace(data=data, fixed=fixed, prior=Prior(laws, self.prior.function))
        return problem.replace(data=problem._with_fillers(usable, kept))

    def _with_fillers(self, usable: Array, kept: Array) -> Observations:
        data = self.data
        filler = self.support().feasible_like(data.values)
        if data.values.ndim == 2 and not data.covariates:
            # One of the data set's own values, as a far one could overflow in its units.
            own = data.spread(jax.lax.stop_gradient(data.maximum(data.values)))
            filler = jnp.where(data.spread(usable), own, filler)
        values, censoring, window = select(kept, data.values, filler), data.censoring, data.window
        if censoring is not None:
            censoring = select(kept, censoring, Bounds(values, values))
        if window is not None:
            is_used = data.spread(usable)
            window = Bounds(
                *(
                    None if end is None else jnp.where(kept if len(end) > 1 else is_used, end, far)
                    for end, far in zip(window, (-jnp.inf, jnp.inf), strict=True)
                )
            )
        return data.replace(values=values, censoring=censoring, window=window)


def entrywise(family: type[Distribution], name: str, start: Leaves) -> Coordinate:
    """A coordinate that can take walls. A family's own may fold, or mix entries."""
    own = family._coordinate(name, start)
    if isinstance(own, Shift | Stretch):
        return own
    return default_coordinate(family._fields[name].constraint, start[name])


def between(base: Coordinate, low: Array, high: Array) -> Walled:
    ends = base.locate(low), base.locate(high)
    # An end of the parameter's own range is infinitely far along its coordinate.
    first = jnp.where(jnp.isfinite(ends[0]), ends[0], -jnp.inf)
    last = jnp.where(jnp.isfinite(ends[1]), ends[1], jnp.inf)
    return Walled(base.origin, base, first, last, (low, high))
