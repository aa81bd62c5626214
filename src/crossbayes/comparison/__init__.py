"""Whether programs are the same model."""

from crossbayes.comparison.comparing import compare
from crossbayes.comparison.findings import Finding
from crossbayes.comparison.report import Comparison

__all__ = ["Comparison", "Finding", "compare"]
