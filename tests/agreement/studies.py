"""The measurements in docs/agreement.md: `python -m tests.agreement.studies --help`."""

import argparse
import json
import runpy
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import signal, special, stats

from crossbayes import Problem, Settings, Table
from crossbayes import language as cb
from crossbayes.agreement import against
from crossbayes.agreement.decision import ENOUGH_ESS, decide
from crossbayes.agreement.evidence import Reference, compare_pair, fit_on
from crossbayes.agreement.modes import missed_mode
from crossbayes.agreement.verdicts import LEVEL
from crossbayes.models.bags.agreement import bag_probe, paper_workload
from crossbayes.models.bags.sweep import paper_runs
from crossbayes.results.draws import SampledPosterior
from tests.agreement import faults
from tests.jags import run_jags

SKEWED = bag_probe("", [[5, 1], [10, 1, 1], [11, 1], [12]], 0.1, 1, 2).problem
"""Alpha's posterior has a long right tail."""


def example(name):
    folder = Path(__file__).parents[2] / "examples" / name
    return Problem(runpy.run_path(folder / "model.py")["spec"], json.loads((folder / "data.json").read_text()))


def regression():
    """Six correlated coefficients and a scale, which is beyond the exact backend."""
    m, rng = cb.Model("regression"), np.random.default_rng(0)
    sigma = m.sample("sigma", cb.HalfNormal(scale=2))
    slopes = [m.sample(f"b{i}", cb.Normal(loc=0, scale=2)) for i in range(6)]
    with m.plate("row"):
        m.observe("y", cb.Normal(loc=sum(b * m.data(f"x{i}") for i, b in enumerate(slopes)), scale=sigma))
    x = rng.normal(size=40) + 0.5 * rng.normal(size=(6, 40))
    return Problem(m.build(), {"y": rng.normal(x[0] - x[1])} | {f"x{i}": column for i, column in enumerate(x)})


FALSE_ALARM_CASES = {
    "bags": lambda: ([case.problem for case in paper_workload().cases], "marginalise", 1),
    "eight_schools": lambda: ([example("eight_schools")], "marginalise", 4),
    "mixture": lambda: ([example("mixture")], "marginalise", 4),
    "change_point": lambda: ([example("change_point")], "enumerate", 4),
    "regression": lambda: ([regression()], "marginalise", 4),
}
"""The problems, the discrete mode and the chains of a fit."""
SEEDS_PER_REFERENCE = 25


def false_alarms(seeds, model="bags"):
    """The judgement of NumPyro's fits, for each seed. The regression is compared with a second run."""
    problems, discrete, chains = FALSE_ALARM_CASES[model]()
    for seed in range(seeds):
        settings = Settings(backend="numpyro", discrete=discrete, chains=chains, seed=seed, jobs=1)
        fits = [fit_on(problem, settings) for problem in problems]
        if model == "regression":
            (evidence,) = compare_pair(fits[0], fit_on(problems[0], replace(settings, seed=seeds + seed)))
            yield decide([replace(evidence, doubt=evidence.doubt or missed_mode(fits[0], seed))])
            continue
        if seed % SEEDS_PER_REFERENCE == 0:
            references = [Reference(problem, seed=seed) for problem in problems]
        yield decide([each for reference, fit in zip(references, fits, strict=True) for each in reference.compare(fit)])


class Imitator:
    """Chains with exactly the right marginal for alpha, and a known autocorrelation: AR(1) through its quantiles."""

    def __init__(self, problem=SKEWED):
        self.problem, self.reference = problem, Reference(problem)
        exact, self._scores = self.reference.exact, np.linspace(-5.5, 5.5, 111)
        self._logs = np.log(exact.quantile("alpha", special.ndtr(self._scores)))
        mean, sd = exact.mean("alpha"), exact.sd("alpha")
        self.faults = {
            "right": lambda x: x,
            "0.25 SD high": lambda x: x + 0.25 * sd,
            "0.25 SD low": lambda x: x - 0.25 * sd,
            "20% narrow": lambda x: mean + 0.8 * (x - mean),
        }

    def draws(self, seed, ess, correlation=0.0, chains=4):
        length = round(ess * (1 + correlation) / (1 - correlation) / chains)
        noise = np.random.default_rng(seed).normal(size=(chains, length))
        noise[:, 1:] *= np.sqrt(1 - correlation**2)
        return np.exp(np.interp(signal.lfilter([1], [1, -correlation], noise), self._scores, self._logs))

    def evidence(self, alpha):
        return self.reference.compare(SampledPosterior(self.problem, Settings(), {"alpha": alpha}), only_given=True)


def power(seeds, cases=((500, 0), (500, 0.5), (500, 0.9), (700, 0.5), (100, 0.5))):
    """How often each verdict is given, by the true ESS, the autocorrelation and the fault."""
    imitator, rows = Imitator(), []
    for ess, correlation in cases:
        for name, fault in imitator.faults.items():
            found = [imitator.evidence(fault(imitator.draws(seed, ess, correlation))) for seed in range(seeds)]
            verdicts = [decide(evidence).verdict for evidence in found]
            enough = [verdict for verdict, (fit,) in zip(verdicts, found, strict=True) if fit.ess >= ENOUGH_ESS]
            row = {"ess": ess, "correlation": correlation, "draws": name}
            row |= {verdict: verdicts.count(verdict) for verdict in ("agree", "disagree", "inconclusive")}
            rows.append(row | {"measured_enough": len(enough), "of_those_agree": enough.count("agree")})
    return Table.from_rows(rows)


def judge_jags(draws, rate=2):
    """JAGS on the first three uniform bags under the paper's best prior, with alpha and each k judged."""
    counts = paper_runs()[2].counts
    bags = [counts.counts_of(bag).tolist() for bag in range(len(counts))]
    theirs = run_jags(bags, 0.15, 4, rate, warmup=1000, draws=draws, chains=4, seed=0)
    return against(bag_probe("", bags, 0.15, 4, 2).problem, theirs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["false-alarms", "power", "faults", "jags"])
    parser.add_argument("--seeds", type=int, default=300)
    parser.add_argument("--model", choices=FALSE_ALARM_CASES, default="bags", help="for false-alarms")
    args = parser.parse_args()
    if args.study == "power":
        print(power(args.seeds))
    elif args.study == "faults":
        for fault in (faults.Fault, *faults.FAULTS):
            print(fault.__name__, faults.verdicts(fault()), flush=True)
    elif args.study == "jags":
        for draws in (1000, 20_000):
            print(f"{draws} draws a chain: {judge_jags(draws).headline}", flush=True)
    else:
        print_false_alarms(args.seeds, args.model)


def print_false_alarms(seeds, model):
    judgements = list(false_alarms(seeds, model))
    tally = Counter(judgement.verdict for judgement in judgements)
    low, high = stats.binomtest(tally["disagree"], seeds).proportion_ci()
    print(dict(tally), f"95% interval for the false-alarm rate: {low:.2%} to {high:.2%}")
    for level in (LEVEL, 0.05, 0.2):
        print(f"p < {level}: {sum(judgement.p is not None and judgement.p < level for judgement in judgements)}")
    for seed, judgement in enumerate(judgements):
        if judgement.verdict != "agree":
            print(f"seed {seed}: {judgement}")
    shifts = np.array([(judgement.detectable, judgement.detectable_shared) for judgement in judgements], float)
    print("median detectable shifts:", np.nanmedian(shifts, axis=0) if model == "bags" else np.nanmedian(shifts[:, 0]))


if __name__ == "__main__":
    main()
