"""Draw laws beside their data. Matplotlib is imported only when a function is called."""

from jaxdist.plot.densities import density
from jaxdist.plot.extremes import return_levels
from jaxdist.plot.fits import cdf, diagnostics, pp, qq
from jaxdist.plot.lifetimes import survival
from jaxdist.plot.modes import clusters
from jaxdist.plot.posteriors import prior_posterior
from jaxdist.plot.regressions import residuals
from jaxdist.plot.triangle import simplex

__all__ = [
    "cdf",
    "clusters",
    "density",
    "diagnostics",
    "pp",
    "prior_posterior",
    "qq",
    "residuals",
    "return_levels",
    "simplex",
    "survival",
]
