"""Mixtures by expectation-maximisation."""
