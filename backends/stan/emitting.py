"""The program that the backend runs, with generated quantities for the spec's reports and discrete variables."""

import re
from collections.abc import Mapping

import numpy as np

from crossbayes.backends.stan.plain import indented, results
from crossbayes.backends.stan.plain_vocabulary import FAMILIES, allows
from crossbayes.backends.stan.plain_writer import LoopWriter
from crossbayes.backends.stan.source import lengths, source
from crossbayes.codegen.plain.data import Fit
from crossbayes.codegen.plain.names import OwnNames
from crossbayes.codegen.plain.quantities import quantities_for
from crossbayes.codegen.program import Program
from crossbayes.ir.arrays import Array

_BLOCKS = (
    "functions",
    "data",
    "transformed data",
    "parameters",
    "transformed parameters",
    "model",
    "generated quantities",
)
_DECLARED = re.compile(r"(\w+)(?:;| =| in )")


def with_quantities(problem: Fit, program: Program, data: Mapping[str, Array]) -> tuple[str, dict[str, Array]]:
    """The source, and its data."""
    text, data, quantities = source(program), dict(data), quantities_for(problem, program, FAMILIES)
    if quantities is None:
        return text, data
    drawn = {choice.variable: program.identifiers[choice.variable.attr] for choice in program.choices}
    wanted = [name for name in quantities.names if name not in {leaf.attr for leaf in drawn}]

    # The results have first call on their names, so an input that the compiler has called the same gives way.
    code = re.sub("//.*", "", text)
    spare = OwnNames([], allows, [*re.findall(r"\w+", code), *wanted])
    renamed = {name: spare.claim(name) for name in wanted if name in data and not re.search(rf"\b{name}\(", code)}
    text = re.sub(r"\w+", lambda word: renamed.get(word[0], word[0]), text)
    data = {renamed.get(name, name): value for name, value in data.items()}

    header, *rest = re.split(r"(?m)^([a-z ]+) \{\n((?:.*\n)*?)\}\n", text)
    blocks = dict(zip(rest[::3], rest[1::3], strict=True))
    declared = "".join(lines for name, lines in blocks.items() if name not in ("functions", "model"))
    visible, local = (set(_DECLARED.findall(re.sub("//.*", "", x))) for x in (declared, blocks.get("model", "")))
    names = OwnNames(wanted, allows, visible | (local - set(wanted)))
    own = {axis: renamed.get(name, name) for axis, name in lengths(program).items()}
    sizes = {axis: own.get(axis) or names.claim(f"n_{axis.name}") for axis in quantities.sizes}
    added = {sizes[axis]: np.array(size) for axis, size in quantities.sizes.items() if axis not in own}
    declarations = [f"int<lower=0> {name};" for name in added]

    outline = quantities.outline
    writer = LoopWriter(outline.result_roots, names, sizes, outline.hints)
    for leaf in quantities.parameters:
        writer.known[leaf] = writer.storage(program.identifiers[leaf.attr], leaf.axes)
    for leaf, name in drawn.items():
        writer.known[leaf] = writer.storage(name, leaf.axes, is_whole=True)
    for leaf, value, is_whole, shared in quantities.entries:
        name = renamed.get(shared.name, shared.name) if shared else names.claim(str(leaf))
        writer.known[leaf] = writer.storage(name, leaf.axes, is_whole=is_whole)
        if not shared:
            added[name] = value
            declarations.append(f"{writer.declaration(writer.known[leaf])};")
    generated = results(writer, outline, names.own, skip=[leaf.attr for leaf in drawn])

    # A helper is defined once, unless the backend's own version takes other arguments.
    helpers = [each for each in writer.helpers() if each.splitlines()[1] not in blocks.get("functions", "")]
    more = {
        "functions": "\n".join(helpers).splitlines(),
        "data": declarations,
        "transformed data": writer.transformed_data,
        "generated quantities": generated,
    }
    bodies = {name: blocks.get(name, "") + indented(more.get(name, [])) for name in _BLOCKS}
    return header + "".join(f"{name} {{\n{body}}}\n" for name, body in bodies.items() if body), data | added
