"""A model as a person would write it in Stan."""

import re
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from crossbayes.backends.stan.plain_statements import Stored
from crossbayes.backends.stan.plain_vocabulary import allows
from crossbayes.backends.stan.plain_writer import LoopWriter
from crossbayes.codegen.data_file import data_file
from crossbayes.codegen.plain.data import Column, PlainModel
from crossbayes.codegen.plain.names import OwnNames
from crossbayes.codegen.plain.notation import IS_MISSING, repeated
from crossbayes.codegen.plain.outline import Outline, Variable
from crossbayes.codegen.plain.sums import Draw
from crossbayes.ir.axes import Axis
from crossbayes.ir.distribution import Factor
from crossbayes.ir.domains import is_finite
from crossbayes.ir.expr import ZERO, Expr, apply, walk
from crossbayes.ir.functions import named, sum_over
from crossbayes.ir.spec import Spec

_WIDTH = 110
_TYPES = {"simplex": "simplex", "ordered": "ordered", "correlation": "corr_matrix", "factor": "cholesky_factor_corr"}


def plain_program(model: PlainModel) -> tuple[str, str]:
    """The source, and the data at hand."""
    outline, names = model.outline, OwnNames(model.names, allows)
    fixed = {axis: str(size) for axis in model.sizes if (size := model.spec.plates.get(axis))}
    stated = {axis: names.own[axis.name] for axis in model.sizes if axis not in fixed}
    sizes = with_derived_sizes(model.spec, fixed | stated)
    writer = LoopWriter((*outline.density_roots, *outline.result_roots), names, sizes, outline.hints)

    data = [f"int<lower=1> {name};  // how many" for name in stated.values()]
    data += [_column(writer, column, names.own[column.name]) for column in model.columns]
    for axis, leaf in model.gaps.items():
        with writer.block():
            writer.sizes[axis] = writer.scalar(named(axis.name, sum_over(apply(IS_MISSING, leaf), *leaf.axes)), {}).code
    parameters, turned = [], {}
    for variable in outline.parameters:
        name = names.own[variable.name]
        if variable.order != variable.leaf.axes:  # Stan's vectors lie along the last dimension
            turned[name], name = variable.leaf, names.claim(f"{name}_transposed")
        parameters.append(_parameter(writer, variable, name))

    used = set(walk(*outline.density_roots))
    early = {
        name: report
        for name, report in outline.reports.items()
        if report in used and report.variables and not writer.is_whole(report)
    }
    transformed = [line for name, x in _in_order(early) for line in writer.output(names.own[name], x)]
    with writer.block() as statements:
        for variable in outline.variables:
            _tilde(writer, variable)
        for factor in outline.factors:
            _increment(writer, factor)
    generated = [line for name, leaf in turned.items() for line in writer.output(name, leaf)]
    generated += results(writer, outline, names.own, skip=early)
    blocks = {
        "functions": "\n".join(writer.helpers()).splitlines(),
        "data": data,
        "transformed data": writer.transformed_data,
        "parameters": parameters,
        "transformed parameters": transformed,
        "model": statements,
        "generated quantities": generated,
    }
    values = {name: np.array(model.sizes[axis]) for axis, name in stated.items()}
    values |= {names.own[name]: value for name, value in model.values.items()}
    header = f"// The model {model.spec.name}, written for Stan by crossbayes.\n"
    return header + "".join(block(name, lines) for name, lines in blocks.items() if lines), data_file(values)


def with_derived_sizes(spec: Spec, sizes: Mapping[Axis, str]) -> dict[Axis, str]:
    formulas = {"twin": "{0}", "sticks": "{0} - 1", "pairs": "choose({0}, 2)"}
    found = dict(sizes)
    for axis, derived in spec.derived_plates.items():
        if axis not in found and (source := found.get(derived.source)):
            found[axis] = (
                str(derived.size(int(source))) if source.isdigit() else formulas[derived.relation].format(source)
            )
    return found


def results(writer: LoopWriter, outline: Outline, names: Mapping[str, str], skip: Collection[str] = ()) -> list[str]:
    """The generated quantities: a draw of each discrete variable, and then the reports."""
    draws = [draw for draw in outline.draws if draw.leaf.attr not in skip]
    lines = [line for draw in draws for line in _drawn(writer, names[draw.leaf.attr], draw)]
    wanted = {name: report for name, report in outline.reports.items() if name not in skip}
    return lines + [line for name, report in _in_order(wanted) for line in writer.output(names[name], report)]


def _drawn(writer: LoopWriter, name: str, draw: Draw) -> list[str]:
    if not (search := draw.search):
        return writer.drawn(name, draw)
    own = [name, *(writer.names.claim(str(state)) for state in search.states[1:])]
    stored = [writer.storage(each, draw.leaf.axes) for each in own]
    writer.known |= dict(zip(search.states, stored, strict=True))

    def assign(values: Iterable[Expr]) -> list[str]:
        with writer.block() as lines, writer.loops(draw.leaf.axes, {}) as place:
            for state, text in zip(search.states, [writer.scalar(x, place) for x in values], strict=True):
                writer.line(f"{writer.scalar(state, place).code} = {text.code};")
        return lines

    drawn, *local = (f"{writer.declaration(each)};" for each in stored)
    header = f"for ({writer.names.claim('step')} in 1:{search.steps}) "
    local += [*_braced("", assign(search.starts)), "// narrow the run of values that holds the quantile"]
    local += _braced(header, assign(search.updates))
    writer.known[draw.leaf] = stored[0]
    return [drawn, *_braced("", local)]


def _braced(header: str, lines: Iterable[str]) -> list[str]:
    return [f"{header}{{", *(f"  {line}" for line in lines), "}"]


def block(name: str, lines: Iterable[str]) -> str:
    return f"{name} {{\n{indented(lines)}}}\n"


def indented(lines: Iterable[str]) -> str:
    return "".join(f"{part}\n" for line in lines for part in _wrapped(f"  {line}"))


def _wrapped(line: str) -> list[str]:
    """Broken before an operator, in as few brackets as will do."""
    parts, margin = [], " " * (len(line) - len(line.lstrip()) + 4)
    while len(line) > _WIDTH and "//" not in line:
        breaks = [
            (sum(map(line[: x.start()].count, "([")) - sum(map(line[: x.start()].count, ")]")), -x.start())
            for x in re.finditer(r" (?=[-+?:] )|(?<=[,|]) ", line[:_WIDTH])
            if x.start() > len(margin) + 30
        ]
        if not breaks:
            break
        cut = -min(breaks)[1]
        parts.append(line[:cut])
        line = margin + line[cut + 1 :]
    return [*parts, line]


def _in_order(reports: Mapping[str, Expr]) -> list[tuple[str, Expr]]:
    """Each after those that it uses."""
    places = {expr: place for place, expr in enumerate(walk(*reports.values()))}
    return sorted(reports.items(), key=lambda item: places[item[1]])


def _column(writer: LoopWriter, column: Column, name: str) -> str:
    stored = writer.known[column.leaf] = writer.storage(name, column.order, is_whole=column.is_whole)
    if column.indexes:
        bounds = f"<lower=0, upper={writer.size(column.indexes)} - 1>"
        return f"{writer.declaration(stored, bounds)};  // which {column.indexes.name}, counting from 0"
    if column.is_ragged:
        return f"{writer.declaration(stored, '<lower=0>')};  // each row filled out with zeros"
    return f"{writer.declaration(stored)};"


def _parameter(writer: LoopWriter, variable: Variable, name: str) -> str:
    if variable.constraint:
        stored = writer.known[variable.leaf] = Stored(name, variable.order, len(variable.event))
        kind = "positive_" * (variable.constraint == "ordered" and variable.low is ZERO) + _TYPES[variable.constraint]
        return f"{writer.declaration(stored, kind=kind)};"
    stored = writer.storage(name, variable.order)
    stored = stored._replace(rank=1) if variable.event else stored
    ends = {"lower": variable.low, "upper": variable.high}
    with writer.block(inline=True):
        bounds = ", ".join(f"{side}={_bound(writer, end, stored)}" for side, end in ends.items() if is_finite(end))
    writer.known[variable.leaf] = stored
    return f"{writer.declaration(stored, bounds and f'<{bounds}>')};"


def _bound(writer: LoopWriter, end: Expr, stored: Stored) -> str:
    if end.axes and len(stored.order) > 1:
        return writer.whole_array(repeated(end, stored.order))
    text = writer.vector(end, {}, *end.axes) if end.axes else writer.scalar(end, {})
    return f"({text.code})" if re.search("[<>?]", text.code) else text.code


def _tilde(writer: LoopWriter, variable: Variable) -> None:
    law = variable.law
    if law is None or (law.attr.family == "Uniform" and not any(x.variables for x in law.args[1:])):
        return
    last = next(reversed(variable.event or law.axes), None)
    along = last if last in law.axes and last and writer.takes_vectors(law, last) else None
    with writer.loops([axis for axis in law.axes if axis != along], {}) as place:
        variate, distribution = writer.density(law, place, along)
        if variable.has_varying_mass:
            low, high = (writer.scalar(x, {}).code if is_finite(x) else "" for x in (variable.low, variable.high))
            distribution += f" T[{low}, {high}]"
        writer.line(f"{variate} ~ {distribution};")


def _increment(writer: LoopWriter, factor: Factor) -> None:
    with writer.loops(factor.plates, {}) as place:
        writer.line(f"target += {writer.scalar(factor.log_density, place).code};")
