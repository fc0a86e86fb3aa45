"""Rewrites of traced programs, which leave what they compute as it is."""
