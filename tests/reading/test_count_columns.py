"""Tables in the forms that each field exports. The numbers are made up."""

import argparse
import gzip
import shlex

import numpy as np
import pandas as pd
import pytest

from crossbayes.cli.inputs import add_inputs, counts_from
from crossbayes.errors import InputError
from crossbayes.models.bags.counts import read_counts
from crossbayes.models.bags.design import read_design

BAGS = [[12, 3, 1], [7, 1, 1], [5, 2, 1, 1]]
BEETLES = ["Carabus,Amara,Nebria,Bembidion", "12,3,1,0", "7,0,1,1", "2,5,1,1"]
TAXA = ["gut,skin,soil", "12,7,2", "3,0,5", "1,1,1", "0,1,1"]
ONE = [[20, 3, 1, 1]]
CLONES = ["20", "3", "1", "1"]


def lists(counts):
    return [counts.spectra.counts_of(bag).tolist() for bag in range(len(counts))]


def beside(*blocks):
    """Join blocks of columns, each a list of rows or rows with ` / ` between them."""
    rows = zip(*(block.split(" / ") if isinstance(block, str) else block for block in blocks), strict=True)
    return " / ".join(map(",".join, rows))


SITES, SPECIES = "site / A / B / C", "species / oak / ash / yew / elm"
LONG = [("A", "oak", 12), ("A", "ash", 3), ("A", "yew", 1), ("B", "oak", 7), ("B", "yew", 1), ("B", "elm", 1)]
LONG += [("C", "oak", 2), ("C", "ash", 5), ("C", "yew", 1), ("C", "elm", 1)]


def long(header, row):
    return " / ".join([header, *(row.format(bag=b, kind=k, n=n, i=i) for i, (b, k, n) in enumerate(LONG, 1))])


SETTLED = {
    "sums first": beside(SITES, "richness,abundance / 3,16 / 3,9 / 4,9", BEETLES),
    "sums last": beside(SITES, BEETLES, "N,S / 16,3 / 9,3 / 9,4"),
    "sums on both sides": beside(SITES, "S / 3 / 3 / 4", BEETLES, "Total / 16 / 9 / 9"),
    "sums called species": beside(SITES, "species,individuals / 3,16 / 3,9 / 4,9", BEETLES),
    "sums with long names": beside(SITES, BEETLES, "Total individuals,Species richness / 16,3 / 9,3 / 9,4"),
    "species_count": beside(SITES, "species_count,total_count / 3,16 / 3,9 / 4,9", BEETLES),
    "indices": beside(SITES, BEETLES, "N,Shannon,Simpson (1-D) / 16,0.7,0.4 / 9,0.68,0.37 / 9,1.15,0.6"),
    "sums both ways": beside(SITES, BEETLES, "Total,S / 16,3 / 9,3 / 9,4") + " / Total,21,8,3,2,34,4",
    "measurements": beside(SITES, "elevation_masl,trapDays,Soil pH / 820,14,5 / 1140,14,6 / 1510,21,7", BEETLES),
    "a depth of zero": beside(SITES, "depth / 0 / 0 / 5", BEETLES),
    "unknown before text": beside(SITES, "SubsDens,Shrub / 39.1,Few / 54.9,None / 46.2,Many", BEETLES),
    "a text column called type": beside(SITES, "type / wood / wood / bog", BEETLES),
    "effort": beside(SITES, "n_traps / 4 / 4 / 6", BEETLES),
    "revisits": beside("site,year / A,2019 / A,2020 / B,2019", "richness,N / 3,16 / 3,9 / 4,9", BEETLES),
    "each species a count": "site,oak_count,ash_count,yew_count,elm_count / A,12,3,1,0 / B,7,0,1,1 / C,2,5,1,1",
    "birds": "site,Long-tailed tit,Water rail,Night heron,Day gecko / A,12,3,1,0 / B,7,0,1,1 / C,2,5,1,1",
    "mothur shared": "label,Group,numOtus,Otu1,Otu2,Otu3,Otu4 / 0.03,A,4,12,3,1,0 / "
    "0.03,B,4,7,0,1,1 / 0.03,C,4,2,5,1,1",
    "DADA2": beside(" / A / B / C", [",".join(base * 24 for base in "ACGT"), *BEETLES[1:]]),
    "terms of documents": "doc_id,to,the,year,of / a,12,3,1,0 / b,7,0,1,1 / c,2,5,1,1",
    "taxon IDs": beside(SPECIES, "NCBI_tax_id / 562 / 817 / 165179 / 239935", TAXA),
    "AphiaID": beside("AphiaID / 1 / 7 / 9 / 12", SPECIES, TAXA),
    "traits": beside(SPECIES, "body_mass_g / 20 / 31 / 8 / 1", TAXA),
    "sum before the bags": beside(SPECIES, "abundance / 21 / 8 / 3 / 2", TAXA),
    "occupancy": beside(SPECIES, TAXA, "total,n_sites / 21,3 / 8,2 / 3,3 / 2,2"),
    "bags named like sums": beside("site / Mean high water / Upper slope / Low density", BEETLES),
    "rows of sums": beside(SPECIES, TAXA) + " / N,16,9,9 / S,3,3,4",
    "labels last": beside(["soil,start,gut", *TAXA[1:]], SPECIES),
    "bags named by day": beside(SPECIES, ["Day 1,Day 7,Day 14", *TAXA[1:]]),
    "bags named by depth": beside(SPECIES, ["depth_5m,depth_10m,depth_20m", *TAXA[1:]]),
    "bags named by year": beside(SPECIES, ["count_2019,count_2020,count_2021", *TAXA[1:]]),
    "mothur count_table": beside("Representative_Sequence,total / a,21 / b,8 / c,3 / d,2", TAXA),
    "Bracken, combined": "name,taxonomy_id,taxonomy_lvl,a_num,a_frac,b_num,b_frac,c_num,c_frac / "
    "w,562,S,12,.75,7,.78,2,.22 / x,817,S,3,.19,0,0,5,.56 / y,28,S,1,.06,1,.11,1,.11 / z,9,S,0,0,1,.11,1,.11",
    "featureCounts": beside(
        "Geneid,Chr,Start,End,Strand,Length / g1,1,10,90,+,81 / g2,1,95,300,-,206 / g3,X,4,50,+,47 / g4,2,7,99,+,93",
        TAXA,
    ),
    "QIIME, with ranks": beside(" / a1 / b2 / c3 / d4", TAXA, "Phylum,Genus / p,g / p,h / q,i / q,NA"),
    "phyloseq's psmelt": long(",OTU,Sample,Abundance,SampleType,Genus,Species", "{i},{kind},{bag},{n},gut,G,NA"),
    "Darwin Core": long("occurrenceID,locality,scientificName,individualCount,year", "r{i},{bag},{kind},{n},2020"),
    "code and name": long("plot,species_code,species,count", "{bag},{kind}1,{kind},{n}"),
    "genus and epithet": long("plot,genus,species,count", "{bag},{kind},alba,{n}"),
    "shares beside counts": long("sample,taxon,rel_abundance,reads", "{bag},{kind},0.{i}1,{n}"),
    "unnamed types": long("record_id,site,Art,count", "r{i},{bag},{kind},{n}"),
}
ONE_BAG = {
    "MiXCR": beside("cloneId,cloneCount / 0,20.0 / 1,3.0 / 2,1.0 / 3,1.0", "cloneFraction / 0.8 / 0.12 / 0.04 / 0.04"),
    "immunarch": beside(
        ["Clones", *CLONES], "freq,CDR3.nt,V.name,j / .8,TGT,V1,J1 / .12,TGC,V1,J1 / .04,TGA,V2,J2 / .04,TGG,V2,J2"
    ),
    "unknown names": beside(["reads", *CLONES], "nSeqImputed,bestJHit / TGT,J1 / TGC,J1 / TGA,J2 / TGG,J2"),
    "10x": beside("clonotype_id / c1 / c2 / c3 / c4", ["frequency", *CLONES], "proportion / .8 / .12 / .04 / .04"),
    "AIRR": beside(
        "sequence_id,v_call,junction_length / a,V1,45 / b,V1,45 / c,V2,48 / d,V2,39", ["duplicate_count", *CLONES]
    ),
    "Adaptive": beside(
        "rearrangement / TGT / TGC / TGA / TGG", ["templates", *CLONES], "frequency / .8 / .12 / .04 / .04"
    ),
    "Bracken": beside(
        "name,taxonomy_id,taxonomy_lvl,kraken_assigned_reads,added_reads / "
        "w,5,S,15,5 / x,8,S,3,0 / y,2,S,1,0 / z,9,S,0,1",
        ["new_est_reads", *CLONES],
        "fraction_total_reads / .8 / .12 / .04 / .04",
    ),
    "MiXCR in full": beside(
        "cloneId,cloneCount / 0,20.0 / 1,3.0 / 2,1.0 / 3,1.0",
        "cloneFraction,minQualCDR1,minQualCDR2,minQualCDR3 / .8,,,38 / .12,,,37 / .04,,,30 / .04,,,35",
    ),
    "a word list with other numbers": beside(
        "word,letters / the,3 / all,3 / year,4 / total,5", ["frequency", *CLONES], "Rang / 1 / 2 / 3 / 3"
    ),
    "sums below a list": "species,count / oak,20 / ash,3 / elm,1 / yew,1 / N,25 / S,4",
    "AntConc": beside("Rank,Word / 1,the / 2,all / 3,year / 4,total", ["Freq", *CLONES], "Range / 4 / 2 / 1 / 1"),
    "quanteda": beside(
        "feature / the / all / of / to",
        ["frequency", *CLONES],
        "rank,docfreq,group / 1,3,all / 2,2,all / 3,1,all / 3,1,all",
    ),
}


@pytest.mark.parametrize("name", [*SETTLED, *ONE_BAG])
def test_only_the_counts_are_counted(read, name):
    assert lists(read((SETTLED | ONE_BAG)[name])) == (BAGS if name in SETTLED else ONE)


TWO_READINGS = {
    "R's write.csv": (beside('"" / oak / ash / yew / elm', TAXA), "--layout bags-in-columns"),
    "a name in lower case": (beside(SITES, "grazed / 0 / 1 / 1", BEETLES), "--ignore grazed"),
    "large numbers": (beside(SITES, "Höhe / 820 / 1140 / 1510", BEETLES), "--ignore 'Höhe'"),
    "steady numbers": (beside(SITES, BEETLES, "Jahr / 2019 / 2019 / 2020"), "--ignore Jahr"),
    "fractions": (beside(SITES, BEETLES, "H / 0.7 / 0.68 / 1.15"), "--ignore H"),
    "a sum of something else": (beside(SITES, "abundance / 20 / 11 / 9", BEETLES), "--ignore abundance"),
    "sums that are out of date": (beside(SITES, BEETLES, "N,S / 17,4 / 9,3 / 9,4"), "--ignore N --ignore S"),
    "reads before filtering": (beside(SITES, BEETLES, "total_reads / 20 / 11 / 9"), "--ignore total_reads"),
    "beyond a known name": (beside(SITES, "Moss,Year / 2,2019 / 5,2019 / 3,2020", BEETLES), "--ignore Moss"),
    "cut off from the rest": (beside(SITES, "moss,year / 12,2019 / 25,2019 / 8,2020", BEETLES), "--ignore moss"),
    "a name with a unit": (beside(SITES, "Böe (km/h) / 12 / 7 / 9", BEETLES), "--ignore 'Böe (km/h)'"),
    "sums in German": (
        beside(SITES, BEETLES, "Individuen,Arten / 16,3 / 9,3 / 9,4"),
        "--ignore Individuen --ignore Arten",
    ),
    "richness in German": (beside(SITES, BEETLES, "Arten / 3 / 3 / 4"), "--ignore Arten"),
    "a row of means": (beside(SITES, BEETLES) + " / Total,21,8,3,2 / Mean,7,3,1,1", "--ignore Mean"),
    "a row of details": (
        "species,a,b,c / Elevation,820,1140,1510 / " + beside(SPECIES, TAXA)[24:],
        "--ignore Elevation",
    ),
    "a row of sums in German": (beside(SPECIES, TAXA) + " / Individuen,16,9,9", "--ignore Individuen"),
    "numbered rows": (beside(SPECIES, "Nummer / 1 / 2 / 3 / 4", TAXA), "--ignore Nummer"),
    "unknown IDs": (beside(SPECIES, "TSN / 19290 / 32931 / 194884 / 19049", TAXA), "--ignore TSN"),
    "unknown counts": (long("site,species,Anzahl", "{bag},{kind},{n}"), "--count-column Anzahl"),
    "counts called No.": (long("site,species,No.", "{bag},{kind},{n}"), "--count-column No."),
    "unknown bags and types": (long("Var1,Var2,Freq", "{kind},{bag},{n}"), "--bag-column Var2 --type-column Var1"),
    "reads and molecules": (
        long("sample,cloneId,readCount,umi_count", "{bag},{kind},{n}0,{n}"),
        "--count-column umi_count",
    ),
    "words and lemmas": (long("text,word,lemma,n", "{bag},{kind},be,{n}"), "--type-column word"),
    "a type of site": (long("site,type,species,n", "{bag},wood,{kind},{n}"), "--type-column species"),
    "bags after the types": (long("species,Ort,n", "{kind},{bag},{n}"), "--bag-column Ort"),
}


def by_flags(path, flags):
    parser = argparse.ArgumentParser()
    add_inputs(parser)
    return counts_from(parser.parse_args([str(path), *shlex.split(flags)]))


@pytest.mark.parametrize("name", TWO_READINGS)
def test_each_reading_is_shown_with_options_that_pick_it(saved, name):
    text, right = TWO_READINGS[name]
    path = saved(text.replace(" / ", "\n"))
    with pytest.raises(InputError, match="the reading that you mean") as refusal:
        read_counts(path)
    lines = [line.strip() for line in str(refusal.value).splitlines()[1:]]
    for flags, sizes, columns in zip(lines[::3], lines[1::3], lines[2::3], strict=True):
        said = by_flags(path, flags).describe().removeprefix("Read ").splitlines()
        assert sizes.startswith(said[0]) and columns == said[1]
    assert right in lines
    assert lists(by_flags(path, right)) == BAGS


@pytest.mark.parametrize(
    "text",
    [
        "species,u1,u2,u3 / wren,1,1,1 / rook,0,1,0 / jay,1,0,0",
        "site,wren,rook,jay,Total / a,1,0,1,2 / b,1,1,0,2 / c,1,,,1",
        ",a,b,c / wren,1,1,1 / rook,0,1,0 / jay,1,0,0",
        "site,year,wren,rook,jay / a,2020,1,0,1 / b,2020,1,1,0",
        "species,u1,u2 / wren,TRUE,TRUE / rook,FALSE,TRUE",
        "site,wren,rook / a,x,x / b,,x",
        "site,species / a,wren / a,rook / b,wren / b,jay",
        "site,species,present / a,wren,1 / a,rook,0 / b,wren,1",
        "site,species,count / a,wren,1 / a,rook,1 / b,wren,1 / b,jay,1",
        "species,count / wren,1 / rook,1 / jay,1",
        "species / wren / rook / jay",
        "site,wren,rook / a,1,0 / b,0,1",
        beside("site,Tiefe / a,4 / b,0 / c,9", [",".join("opqrstuvw"), *[",".join("111111110")] * 3]),
        "species,n_sites / wren,9 / rook,2 / jay,1",
        "species,meadow,wood / sampling units,40,25 / wren,31,20 / rook,1,0",
        "species,meadow,wood / T,40,25 / wren,31,20 / rook,1,0",
        ",meadow,wood / Number of plots,40,25 / wren,31,20 / rook,1,0",
        "site,sampling_units,wren,rook / meadow,40,31,1 / wood,25,20,0",
        "species,frequency / nT,40 / wren,31 / rook,1",
        "site,T,wren,rook / meadow,40,31,1 / wood,25,20,0",
        "species,meadow,wood / ,40,25 / wren,31,20 / rook,1,0",
        "species,count / Quadrate,40 / wren,31 / rook,9 / jay,4 / tit,3 / owl,2 / crow,1 / lark,1",
        "species,a,b / s0,20,20 / s1,15,11 / s2,9,9 / s3,4,0 / s4,3,2 / s5,2,1 / s6,1,0 / s7,1,1",
        "count / 12 / 12 / 12 / 9 / 4 / 2 / 1 / 1",
        "count / 40 / 1 / 1 / 2 / 3 / 5 / 9 / 31",
        "count / 40 / 3 / 1 / 31 / 1 / 2 / 9 / 1 / 5 / 22 / 1 / 2 / 1 / 18 / 4 / 7",
    ],
)
def test_incidence_is_refused_by_name(read, text):
    with pytest.raises(InputError, match="incidence"):
        read(text)


def test_naming_the_counts_does_not_make_sampling_units_a_type(read):
    with pytest.raises(InputError, match="incidence"):
        read("species,meadow,wood / sampling units,40,25 / wren,31,20 / rook,1,0", count_column="meadow")


def test_a_list_that_rises_after_its_sampling_units_is_refused():
    numbers = [40, 1, 1, 1, 2, 2, 3, 5, 9, 31]
    with pytest.raises(InputError, match="incidence"):
        read_counts(numbers)
    assert lists(read_counts(numbers, layout="bags-in-rows")) == lists(read_counts(sorted(numbers, reverse=True)))


TREES = pd.DataFrame(
    np.random.default_rng(0).poisson([1, 3, 0.5, 2, 1, 0.3, 1, 2, 0.5, 1], (6, 10)),
    index=pd.Index(list("abcdef"), name="site"),
    columns=pd.Index(["Abies", "Acer", "Alnus", "Betula", "Fagus", "Larix", "Picea", "Pinus", "Salix", "Tilia"]),
).rename_axis(columns="species")


@pytest.mark.parametrize(
    ("name", "values", "sign"),
    [
        ("Aa", [12, 31, 9, 22, 40, 17], "all large"),
        ("Aa", [5, 0, 20, 10, 0, 15], "all round"),
        ("Stones", [2, 4, 1, 3, 6, 1], "alphabetical order"),
    ],
)
def test_a_measurement_named_like_a_species_is_asked_about(name, values, sign):
    table = TREES.copy()
    table.insert(0, name, values)
    for frame in (table, table.T):
        with pytest.raises(InputError, match=f"'{name}' may not hold counts: .*{sign}"):
            read_counts(frame)
        assert lists(read_counts(frame, ignore=name)) == lists(read_counts(TREES))


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("word,count / cat,5 / dog,3 / number,2", [10]),
        ("chapter,cat,year,dog,time / 1,1,1,5,0 / 2,0,2,3,1", [7, 6]),
        ("document,year,the,of,cat / a,1851,9,4,1 / b,1859,12,2,0", [14, 14]),
        ("site,Oak,Ash,Yew,Unidentified sp. / A,5,1,1,2 / B,3,0,1,1", [9, 5]),
        ("type,skewed,even / a,20,9 / b,1,9 / c,1,8 / d,0,9", [22, 35]),
        ("count / 40 / 31 / 9 / 5 / 3 / 2 / 1 / 1", [92]),
        ("species,a,b / Éperlan,12,2 / cod,3,0 / eel,1,1 / ling,0,1", [16, 4]),
        ("species,a,b / Poa annua,2,2 / Poa alpina,3,0 / Bellis perennis,1,1 / Cyperaceae,9,7", [15, 10]),
    ],
)
def test_clean_tables_near_the_doubtful_ones_are_read(read, text, tokens):
    assert read(text).spectra.tokens.tolist() == tokens


@pytest.mark.parametrize("source", [np.array([[1, 0, 1], [1, 1, 0]]), [[1, 0, 1], [1, 1, 0]], {"a": [1, 0, 1]}])
def test_presence_and_absence_from_python_need_the_word_that_they_are_counts(source):
    with pytest.raises(InputError, match=r"incidence.*count_column"):
        read_counts(source)
    assert lists(read_counts(source, count_column="*"))[0] == [1, 1]


def community(names, seed=0):
    """Twelve sites, with clumped types of unlike abundance."""
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.lognormal(1, 1.3, len(names)) * rng.gamma(2, 0.5, (12, len(names))))
    return pd.DataFrame(counts, pd.Index([f"P{i}" for i in range(12)], name="site"), pd.Index(names, name="species"))


BINOMIALS = [f"{genus} {epithet}" for genus in TREES.columns for epithet in ("alba", "nigra", "rubra")]


@pytest.mark.parametrize("values", [[0, 3, 7, 12, 0, 4, 22, 9, 1, 16, 2, 8], [0, 1] * 6])
@pytest.mark.parametrize("names", [BINOMIALS, [f"sp{i}" for i in range(20)], [name.upper() for name in TREES.columns]])
def test_a_measurement_with_zeros_is_known_by_the_form_of_its_name(names, values):
    clean = community(names)
    with pytest.raises(InputError, match=r"'Hang' may not hold counts: .*unlike the rest"):
        read_counts(clean.assign(Hang=values))
    assert read_counts(clean).spectra.tokens.tolist() == clean.sum(axis=1).tolist()


def test_a_trait_among_bags_is_known_by_its_numbers():
    table = community(BINOMIALS).T.iloc[:, :4].set_axis(["gut", "skin", "soil", "reef"], axis=1)
    with pytest.raises(InputError, match="'legs' may not hold counts: the numbers vary less"):
        read_counts(table.assign(legs=np.arange(30) % 7 + 2))


def test_a_rare_type_a_lump_and_a_blank_sample_may_come_last_under_any_name():
    rare, common = np.eye(30, dtype=int)[3], np.arange(12) % 4
    clean = community(BINOMIALS)
    for table in (clean.assign(Carex=rare[:12]), clean.assign(Unidentified=common), clean.T.assign(Blank=rare)):
        assert read_counts(table).spectra.tokens.sum() == table.to_numpy().sum()


def test_a_code_that_is_also_a_heading_is_counted_among_codes():
    table = community([first + second for first in "CEFSTU" for second in "abcdejk"])  # with `Fj` and `Se`
    assert read_counts(table).spectra.tokens.tolist() == table.sum(axis=1).tolist()


def test_a_list_without_rare_types_is_asked_about():
    stems, girth = [1, 1, 2, 9, 1, 30, 4, 1, 2, 1], [31, 12, 55, 40, 18, 77, 23, 9, 46, 60]
    with pytest.raises(InputError, match="'girth' may not hold counts"):
        read_counts(pd.DataFrame({"species": TREES.columns, "girth": girth}))
    with pytest.raises(InputError, match="--count-column stems"):
        read_counts(pd.DataFrame({"site": "A", "species": TREES.columns, "stems": stems, "value": girth}))
    assert read_counts(pd.DataFrame({"species": TREES.columns, "stems": stems})).spectra.tokens.tolist() == [52]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("clade_name,a1,a2 / k__B,9,4 / k__B|p__F,6,1 / k__B|p__P,3,3", "several ranks"),
        ("site,richness,abundance / A,3,16 / B,4,9", "one row of sums for each bag"),
        ("site,species,individuals / A,3,16 / B,4,9", "one row of sums for each bag"),
        ("clade_name,NCBI_tax_id,relative_abundance / s__a,5,80.5 / s__b,8,19.5", "raw counts"),
        ("cdr3aa,v,count / CASS,V1,5 / CASS,V2,3 / CAST,V1,1", "--type-column cdr3aa --type-column v"),
        ("site,N,S / A,16,3 / B,9,4", "'N', 'S' may not hold counts"),
        ("count,j / 5,J1 / 3,J1 / 1,J2", "--type-column"),
        (beside(SITES, BEETLES) + " / Mean,7,2.67,1,0.67", "row 5, column 3: '2.67' is not a whole number"),
        (beside(SPECIES, TAXA) + " / pH,5.5,6,7", "row 6, column 2: '5.5' is not a whole number"),
        (long("site,Art,Anzahl", "{bag},{kind},{n}"), "--count-column Anzahl"),
    ],
)
def test_other_things_that_are_not_counts_of_types(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (beside("Ort,q / A,4 / B,0 / C,1", BEETLES), {"bag_column": "ort", "count_column": "Carabus..Bembidion"}),
        (beside("Ort,q,r / A,4,1 / B,0,1 / C,1,9", BEETLES), {"bag_column": 1, "ignore": "q,r"}),
        (beside("Ort,q1,q2 / A,4,1 / B,0,1 / C,1,9", BEETLES), {"bag_column": "Ort", "ignore": ["q*"]}),
        ("site,year,depth,N,total / A,12,3,1,0 / B,7,0,1,1 / C,2,5,1,1", {"count_column": "2..5"}),
        (beside("Art / 4 / 9 / 2 / 1", TAXA), {"type_column": "Art"}),
        (beside(SPECIES, TAXA) + " / unclassified,90,80,70", {"ignore": "unclassified"}),
        (
            long("site,a,b,c,count", "x,{n},{kind},{bag},9"),
            {"bag_column": "c", "type_column": "b", "count_column": "a"},
        ),
        (long("", "{n},{kind},{bag}")[3:], {"bag_column": 3, "type_column": 2, "count_column": 1}),
        (long("site,clone,v,n", "{bag},CASS,{kind},{n}"), {"type_column": ["clone", "v"]}),
        (
            " / ".join(["Ort,Art", *(f"{b},{k}" for b, k, n in LONG for _ in range(n))]),
            {"bag_column": "Ort", "type_column": "Art"},
        ),
        (
            "f,k,Ort / 1,12,A / 1,3,A / 1,1,A / 1,7,B / 2,1,B / 1,5,C / 1,2,C / 2,1,C",
            {"layout": "spectrum", "bag_column": "Ort", "type_column": "f", "count_column": "k"},
        ),
    ],
)
def test_the_options_settle_any_table(read, text, options):
    assert lists(read(text, **options)) == BAGS


def test_named_columns_of_ones_are_counts(read):
    assert lists(read("site,a,b,c / A,1,1,0 / B,1,1,1", count_column="*")) == [[1, 1], [1, 1, 1]]


def test_the_options_work_on_tables_in_python():
    frame = pd.DataFrame(LONG, columns=["Ort", "Art", "Zahl"])
    for source in (frame, frame.to_dict("list"), frame.to_dict("records")):
        assert lists(read_counts(source, bag_column="Ort", type_column="Art", count_column="Zahl")) == BAGS
    with pytest.raises(InputError, match="no column or row 'Jahr'"):
        read_counts(frame, ignore="Jahr")
    with pytest.raises(InputError, match="no column 'Ort'"):
        read_counts(BAGS, bag_column="Ort")


def test_bags_are_named_by_words_before_numbers(read):
    for header in ("site,transect / North,3 / South,1 / East,2", "transect,site / 3,North / 1,South / 2,East"):
        assert read(beside(header, BEETLES)).labels == ("North", "South", "East")


def test_a_table_of_words_keeps_those_that_could_be_headings(real_data):
    words = pd.read_csv(real_data / "alice_chapters.csv", keep_default_na=False)
    wide = (
        words.pivot(index="chapter", columns="word", values="count").fillna(0).drop(columns="chapter", errors="ignore")
    )
    for frame in (wide, wide[wide.sum().sort_values(ascending=False).index]):
        for table in (frame, frame.T):
            assert read_counts(table).spectra.tokens.tolist() == wide.sum(axis=1).tolist()


def test_gzipped_tables(tmp_path):
    path = tmp_path / "table.csv.gz"
    packed = gzip.compress(long("bag,type,count", "{bag},{kind},{n}").replace(" / ", "\n").encode())
    path.write_bytes(packed)
    assert lists(read_counts(path)) == lists(read_design(path).conditions["all"]) == BAGS
    path.write_bytes(packed[:-12])
    with pytest.raises(InputError, match="cut short"):
        read_counts(path)
