"""Adding bags together, type by type."""

import numpy as np

from crossbayes.errors import InputError
from crossbayes.models.bags.counts import Counts
from crossbayes.models.bags.richness.problems import distinct
from crossbayes.partitions.spectra import Spectra


def pooled(counts: Counts) -> Counts:
    """One bag for each group, or one called "all" where there are no groups."""
    owners = counts.groups or ("all",) * len(counts)
    places = {label: place for place, label in enumerate(dict.fromkeys(owners))}
    if len(places) == len(counts):
        spectra = counts.spectra
    elif counts.cells is None:
        raise InputError(
            "cannot pool these bags, since nothing says which types they have in common; "
            "give a table that names the types, rather than spectra or bare lists of counts"
        )
    else:
        pools = np.array([places[owner] for owner in owners])[counts.cells.bags]
        first, cell = distinct(pools, counts.cells.types)
        spectra = Spectra.from_entries(pools[first], np.bincount(cell, counts.cells.counts), 1, len(places))
    notes = (*counts.notes, f"pooled {len(counts):,} bags into {len(places):,}")
    return Counts(tuple(places), spectra, None, counts.layout, notes, counts.columns)
