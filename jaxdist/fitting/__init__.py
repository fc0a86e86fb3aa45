"""The verbs that fit, and their results."""

import sys

from jaxdist.data import censored, labels
from jaxdist.solvers import newton, status

# Pickles from 0.1.0 look for these modules in this package.
for _moved in (censored, labels, newton, status):
    sys.modules[f"{__name__}.{_moved.__name__.rpartition('.')[2]}"] = _moved
