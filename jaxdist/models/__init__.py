"""From coefficients to a law for each observation, and so to an objective."""
