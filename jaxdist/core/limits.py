"""Sizes that are refused at once, before they can exhaust the memory or overflow an index."""

from jaxdist.special.platform import by_platform

MAX_INDEX = 2**31 - 1
# Of one regression. Each Newton step takes time in proportion to its cube.
MAX_COEFFICIENTS = 1024


def max_count() -> int:
    """The most data sets, classes, clusters or the like. Each takes several floats."""
    return by_platform(cpu=2**28, accelerator=MAX_INDEX)


def max_values() -> int:
    """The most values in one result. Accelerators may share it among many devices."""
    return by_platform(cpu=MAX_INDEX, accelerator=2**40)


def check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise ValueError(f"{what} is {size:,}, but the limit is {limit:,}.")
