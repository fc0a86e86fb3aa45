"""Special functions on arrays, accurate in float32."""

from jaxdist.special.incomplete import (
    betainc,
    betaincc,
    betainccinv,
    betaincinv,
    gammainc,
    gammaincc,
    gammainccinv,
    gammaincinv,
    log_betainc,
    log_betaincc,
    log_gammainc,
    log_gammaincc,
)

__all__ = [
    "betainc",
    "betaincc",
    "betainccinv",
    "betaincinv",
    "gammainc",
    "gammaincc",
    "gammainccinv",
    "gammaincinv",
    "log_betainc",
    "log_betaincc",
    "log_gammainc",
    "log_gammaincc",
]
