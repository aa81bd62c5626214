"""The layouts of a table of counts, and the header words that tell them apart."""

import re
from typing import Literal

LAYOUTS = ("bags-in-rows", "bags-in-columns", "long", "spectrum", "tokens")

Role = Literal["bag", "condition", "type", "count", "types", "total", "id", "detail", "trait"]
"""A detail describes a bag, and a trait a type; neither holds counts."""

_WORDS: dict[Role, str] = {
    "bag": "bag site plot subplot core sample chapter document doc text quadrat transect station trap assemblage "
    "community location locality library trial",
    "condition": "condition treatment",
    "type": "type species sp spp scientificname speciesname binomial otu zotu asv taxon taxa word wordform lemma token "
    "term feature clone clonotype haplotype allele morphospecies colour color",
    "count": "count counts abundance abundances abund individuals nindividuals numberofindividuals reads readcount "
    "ntokens occurrences frequency freq times timesseen quantity qty number num value n m",
    "types": "ntypes numtypes numberoftypes nspecies numspecies numberofspecies noofspecies notus ntaxa nwords "
    "frequencyoffrequency frequencyoffrequencies freqoffreq vm fk fj richness",
    "total": "total totals sum grandtotal subtotal rowtotal columntotal rowsum rowsums colsums totalcount totalreads "
    "totalabundance totalindividuals all gesamt summe somme totaal totale suma",
    "id": "id no nr index row rank x unnamed0 code name label",
    "detail": "year month day week date time season visit replicate rep block group habitat region lat latitude lon "
    "long longitude easting northing utmew utmns y elevation elev altitude depth area effort ph temperature temp "
    "salinity shannon numotus",
    "trait": "length taxid confidence mean average percent proportion note notes comment comments "
    "remarks taxonomy lineage consensuslineage kingdom phylum class order family genus",
}
_ROLES = {word: role for role, words in _WORDS.items() for word in words.split()}
_NAMING = re.compile(r"(s|id|ids|name|names|no|nr|number|num|code|label)$")
_UNIT = re.compile(r"\s*[(\[].*[)\]]$|[\s_.](m|cm|mm|km|m2|ha|c)$", re.IGNORECASE)
_TOTAL = re.compile(rf"^({'|'.join(_WORDS['total'].split())})\W*$|\btotals?\b", re.IGNORECASE)
_NUMBERED = re.compile(r"([a-z]+)(?:[\s_.-]*\d+|[\s_.-]+[a-z])", re.IGNORECASE)


def role_of(header: str) -> Role | None:
    """What a column holds, going by its name alone: `Plot ID` names bags, and `Depth (m)` is a detail."""
    key, bare = (re.sub(r"[\W_]+", "", name.casefold()) for name in (header, _UNIT.sub("", header)))
    if not key:
        return "id"
    if _ROLES.get(bare) in ("detail", "trait", "total"):
        return _ROLES[bare]
    stem = _ROLES.get(_NAMING.sub("", key))
    return _ROLES.get(key) or (stem if stem in ("bag", "condition", "type") else None)


def role_of_labels(labels: list[str]) -> Role | None:
    """Labels such as `site1, site2` name bags, and `OTU_1, OTU_2` name types."""
    matches = [_NUMBERED.fullmatch(label) for label in labels]
    roles = [_ROLES.get(match[1].casefold()) for match in matches if match]
    if 2 * roles.count("bag") > len(labels):
        return "bag"
    return "type" if 2 * roles.count("type") > len(labels) else None


def is_total(label: str) -> bool:
    """Whether a label reads like `Total`, `Sum:`, `total_reads` or `North Total`."""
    return _TOTAL.search(label.replace("_", " ")) is not None or role_of(label) == "total"
