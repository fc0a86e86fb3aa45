"""The one place where a size depends on the kind of device."""

import jax


def by_platform(*, cpu: int, accelerator: int) -> int:
    """A CPU wants work that stays in its cache. An accelerator needs far more to stay busy."""
    return cpu if jax.default_backend() == "cpu" else accelerator
