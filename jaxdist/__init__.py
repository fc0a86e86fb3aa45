"""Probability distributions and batched fitting in JAX."""
