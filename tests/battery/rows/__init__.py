"""The table of families. A family joins the whole battery by one row in one of these files."""

from tests.battery.rows import applied, composed, continuous, discrete, multivariate

ROWS = [*continuous.ROWS, *discrete.ROWS, *multivariate.ROWS, *composed.ROWS, *applied.ROWS]
