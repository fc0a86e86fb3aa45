"""Conjugate pairs, whose posteriors are closed forms."""

import sys

from jaxdist.core import tally

sys.modules[f"{__name__}.tally"] = tally  # Where pickles from 0.1.0 look for it.
