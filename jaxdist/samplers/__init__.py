"""Exact array samplers and their pathwise derivatives."""
