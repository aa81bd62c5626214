"""33 posteriors of posteriordb as specs, and the check that every sampler gets them right.

The data and reference draws are not here: they are read from a copy of posteriordb.
"""

from crossbayes.models.corpus.catalogue import ENTRIES, FAMILIES, agree_on_corpus, problem_of, select, workload_of
from crossbayes.models.corpus.entry import Entry
from crossbayes.models.corpus.posteriordb import PosteriorDatabase

__all__ = [
    "ENTRIES",
    "FAMILIES",
    "Entry",
    "PosteriorDatabase",
    "agree_on_corpus",
    "problem_of",
    "select",
    "workload_of",
]
