"""Families that are made of other laws, or of a function."""
