import math

import jax
import jax.numpy as jnp
from jax import Array

from jaxdist.core.fittable import Leaves
from jaxdist.core.observations import Observations
from jaxdist.distributions.continuous.location_scale import LocationScale, centre_and_deviation
from jaxdist.special.elementary import fold, log1p
from jaxdist.special.saddle_point import log_ratio


class Logistic(LocationScale):
    """The logistic law, with `P(X <= x) = 1 / (1 + exp(-z))` and density

        z = (x - loc) / scale
        p(x) = exp(-z) / (scale * (1 + exp(-z))**2)

    >>> float(Logistic(1.0, 2.0).cdf(1.0))
    0.5
    """

    def _standard_log_prob(self, z: Array) -> Array:
        return -fold(z) - 2 * log1p(jnp.exp(-fold(z)))

    def _standard_log_tails(self, z: Array) -> tuple[Array, Array]:
        return jax.nn.log_sigmoid(z), jax.nn.log_sigmoid(-z)

    def _standard_quantile(self, lower: Array, upper: Array) -> Array:
        return log_ratio(lower, upper)

    def _mean(self) -> Array:
        return self.loc

    def _stddev(self) -> Array:
        return math.pi / math.sqrt(3) * self.scale

    def _entropy(self) -> Array:
        return jnp.log(self.scale) + 2

    @classmethod
    def _start(cls, data: Observations, fixed: Leaves) -> Leaves:
        centre, deviation = centre_and_deviation(data, fixed)
        return {"loc": centre, "scale": deviation / math.log(4)}
