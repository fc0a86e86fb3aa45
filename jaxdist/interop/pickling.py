"""The public pytrees that hold arrays, besides families and fits, pickle as those do."""

from jaxdist.bayes.conjugate.model import ConjugateModel
from jaxdist.bayes.numerical.result import Posterior
from jaxdist.core.arrays import pickles_portably
from jaxdist.fitting.censored import Censored
from jaxdist.fitting.goodness import GoodnessOfFit
from jaxdist.nonparametric.mean_shift import MeanShiftResult
from jaxdist.nonparametric.neighbours import KNNDensity

for _pytree in (Censored, ConjugateModel, GoodnessOfFit, KNNDensity, MeanShiftResult, Posterior):
    pickles_portably(_pytree)
