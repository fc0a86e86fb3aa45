"""The shapes of a call, and its arrays as the user laid them out."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from jaxdist.core.arrays import Shape
from jaxdist.core.distribution import Distribution
from jaxdist.core.observations import Bounds
from jaxdist.fitting.closure import Closure
from jaxdist.fitting.prior import Prior


@dataclasses.dataclass(frozen=True)
class Layout:
    """Everything about a call's data that selects a compiled program.

    Attributes:
        observation_shape: The data's shape without the axes of the family's own event.
        entry_ndims: How many of its last axes are fitted apart and joined as an `Independent`.
        is_joint: Whether a model's law spans the other axes too, making all one data set.
    """

    family: type[Distribution]
    name: str
    dtype: np.dtype
    axis: int
    observation_shape: Shape
    event_shape: Shape
    omits_missing: bool
    num_groups: int | None
    num_categories: int | None = None
    entry_ndims: int = 0
    is_joint: bool = False

    @property
    def num_rows(self) -> int:
        return self.observation_shape[self.axis]

    @property
    def column_shape(self) -> Shape:
        return self.observation_shape[: self.axis] + self.observation_shape[self.axis + 1 :]

    @property
    def batch_shape(self) -> Shape:
        """The shape of the separate fits. Groups come first."""
        groups = () if self.num_groups is None else (self.num_groups,)
        return () if self.is_joint else groups + self.column_shape

    @property
    def entry_shape(self) -> Shape:
        return self.batch_shape[len(self.batch_shape) - self.entry_ndims :]

    def varies_by_row(self, name: str, value: Any) -> bool:
        batch_rank = np.ndim(value) - self.family._fields[name].constraint.event_ndims
        return batch_rank > 0 and np.shape(value)[self.axis] != 1


class Arrays(NamedTuple):
    """The call's arrays, in the user's layout and spellings."""

    values: Any  # An array, or `Censored`.
    weights: Any
    codes: Any
    fixed: dict[str, Any]
    init: dict[str, Any]
    window: Bounds | None = None
    prior: Prior = Prior()
    model: Closure | None = None
