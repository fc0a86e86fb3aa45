"""Invertible maps, for changes of variables."""

from jaxdist.bijectors.affine import Affine, Linear
from jaxdist.bijectors.bijector import Bijector
from jaxdist.bijectors.cdf import Cdf
from jaxdist.bijectors.combinators import Chain, Inverse
from jaxdist.bijectors.elementwise import Exp, Power, Sigmoid, Softplus, Tanh
from jaxdist.bijectors.monotone import Monotone

__all__ = [
    "Affine",
    "Bijector",
    "Cdf",
    "Chain",
    "Exp",
    "Inverse",
    "Linear",
    "Monotone",
    "Power",
    "Sigmoid",
    "Softplus",
    "Tanh",
]
