"""The hidden-types study of Navarro (2013), on the paper's data or your own. See docs/study.md."""

from crossbayes.models.bags.study.guesses import Guesses, read_guesses
from crossbayes.models.bags.study.mixed import mixed_spec, simulate_guesses
from crossbayes.models.bags.study.ranks import rank_test
from crossbayes.models.bags.study.report import Study, study

__all__ = ["Guesses", "Study", "mixed_spec", "rank_test", "read_guesses", "simulate_guesses", "study"]
