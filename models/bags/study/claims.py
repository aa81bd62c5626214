"""The paper's claims, each set against what is computed here. Only the paper's own figures are written in."""

from typing import NamedTuple

from crossbayes.models.bags.study.featured import Featured
from crossbayes.models.bags.study.scores import PRIOR, SIGNIFICANT
from crossbayes.reporting.table import Table

PAPER_PRIOR = (0.15, 4.0, 2.0)
PAPER_R, PAPER_MEAN_R = 0.89, 0.84
CLOSE = 0.03
"""How near the paper's an r must be to count as reproduced, since the responses are not quite the paper's."""
SLIGHT = 0.05
"""A difference between the conditions that is below this has only its sign in common with the paper's."""
YES, NO, SIGN_ONLY, UNKNOWN = "reproduces", "does not", "in sign only", "cannot be checked"


class Claim(NamedTuple):
    claim: str
    paper: str
    found: str
    verdict: str


def model_claims(printed: Featured, conjectured: Featured) -> Table:
    return Table.from_rows(
        {"claim": first.claim, "paper": first.paper, "printed": first.found, "verdict": first.verdict}
        | {"cap_20": second.found, "cap_20_verdict": second.verdict}
        for first, second in zip(_claims(printed.exact), _claims(conjectured.exact), strict=True)
    )


def people_claims(cells: Table) -> Table:
    uniform, skewed = cells["share"].reshape(2, -1)
    claims = [
        _contrast("share of extrapolative guesses", "higher", skewed.mean(), uniform.mean()),
        _contrast("that share for bag 7", "higher", skewed[-1], uniform[-1]),
        Claim("trimmed mean guesses", "Table 1", "no raw guesses", UNKNOWN),
        Claim("Poisson mixed model", "z = 3.11", "no raw guesses", UNKNOWN),
        Claim("rank test on bag 7", "p = 0.037", "no raw guesses", UNKNOWN),
    ]
    return Table.from_rows(claim._asdict() for claim in claims)


def _claims(featured: Featured) -> list[Claim]:
    fit = featured.grid_fit
    here, overall, count = fit.at(featured.place, "r", "r_rank"), fit.overall, len(fit.table)
    best = fit.at(fit.best("r") or 0, *PRIOR).values()
    alpha, p_hidden = (featured.table[name].reshape(2, -1)[::-1, -1] for name in ("alpha_mean", "p_hidden"))
    return [
        _contrast("alpha after 7 bags", "lower", *alpha),
        _contrast("p_hidden for bag 7", "higher", *p_hidden),
        _correlation(f"r at {_prior(*PAPER_PRIOR)}", PAPER_R, here["r"]),
        _correlation("mean r over the grid", PAPER_MEAN_R, overall["mean_r"]),
        Claim(
            f"priors with p < {SIGNIFICANT}",
            f"{count}",
            f"{overall['significant']}",
            YES if overall["significant"] == count else NO,
        ),
        Claim("prior with the highest r", _prior(*PAPER_PRIOR), _prior(*best), YES if here["r_rank"] == 1 else NO),
    ]


def _contrast(claim: str, direction: str, skewed: float, uniform: float) -> Claim:
    margin = skewed - uniform if direction == "higher" else uniform - skewed
    verdict = YES if margin >= SLIGHT else SIGN_ONLY if margin > 0 else NO
    return Claim(claim, direction, f"{skewed:.3f} v {uniform:.3f}", verdict)


def _correlation(claim: str, published: float, found: float) -> Claim:
    return Claim(claim, f"{published}", f"{found:.3f}", YES if abs(found - published) <= CLOSE else NO)


def _prior(*values: float) -> str:
    return f"({', '.join(f'{value:g}' for value in values)})"
