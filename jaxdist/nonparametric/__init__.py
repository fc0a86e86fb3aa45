"""Densities and modes that assume no family."""
