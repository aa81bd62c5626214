"""Timing a model on each backend, beside other programs."""
