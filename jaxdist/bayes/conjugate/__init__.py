"""Conjugate pairs, whose posteriors are closed forms."""
