"""The one place that asks for the kind of device."""

import jax


def is_cpu() -> bool:
    return jax.default_backend() == "cpu"


def whole_vectors(count: int) -> int:
    """Round up to what vector instructions take at once. A loop with a remainder compiles thrice."""
    return count if count < 32 else -(-count // 32) * 32


def by_platform(*, cpu: int, accelerator: int) -> int:
    """A CPU wants work that stays in its cache. An accelerator needs far more to stay busy."""
    return cpu if is_cpu() else accelerator
