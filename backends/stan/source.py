"""A program in the Stan language, block by block."""

from collections.abc import Mapping
from functools import lru_cache

from crossbayes.backends.stan import off_tape, vocabulary
from crossbayes.backends.stan.writer import StanWriter
from crossbayes.codegen.program import Program
from crossbayes.ir.axes import Axis
from crossbayes.ir.expr import ZERO


@lru_cache(maxsize=256)
def source(program: Program) -> str:
    model, generated = StanWriter(program), StanWriter(program)
    for site in program.sites:
        model.site(site)
    for choice in program.choices:
        model.sum_over(choice)
        generated.draw(choice)
    rest, functions = off_tape.write(model, program.log_density)
    if rest is not ZERO:
        model.lines.append(f"target += {model.text(rest)};")
    helpers = [text for op, text in vocabulary.HELPERS.items() if op in model.operations]
    drawn = [
        model.declaration(choice.variable.axes, "int") + f" {model.text(choice.variable)};"
        for choice in program.choices
    ]
    blocks = {
        "functions": "\n".join([*helpers, *functions]).splitlines(),
        "data": [f"int<lower=0> {name};" for name in model.lengths.values()]
        + [model.data(item) for item in program.inputs],
        "transformed data": model.once,
        "parameters": [model.parameter(site) for site in program.parameters],
        "model": model.lines,
        "generated quantities": [*drawn, "{", *(f"  {line}" for line in generated.lines), "}"] if drawn else [],
    }
    text = "".join(
        f"{name} {{\n" + "".join(f"  {line}\n" for line in lines) + "}\n" for name, lines in blocks.items() if lines
    )
    return f"// The model {program.name}, written for Stan by crossbayes.\n{text}"


@lru_cache(maxsize=256)
def lengths(program: Program) -> Mapping[Axis, str]:
    """The name of the integer that gives the length of each axis."""
    return StanWriter(program).lengths
