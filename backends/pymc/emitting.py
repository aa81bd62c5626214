"""The program that the backend runs, with a second model for the spec's reports and discrete variables."""

from collections.abc import Mapping

from crossbayes.backends.pymc.plain import FAMILIES, PyMCWriter, fit_source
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
_BUILD = "    model = build({name: np.asarray(value) for name, value in data.items()})\n"


def with_quantities(problem: Fit, program: Program, data: Mapping[str, Array]) -> tuple[str, dict[str, Array]]:
    """The source, and its data."""
    script, quantities = without_main(source(program)), quantities_for(problem, program, FAMILIES)
    choices = [program.identifiers[choice.variable.attr] for choice in program.choices]
    start = _BUILD + (MARGINALISE_SOURCE.format(names=choices) if choices else "")
    fit = fit_source("model", quantities.names if quantities else [], "quantities(data)", start)
    if quantities is None:
        return script + fit, dict(data)
    writer = PyMCWriter.of_quantities(quantities)
    added, own = writer.take_entries(quantities, data, as_tensors=True), writer.names.own
    with writer.indented("with pm.Model() as model:"):
        for leaf in quantities.parameters:
            shape = f", shape={writer.shape(leaf.axes)}" if leaf.axes else ""
            writer.lines.append(f'{own[leaf.attr]} = pm.Flat("{program.identifiers[leaf.attr]}"{shape})')
            writer.hold(leaf, own[leaf.attr])
        writer.results()
    script += new_helpers(writer.helpers(), script) + _QUANTITIES.format(body=writer.source(writer.lines))
    return script + fit, {**data, **added}
