"""Use jaxdist with other libraries. Each is imported only when it is used."""

from jaxdist.interop import pickling as _pickling  # noqa: F401
from jaxdist.interop.conversion import to_numpyro

__all__ = ["to_numpyro"]
