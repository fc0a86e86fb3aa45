"""What a family tells the battery about itself."""

import dataclasses
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np


@dataclasses.dataclass(frozen=True, eq=False)
class Row:
    """A batch of three ordinary members of a family, and an independent oracle for each.

    Attributes:
        build: The class, or a function of the parameters that returns a distribution.
        params: For each argument, a list of three values.
        oracle: Takes one member's arguments in float64, and returns a frozen SciPy law or an
            object like one. It needs `logpdf` or `logpmf`, `mean`, `var` and `entropy`, with `cov`
            for a vector, and `cdf`, `sf`, `ppf` and `isf` for a scalar.
        bad: One invalid value for some of the arguments.
        outside: A point outside the first member's support, if there is a finite one.
        fixed: The arguments that a fit is told, or None if the row is not fitted.
        constant: Arguments that are not differentiated in.
        is_regular: Whether the score has mean zero, as it does unless an end with density moves.
        has_only_cdf: Whether the law knows its upper tail only as `1 - cdf`.
        has_moments: Whether it has a mean, a variance and an entropy.
    """

    build: Callable
    params: dict
    oracle: Callable
    bad: dict
    outside: object = None
    fixed: tuple | None = ()
    constant: tuple = ("total_count",)
    is_regular: bool = True
    has_only_cdf: bool = False
    has_moments: bool = True
    name: str = ""

    def __str__(self):
        return self.name or self.build.__name__

    def arrays(self, dtype):
        return {name: jnp.asarray(values, dtype) for name, values in self.params.items()}

    def law(self, dtype):
        return self.build(**self.arrays(dtype))

    def members(self, dtype):
        """Each member's arguments, rounded as the law under test sees them."""
        rounded = {name: np.asarray(v, dtype).astype(float) for name, v in self.params.items()}
        return [{name: values[i] for name, values in rounded.items()} for i in range(3)]

    def oracles(self, dtype):
        return [self.oracle(**member) for member in self.members(dtype)]


def oracle_log_prob(oracle, points):
    method = getattr(oracle, "logpmf", None) or oracle.logpdf
    return np.array([float(method(point)) for point in np.asarray(points, float)])
