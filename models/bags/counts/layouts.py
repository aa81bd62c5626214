"""The layouts of a table of counts, and what the words in its header say."""

import re
from collections import Counter
from typing import Literal

from crossbayes.reading import column_key

WIDE = ("bags-in-rows", "bags-in-columns")
LAYOUTS = (*WIDE, "long", "spectrum", "tokens")

Role = Literal["bag", "type", "count", "types", "total", "share", "units", "id", "detail", "trait", "lineage"]
"""A detail describes a bag, and a trait or a lineage a type. A share is worked out from the counts. `types` is a
number of types, and `units` a number of sampling units."""

_WHOLE_NAMES: dict[Role, str] = {
    "bag": "bag site plot subplot core sample chapter document doc text quadrat transect station trap assemblage "
    "community location locality library repertoire trial condition treatment",
    "type": "type species sp spp scientificname speciesname binomial otu zotu asv taxon taxa clade word wordform lemma "
    "token term ngram bigram feature gene sequence representativesequence clone clonotype cdr3 cdr3nt cdr3aa "
    "form nucleotide junction junctionaa rearrangement haplotype allele morphospecies colour color",
    "count": "abund nindividuals ntokens occurrences times timesseen quantity qty number num value n m clones cells",
    "types": "ntypes numtypes numberoftypes nspecies numspecies numberofspecies noofspecies totalspecies notus numotus "
    "ntaxa totaltaxa nwords frequencyoffrequency frequencyoffrequencies freqoffreq vm fk fj sobs",
    "share": "max min sd se singletons doubletons",
    "total": "tot sum grandtotal subtotal rowsum rowsums colsums all gesamt summe somme totaal totale suma",
    "id": "no nr index row rank x unnamed0 code name label",
    "detail": "month day week time season visit replicate rep block group habitat region lat lon long y utmew utmns "
    "start end temp age batch observer canopy litter soil wind",
    "trait": "class order family guild size chr strand pos tag v d j vcall dcall jcall vgene dgene jgene",
    "lineage": "kingdom phylum genus",
}
_WORDS_IN_NAMES: dict[Role, str] = {  # the first role that fits wins
    "share": "frac fraction percent percentage pct perc prop proportion relative rel mean average avg median "
    "cumulative normalised normalized tpm cpm rpkm fpkm density shannon simpson chao evenness diversity "
    "prevalence cover",
    "types": "richness",
    "total": "total totals",
    "count": "count counts reads abundance abundances individuals freq frequency templates umis",
    "lineage": "taxonomy lineage taxid",
    "detail": "year date days nights hours minutes duration effort latitude longitude easting northing elevation elev "
    "altitude masl depth area distance slope aspect ph temperature salinity moisture humidity rainfall "
    "precipitation note notes comment comments remarks",
    "trait": "length mass biomass weight height confidence score",
    "id": "id",
}
_ROLES = {name: role for role, names in _WHOLE_NAMES.items() for name in names.split()}
_WORD_ROLES = {role: set(words.split()) for role, words in _WORDS_IN_NAMES.items()}
_UNITS = re.compile(
    r"(n|no|num|number|total)?(of)?((sampling|sample)?units|samplingunit|quadrats|plots|sites|samples|traps|surveys)"
    r"|nt|incidences?(freq|frequency)?|presen(t|ce)(absence)?|occupancy|detected"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
_NAMING = re.compile(r"(s|id|ids|name|names|no|nr|number|num|code|label)$")
_MEASURE = re.compile(r"\s*[(\[].*[)\]]$|[\s_.](m|cm|mm|km|m2|ha|c)$", re.IGNORECASE)
_NUMBERED = re.compile(r"([a-z]+)(?:[\s_.-]*\d+|[\s_.-]+[a-z])", re.IGNORECASE)
_MAY_BE_TOTAL = re.compile(_WHOLE_NAMES["total"].replace(" ", "|"), re.IGNORECASE)  # only saves time
_OF_TEXTS = {"the", "and", "chapter", "doc", "docid", "document", "text", "word", "words", "lemma", "token", "term"}
_TAXON = re.compile(
    r"[ACGTN]{20,}|[0-9a-f]{32}|[dk]__.*|.*(aceae|idae|[ ._]spp?\.?)"
    r"|(?i:un(id|known|det|class|assign)|indet|other).*"
)
_STYLES = [
    re.compile(style)
    for style in (r"\d+$", r".*\d", r"[A-Z][a-z-]+[ ._][a-z]", r".*[_.(\[]", r"[A-Z]{2,}$", r"[A-ZÀ-Þ]", "")
]


def role_of(name: str) -> Role | None:
    """What a column holds, going by its name alone: `Plot ID` names bags, and `trap_days` is a detail."""
    key = column_key(name)
    if "%" in name:
        return "share"
    if not key:
        return "id"
    if key in _ROLES:
        return _ROLES[key]
    if _UNITS.fullmatch(key):
        return "units"
    if (role := _ROLES.get(_NAMING.sub("", key))) in ("bag", "type"):
        return role
    if (role := _ROLES.get(column_key(_MEASURE.sub("", name)))) in ("detail", "trait", "total"):
        return role
    words = {key, *map(str.casefold, _WORD.findall(name)), *re.split(r"[\W\d_]+", name.casefold())}
    return next((role for role, known in _WORD_ROLES.items() if words & known), None)


def role_of_labels(labels: list[str]) -> Role | None:
    """Labels such as `site1, site2` name bags. `OTU_1, OTU_2` name types, and so do DNA, its hash and `Carex sp.`."""
    matches = [_NUMBERED.fullmatch(label) for label in labels]
    roles = [_ROLES.get(match[1].casefold()) for match in matches if match]
    if 2 * roles.count("bag") > len(labels):
        return "bag"
    types = roles.count("type") + sum(bool(_TAXON.fullmatch(label)) for label in labels)
    return "type" if 2 * types > len(labels) else None


def stem_of(name: str) -> str:
    """The same for names that differ only in their digits, as `OTU_1` and `OTU_2` do."""
    return re.sub(r"\d+", "0", name)


def style_of(name: str) -> int:
    """The same for names of one form: `12`, `F21a`, `Acer rubrum`, `depth_m`, `ACRU`, `Carabus` or `oak`."""
    return next(number for number, style in enumerate(_STYLES) if style.match(name))


def in_series(names: list[str]) -> list[bool]:
    """Which names are numbered, and share their stem with another."""
    stems = list(map(stem_of, names))
    sizes = Counter(stems)
    return [sizes[stem] > 1 and "0" in stem for stem in stems]


def are_words(labels: list[str]) -> bool:
    """Whether labels are the words of a text, or head a column of words or texts."""
    return not _OF_TEXTS.isdisjoint(labels)


def is_total(label: str) -> bool:
    """Whether a label reads like `Total`, `Sum:`, `total_reads` or `North Total`."""
    return _MAY_BE_TOTAL.search(label) is not None and role_of(label) == "total"
