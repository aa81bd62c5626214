"""The program that the backend runs, with a second model for the spec's reports and discrete variables."""

from collections.abc import Mapping

from crossbayes.backends.pymc.plain import FAMILIES, PyMCWriter
from crossbayes.backends.pymc.source import MARGINALISE_SOURCE, source
from crossbayes.codegen.plain.data import Fit
from crossbayes.codegen.plain.python_writer import new_helpers, without_main
from crossbayes.codegen.plain.quantities import quantities_for
from crossbayes.codegen.program import Program
from crossbayes.ir.arrays import Array

_QUANTITIES = '''\
def quantities(data):
    """The discrete variables and the reports. The flat variables stand for draws of the parameters."""
{body}
    return model


'''
_FIT = '''\
def fit(data, **options):
    """The draws of every variable and report are in the result's `posterior`. The options are `pm.sample`'s."""
    model = build({{name: np.asarray(value) for name, value in data.items()}})
{marginalise}    trace = pm.sample(model=model, **options)
{finish}    return trace


if __name__ == "__main__":
    with open(sys.argv[1]) as file:
        print(pm.stats.summary(fit(json.load(file))).to_string())
'''
_FINISH = """\
    names = {names}
    with quantities(data):
        drawn = pm.sample_posterior_predictive(trace, var_names=names, random_seed=options.get("random_seed"))
    for name in names:
        trace.posterior[name] = drawn.posterior_predictive[name]
"""


def with_quantities(problem: Fit, program: Program, data: Mapping[str, Array]) -> tuple[str, dict[str, Array]]:
    """The source, and its data."""
    script, quantities = without_main(source(program)), quantities_for(problem, program, FAMILIES)
    choices = [program.identifiers[choice.variable.attr] for choice in program.choices]
    marginalise = MARGINALISE_SOURCE.format(names=choices) if choices else ""
    if quantities is None:
        return script + _FIT.format(marginalise=marginalise, finish=""), dict(data)
    writer = PyMCWriter(problem.spec, quantities.outline, [*map(str, quantities.parameters), *quantities.names])
    added, own = writer.take_entries(quantities, data, as_tensors=True), writer.names.own
    with writer.indented("with pm.Model() as model:"):
        for leaf in quantities.parameters:
            shape = f", shape={writer.shape(leaf.axes)}" if leaf.axes else ""
            writer.lines.append(f'{own[leaf.attr]} = pm.Flat("{program.identifiers[leaf.attr]}"{shape})')
            writer.hold(leaf, own[leaf.attr])
        for draw in quantities.outline.draws:
            writer.draw(draw)
        writer.report()
    script += new_helpers(writer.helpers(), script) + _QUANTITIES.format(body=writer.source(writer.lines))
    finish = _FINISH.format(names=writer.listing(quantities.names))
    return script + _FIT.format(marginalise=marginalise, finish=finish), {**data, **added}
