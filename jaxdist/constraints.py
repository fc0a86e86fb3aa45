"""The constraints that a family can put on its parameters and its support."""

from jaxdist.core.constraints import (
    Constraint,
    boolean,
    integer_interval,
    interval,
    lower_cholesky,
    nonnegative,
    nonnegative_integer,
    open_unit_interval,
    positive,
    positive_definite,
    positive_vector,
    real,
    real_vector,
    simplex,
    unit_interval,
)

__all__ = [
    "Constraint",
    "boolean",
    "integer_interval",
    "interval",
    "lower_cholesky",
    "nonnegative",
    "nonnegative_integer",
    "open_unit_interval",
    "positive",
    "positive_definite",
    "positive_vector",
    "real",
    "real_vector",
    "simplex",
    "unit_interval",
]
