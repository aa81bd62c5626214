"""Choosing, for each pair of programs, the strongest evidence that they allow."""

from collections.abc import Mapping

from crossbayes.comparison.change_of_variables import compare_across
from crossbayes.comparison.densities import DensityCheck
from crossbayes.comparison.derived import compare_derived
from crossbayes.comparison.findings import Finding, Pair
from crossbayes.comparison.matching import Side, match, shared_quantities
from crossbayes.comparison.report import Comparison
from crossbayes.errors import InputError
from crossbayes.inference.loading import Given
from crossbayes.inference.settings import Settings
from crossbayes.programs import Inputs, Reference, load_program
from crossbayes.system.threads import one_blas_thread


def compare(
    *programs: Reference,
    data: "Given | None" = None,
    rename: Mapping[str, str] | None = None,
    settings: Settings | None = None,
) -> Comparison:
    """Whether two or more programs are the same model.

    Each is compared with the first before it that has the same parameters, by their densities. If there is none, it
    is compared with the very first, by the posteriors of what they share.

    Args:
        programs: Each is `model.stan` or `file.py:name`, or a spec, a `pm.Model`, a function that returns either,
            or a NumPyro model function.
        data: Values by name, or the path of a JSON object. All the programs get the same.
        rename: From a name in some programs, to the name of the same quantity in the others.
        settings: The seed, and how to run NUTS where posteriors are compared.
    """
    if len(programs) < 2:
        raise InputError("give two or more programs to compare")
    settings, inputs = settings or Settings.load(), Inputs(data)
    sides = match([load_program(program, inputs) for program in programs], rename or {})
    pairs = []
    with one_blas_thread():
        for place, side in enumerate(sides[1:], 1):
            alike = (earlier for earlier in sides[:place] if earlier.parameters == side.parameters)
            pairs.append(_compare_pair(next(alike, sides[0]), side, settings))
    return Comparison(pairs)


def _compare_pair(first: Side, second: Side, settings: Settings) -> Pair:
    pair, shared = Pair((first, second)), shared_quantities(first, second)
    if first.parameters == second.parameters:
        pair.notes += [f"{x.label} {x.program.accuracy.cause}." for x in pair.sides if x.program.accuracy.cause]
        densities = DensityCheck(pair, settings.seed)
        densities.run()
        if (names := [name for name in shared if name in first.derived]) and densities.guide:
            compare_derived(pair, names, densities.guide, densities.typical, settings.seed)
    elif shared:
        from crossbayes.comparison.posteriors import compare_posteriors

        pair.findings += compare_across(pair, settings.seed)
        is_same = pair.verdict == "agree"
        compare_posteriors(pair, shared, settings, {*first.parameters, *second.parameters} if is_same else set())
    _note_unmatched(pair, shared)
    return pair


def _note_unmatched(pair: Pair, shared: list[str]) -> None:
    first, second = pair.sides
    for name in (name for name in first.quantities if name in second.quantities and name not in shared):
        shapes = " and ".join(f"{side.quantities[name]} in {side.label}" for side in pair.sides)
        pair.findings.append(Finding("shape", name, "inconclusive", "shapes", f"{name} has the shape {shapes}"))
    checked = {finding.quantity for finding in pair.findings}
    alone = [
        {name: shape for name, shape in side.parameters.items() if name not in other.quantities}
        for side, other in (pair.sides, pair.sides[::-1])
    ]
    for side, other in (pair.sides, pair.sides[::-1]):
        if names := [name for name in side.quantities if name not in {*other.quantities, *checked}]:
            pair.notes.append(f"Not compared, since only {side.label} has them: {', '.join(names)}.")
    advice = ""
    if alone[0] and sorted(alone[0].values()) == sorted(alone[1].values()):
        ordered = (sorted(each, key=each.__getitem__) for each in alone)
        options = " ".join(f"--rename {old}={new}" for old, new in zip(*ordered, strict=True))
        advice = f"If they differ only in their names, the densities can be compared, with options such as {options}"
        pair.notes.append(f"{advice}.")
    if not pair.findings:
        reason = f"{first.label} and {second.label} have no name in common. {advice or 'Match them with --rename'}"
        pair.findings += [Finding("name", name, "inconclusive", "names", reason) for name in first.parameters]
