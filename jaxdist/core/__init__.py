"""What every distribution shares: the base classes, constraints, and weighted observations."""
