"""What a likelihood and its conjugate prior supply. Every array leads with one axis of members."""

import abc
from typing import Any, ClassVar

from jax import Array

from jaxdist.core.distribution import Distribution
from jaxdist.core.fittable import Leaves
from jaxdist.core.statistics import Statistics
from jaxdist.models.problem import Problem


class Pair(abc.ABC):
    likelihoods: ClassVar[tuple[type[Distribution], ...]]
    prior_family: ClassVar[type[Distribution]]
    # What the prior is a law of.
    subject: ClassVar[str]

    def __init__(self, family: Any) -> None:
        self.family = family

    @property
    def known(self) -> tuple[str, ...]:
        """The likelihood's parameters that the prior says nothing of."""
        return ("total_count",) if "total_count" in self.family._fields else ()

    @property
    def constant(self) -> tuple[str, ...]:
        """Those of them that must be the same in every update."""
        return ()

    def statistics(self, problem: Problem) -> Statistics:
        return problem.digest()

    @abc.abstractmethod
    def posterior(self, prior: Any, seen: Any, fixed: Leaves) -> Any: ...

    @abc.abstractmethod
    def log_evidence(self, prior: Any, seen: Any, fixed: Leaves) -> Array:
        """Likelihood times prior over posterior, which is the same at any point (Chib 1995).

        Each is taken near the posterior's centre, where all three keep their digits. The textbook
        ratio of normalizers subtracts terms of size `n log(n)`.
        """

    @abc.abstractmethod
    def predictive(self, posterior: Any, fixed: Leaves) -> Distribution: ...

    @abc.abstractmethod
    def mode(self, posterior: Any) -> Leaves:
        """The likelihood's unknown parameters at the posterior's mode."""
