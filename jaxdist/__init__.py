"""Probability distributions and batched fitting in JAX."""

from jaxdist import constraints
from jaxdist.core.distribution import Distribution
from jaxdist.core.exponential_family import ExponentialFamily
from jaxdist.core.parameters import parameter
from jaxdist.distributions.continuous.beta import Beta
from jaxdist.distributions.continuous.gamma import Gamma
from jaxdist.distributions.continuous.normal import Normal
from jaxdist.distributions.continuous.student_t import StudentT
from jaxdist.distributions.continuous.weibull import Weibull
from jaxdist.distributions.discrete.bernoulli import Bernoulli
from jaxdist.distributions.discrete.binomial import Binomial
from jaxdist.distributions.discrete.categorical import Categorical
from jaxdist.distributions.multivariate.dirichlet import Dirichlet
from jaxdist.distributions.multivariate.multivariate_normal import MultivariateNormal
from jaxdist.fitting.fit import fit
from jaxdist.fitting.newton import newton
from jaxdist.fitting.result import FitResult
from jaxdist.fitting.status import FitWarning, Status

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Dirichlet",
    "Distribution",
    "ExponentialFamily",
    "FitResult",
    "FitWarning",
    "Gamma",
    "MultivariateNormal",
    "Normal",
    "Status",
    "StudentT",
    "Weibull",
    "constraints",
    "fit",
    "newton",
    "parameter",
]
