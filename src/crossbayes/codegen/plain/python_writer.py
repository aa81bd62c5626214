"""The statements that plain programs in Python share: their draws, their reports and their helpers."""

import json
import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import ClassVar, Self

from crossbayes.codegen.plain import notation
from crossbayes.codegen.plain.notation import FORWARD, RANGE, is_condition
from crossbayes.codegen.plain.outline import Outline
from crossbayes.codegen.plain.python_data import DATA_HELPERS, DataWriter
from crossbayes.codegen.plain.quantities import Quantities
from crossbayes.codegen.plain.sums import Draw, Search
from crossbayes.codegen.plain.wrapping import wrapped
from crossbayes.ir.axes import Axes
from crossbayes.ir.expr import ZERO, Expr, variable_leaf, walk
from crossbayes.ir.functions import take
from crossbayes.ir.spec import Spec


class PlainWriter(DataWriter):
    own_helpers: ClassVar[Mapping[str, str]]
    """The source of each function that the lines may call, by its name."""

    def __init__(self, spec: Spec, outline: Outline, names: Iterable[str]) -> None:
        super().__init__(spec, outline, names)
        self._unreported = dict(outline.reports)

    @classmethod
    def of_quantities(cls, quantities: Quantities) -> Self:
        return cls(quantities.spec, quantities.outline, [*map(str, quantities.parameters), *quantities.names])

    @abstractmethod
    def record(self, name: str, value: str, axes: Axes) -> str:
        """The call that makes a value one of the results."""

    @abstractmethod
    def categorical(self, name: str, logits: str, axes: Axes) -> str: ...

    @abstractmethod
    def path(self, name: str, forward: str, moves: str) -> str: ...

    @contextmanager
    def indented(self, header: str) -> Iterator[None]:
        outer, self.lines = self.lines, []
        yield
        outer += [header, *(f"    {line}".rstrip() for line in self.lines)]
        self.lines = outer

    def report(self, wanted: Iterable[Expr] | None = None) -> None:
        """Record the reports that these values use, or all that the variables so far decide."""
        nodes = walk(*(self._unreported.values() if wanted is None else wanted))
        for node in [node for node in nodes if node.variables <= self._stored.keys()]:
            for name in [name for name, report in self._unreported.items() if report is node]:
                del self._unreported[name]
                self._uses[node] = 1  # it is about to have a name
                self._wanted.pop(node, None)
                value, own = self.number(node), self.names.own[name]
                self.lines.append(f"{own} = {self.record(name, value, node.axes)}")
                if node.args and not is_condition(node):
                    self._stored[node] = own

    def results(self) -> None:
        """Draw the discrete variables, and record the reports that are left."""
        for draw in self.outline.draws:
            self._draw(draw)
        self.report()

    def results_on_request(self) -> None:
        with self.indented("if draw_discrete:  # given the parameters, since NUTS cannot take them"):
            self.results()

    def _draw(self, draw: Draw) -> None:
        name, own, plates = draw.leaf.attr, self.names.own[draw.leaf.attr], draw.leaf.axes
        if draw.search:
            found = self._search(draw.search)
            self.lines.append(f"{own} = {self.record(name, found, plates)}")
            self.hold(draw.leaf, own)
            return
        counts_from_zero = draw.values.op is RANGE and draw.values.args[0] is ZERO
        place = name if counts_from_zero else self.names.claim(f"{name}_index")
        if draw.logits.op is FORWARD:
            order = self._steps_first(draw.logits)
            moves = self._laid(draw.logits.args[1], (*order[:-1], *draw.logits.attr[1:]))
            forward = self._laid(notation.repeated(draw.logits, plates), order)
            index = self._moved(self.path(name, forward, moves), order[:-1], plates)
        else:
            logits = self._laid(notation.repeated(draw.logits, plates), (*plates, draw.axis))
            index = self.categorical(place, logits, plates)
            if counts_from_zero:
                self.lines.append(f"{own} = {index}")
                self.hold(draw.leaf, own, is_whole=True)
                return
        if not counts_from_zero:
            self.lines.append(f"{place} = {index}")
            self.hold(leaf := variable_leaf(place, plates), place, is_whole=True)
            index = self.text(take(draw.values, draw.axis, leaf))
        self.lines.append(f"{own} = {self.record(name, index, plates)}")
        self.hold(draw.leaf, own, is_whole=self.is_whole(draw.values))

    def _search(self, search: Search) -> str:
        """Write the loop, and give the name of what it finds."""
        names = [self.names.claim(str(state)) for state in search.states]

        def assign(values: Iterable[Expr]) -> None:
            statements = [f"{name} = {self.text(value)}" for name, value in zip(names, values, strict=True)]
            self.lines += statements

        assign(search.starts)
        self._stored |= dict(zip(search.states, names, strict=True))
        with self.indented(f"for _ in range({search.steps}):  # narrow the run of values that holds the quantile"):
            assign(search.updates)
        return names[0]

    @staticmethod
    def listing(names: list[str]) -> str:
        return json.dumps(names)

    def source(self, lines: Iterable[str], margin: str = "    ") -> str:
        return "\n".join(part for line in lines for part in wrapped(f"{margin}{line}".rstrip()))

    def helpers(self, *more: str) -> str:
        text = "\n".join(self.lines)
        text += "".join(source for name, source in self.own_helpers.items() if f"{name}(" in text)  # they call others
        sources = {**DATA_HELPERS, **self.own_helpers}
        own = (f"{source}\n\n" for name, source in sources.items() if re.search(rf"(?<![\w.]){name}\(", text))
        return super().helpers(*more) + "".join(own)


def without_main(script: str) -> str:
    """A backend's own script, up to the part that runs it."""
    return script.rpartition('if __name__ == "__main__":')[0]


def new_helpers(helpers: str, script: str) -> str:
    """Those of some functions that the script does not define already."""
    sources = filter(None, helpers.split("\n\n\n"))
    return "".join(f"{source}\n\n\n" for source in sources if f"\n{source.partition('(')[0]}(" not in script)
