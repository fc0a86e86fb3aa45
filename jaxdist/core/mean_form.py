"""A second set of names for a family's parameters, one of which is its mean."""

from typing import Any, ClassVar

from jax import Array

from jaxdist.core.constraints import Constraint
from jaxdist.core.distribution import Distribution


class MeanForm(Distribution):
    """Only fits use it. Their results hold the family's own laws, from `standard`."""

    family: ClassVar[type[Distribution]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.__name__ = cls.family.__name__  # The name that messages carry.

    def standard(self) -> Distribution:
        raise NotImplementedError

    @property
    def support(self) -> Constraint:  # type: ignore[override]
        return self.standard().support

    def _log_prob(self, x: Array) -> Array:
        return self.standard()._log_prob(x)

    def _log_tails(self, x: Array) -> tuple[Array, Array]:
        return self.standard()._log_tails(x)

    @classmethod
    def _data_support(cls, known: dict[str, Any]) -> Constraint:
        return cls.family._data_support(known)
