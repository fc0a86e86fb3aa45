"""From what users hold to observations."""
