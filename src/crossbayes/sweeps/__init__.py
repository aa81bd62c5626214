"""Fitting one spec to several data sets under a grid of inputs, with a journal to resume from."""

from crossbayes.sweeps.sweep import Run, Sweep

__all__ = ["Run", "Sweep"]
