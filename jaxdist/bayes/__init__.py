"""Bayesian estimation."""
