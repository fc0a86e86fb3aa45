"""Fits of data that is read a chunk at a time."""
