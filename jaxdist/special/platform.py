"""The one place that asks for the kind of device."""

import jax


def is_cpu() -> bool:
    return jax.default_backend() == "cpu"


def by_platform(*, cpu: int, accelerator: int) -> int:
    """A CPU wants work that stays in its cache. An accelerator needs far more to stay busy."""
    return cpu if is_cpu() else accelerator
