"""Use jaxdist with other libraries. Each is imported only when it is used."""

from jaxdist.interop.conversion import to_numpyro

__all__ = ["to_numpyro"]
