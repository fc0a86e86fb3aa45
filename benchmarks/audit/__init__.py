"""An audit of fits' statuses on short, awkward data, against SciPy in float64."""
