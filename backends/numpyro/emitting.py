"""The program that the backend runs, with a function for the spec's reports and discrete variables."""

from collections.abc import Mapping

from crossbayes.backends.numpyro.plain import FAMILIES, FINISH, FIT, NumPyroWriter
from crossbayes.backends.numpyro.source import source
from crossbayes.codegen.plain.data import Fit
from crossbayes.codegen.plain.python_writer import new_helpers, without_main
from crossbayes.codegen.plain.quantities import quantities_for
from crossbayes.codegen.program import Program
from crossbayes.ir.arrays import Array

_QUANTITIES = '''\
def quantities(data, draw):
    """The discrete variables and the reports, given one draw of the parameters."""
{body}


'''
_ARGUMENTS = "{name: jnp.asarray(value) for name, value in data.items()}"
_FINISH_WITH_QUANTITIES = """\
    keys = jax.random.split(jax.random.key(seed + 1), num_chains * num_samples)
    more = jax.lax.map(lambda x: numpyro.handlers.seed(quantities, x[0])(data, x[1]), (keys, mcmc.get_samples()))
    more = {name: value.reshape(num_chains, num_samples, *value.shape[1:]) for name, value in more.items()}
    return mcmc.get_samples(group_by_chain=True) | more"""


class _Writer(NumPyroWriter):
    def record(self, name: str, value: str, axes: object) -> str:
        return value


def with_quantities(problem: Fit, program: Program, data: Mapping[str, Array]) -> tuple[str, dict[str, Array]]:
    """The source, and its data."""
    script, quantities = without_main(source(program)), quantities_for(problem, program, FAMILIES)
    if quantities is None:
        return script + FIT.format(chains=1, arguments=_ARGUMENTS, finish=FINISH), dict(data)
    writer = _Writer.of_quantities(quantities)
    added, own = writer.take_entries(quantities, data), writer.names.own
    for leaf in quantities.parameters:
        writer.lines.append(f'{own[leaf.attr]} = draw["{leaf}"]')
        writer.hold(leaf, own[leaf.attr])
    writer.results()
    writer.lines += ["return {", *(f'    "{name}": {own[name]},' for name in quantities.names), "}"]
    script += new_helpers(writer.helpers(), script) + _QUANTITIES.format(body=writer.source(writer.lines))
    return script + FIT.format(chains=1, arguments=_ARGUMENTS, finish=_FINISH_WITH_QUANTITIES), {**data, **added}
