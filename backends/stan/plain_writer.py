"""Stan statements as a person writes them: those that fill in a named value, run a recursion, or draw."""

from crossbayes.backends.stan.plain_expressions import Expressions
from crossbayes.backends.stan.plain_statements import (
    WHOLE_ARRAYS,
    Index,
    Place,
    Stored,
    is_by_plate,
)
from crossbayes.codegen.plain import notation
from crossbayes.codegen.plain.notation import FORWARD, is_position
from crossbayes.codegen.plain.sums import Draw
from crossbayes.errors import UnsupportedError
from crossbayes.ir import ops
from crossbayes.ir.axes import Axes, without
from crossbayes.ir.expr import ONE, Expr, position, variable_leaf, walk
from crossbayes.ir.functions import reduce, take
from crossbayes.ir.graph import substitute
from crossbayes.ir.recursion import RECUR

_DEEPEST = 100


class LoopWriter(Expressions):
    def output(self, name: str, expr: Expr, *, may_be_whole: bool = True) -> list[str]:
        """The lines that give a value of a block, which later blocks then use. What it needs on the way is local."""
        stored = self.storage(name, expr.axes, is_whole=may_be_whole and self.is_whole(expr))
        with self.block() as lines:
            value = self._fill(stored, expr, {})
        self.known.setdefault(expr, stored)
        if value is not None and not lines:
            return [f"{self.declaration(stored)} = {value};"]
        return self._scoped(stored, lines if value is None else [*lines, f"{name} = {value};"])

    def drawn(self, name: str, draw: Draw) -> list[str]:
        """The lines that draw a discrete variable."""
        stored = self.known[draw.leaf] = self.storage(name, draw.leaf.axes, is_whole=self.is_whole(draw.values))
        with self.block() as lines:
            if draw.logits.op is FORWARD:
                self._path(stored, draw)
            else:
                with self.loops(stored.order, {}) as place:
                    self._pick(self._element(stored, place), draw.values, draw.logits, place)
        return self._scoped(stored, lines)

    def _scoped(self, stored: Stored, lines: list[str]) -> list[str]:
        declares = any(line.endswith(";") and not line.startswith((" ", stored.name + " =")) for line in lines)
        return [f"{self.declaration(stored)};", *(["{", *(f"  {line}" for line in lines), "}"] if declares else lines)]

    def _pick(self, target: str, values: Expr, logits: Expr, place: Place) -> None:
        axis = values.axes[-1]
        choice = Index(f"categorical_rng(softmax({self.vector(logits, place, axis).code}))")
        self.line(f"{target} = {self.scalar(values, {**place, axis: choice}).code};")

    def _path(self, stored: Stored, draw: Draw) -> None:
        (along, before, now), moves = draw.logits.attr, draw.logits.args[1]
        earlier, low = self._ranges[before], draw.values.args[0]
        arrivals = take(take(draw.logits, along, position(along) - 1), now, earlier - low)
        arrivals += take(moves, now, draw.leaf - low)
        self.hints[arrivals] = f"{stored.name}_lp"
        self._stored(draw.logits, {})
        with self.loops(without(stored.order, along), {}) as place:
            last = {**place, along: Index(self.size(along))}
            self._pick(self._element(stored, last), draw.values, draw.logits, last)
            steps = self.size(along)
            with self._loop(along, f"reverse(linspaced_int_array({steps} - 1, 2, max({steps}, 2)))") as step:
                target = self._element(stored, {**place, along: step.plus(-1)})
                self._pick(target, earlier, arrivals, {**place, along: step})

    # Values with names

    def _stored(self, expr: Expr, place: Place) -> Stored:
        """Where the value is kept. Any axis that is not an enclosing loop's is a dimension of that."""
        if found := self._find(expr, place):
            return found
        if not expr.args and expr.leaves and not is_position(expr):
            raise UnsupportedError(f"a plain Stan program has no value for {expr}")
        scopes, depth = self._scopes, 1
        while (
            depth < len(scopes)
            and scopes[depth].axis in without(expr.axes, *(expr.mixes if expr.op in WHOLE_ARRAYS else ()))
            and place.get(scopes[depth].axis) == scopes[depth].index  # type: ignore[arg-type]
            and expr.op is not RECUR
        ):
            depth += 1
        depth = max([depth, *(i + 1 for i, scope in enumerate(scopes) if expr.variables & scope.stored.keys())])
        # A value that the data alone decide is worked out once, unless that takes a table over a sum's values too.
        is_fixed = is_by_plate(expr) or (depth == 1 and not expr.variables)
        outer = self._scopes, self._assumed, self._inline
        self._scopes, self._assumed, self._inline = [self._data] if is_fixed else scopes[:depth], {}, False
        own = {scope.axis: scope.index for scope in self._scopes if scope.axis and scope.index}
        name = self.names.claim(self._name_for(expr)) if is_fixed else self._local(self._name_for(expr))
        stored = self.storage(name, without(expr.axes, *own), is_whole=self.is_whole(expr))
        declared = len(self._scopes[-1].lines)
        if (value := self._fill(stored, expr, own)) is None:
            lines = self._scopes[-1].lines
            declared = next(i for i in range(declared, len(lines)) if f"{name}[" in "".join(self._statement(lines, i)))
            lines.insert(declared, f"{self.declaration(stored)};")
        else:
            self.line(f"{self.declaration(stored)} = {value};")
        self._scopes[-1].stored[expr] = stored
        self._scopes, self._assumed, self._inline = outer
        return stored

    @staticmethod
    def _statement(lines: list[str], start: int) -> list[str]:
        """The lines of the statement that starts here."""
        return lines[start : lines.index("}", start) if lines[start].endswith("{") else start + 1]

    def _name_for(self, expr: Expr) -> str:
        if expr in self.hints or expr.op is ops.NAMED:
            return self.hints.get(expr) or str(expr.attr)
        if expr.op is ops.ADD and expr.args[1] is ONE and expr.args[0].op is ops.INPUT:
            return f"{expr.args[0]}_from_1"
        return notation.noun(expr)

    def _fill(self, stored: Stored, expr: Expr, place: Place) -> str | None:
        """Write statements that fill it in, or else give its whole value."""
        order = stored.order
        self._from_the_leaves(expr, place)
        if found := self._find(expr, place):
            if found[1:] == stored[1:]:
                return found.name
            with self.loops(order, place) as inner:
                self.line(f"{self._element(stored, inner)} = {self._element(found, inner)};")
            return None
        if expr.op is ops.NAMED:
            return self._fill(stored, expr.args[0], place)
        if expr.op is RECUR or expr.op is FORWARD:
            (self._recursion if expr.op is RECUR else self._forward)(stored, expr, place)
            return None
        if expr.op is notation.UNIFORM:
            with self.loops(order, place) as inner:
                self.line(f"{self._element(stored, inner)} = uniform_rng(0, 1);")
            return None
        if expr.op in WHOLE_ARRAYS:
            return self._fill_by_parts(stored, expr, place)
        if not order:
            return self._scalar(expr, place).code
        if stored.rank == 1 and self._is_vectorised(expr, order[0]):
            return self._vector(expr, place, order[0]).code
        with self.loops(order, place) as inner:
            self.line(f"{self._element(stored, inner)} = {self._scalar(expr, inner).code};")
        return None

    def _from_the_leaves(self, expr: Expr, place: Place) -> None:
        """Write the named parts of a very deep expression first, so that writing it does not recurse far."""
        if self._depths.get(expr, 0) > _DEEPEST:
            for part in list(walk(expr, descend=lambda part: not self._find(part, place))):
                if part in self._named and part is not expr:
                    self._stored(part, place)

    def _fill_by_parts(self, stored: Stored, expr: Expr, place: Place) -> str | None:
        """With one call for each vector or matrix."""
        core = (expr.attr,) if expr.op is ops.CUMSUM else expr.attr if expr.op is ops.CHOLESKY else expr.attr[1:]

        def call(place: Place) -> str:
            if expr.op is ops.CUMSUM:
                return f"cumulative_sum({self.vector(expr.args[0], place, expr.attr).code})"
            square = self.matrix(expr.args[0], place, *expr.attr).code
            if expr.op is ops.CHOLESKY:
                return f"cholesky_decompose(symmetrize_from_lower_tri({square}))"
            return f"mdivide_left_tri_low({square}, {self.vector(expr.args[1], place, expr.attr[0]).code})"

        if stored.order == core:
            return call(place)
        with self.loops(without(stored.order, *core), place) as outer:
            part = self.storage(self.names.claim("part"), core)
            self.line(f"{self.declaration(part)} = {call(outer)};")
            with self.loops(core, outer) as inner:
                self.line(f"{self._element(stored, inner)} = {self._element(part, inner)};")
        return None

    def _own(self, stored: Stored, axes: Axes) -> Expr:
        """A variable that stands for what is being filled in."""
        leaf = variable_leaf(f"{stored.name} {next(self._tags)}", axes)
        self._scopes[-1].stored[leaf] = stored
        return leaf

    def _recursion(self, stored: Stored, expr: Expr, place: Place) -> None:
        (scope, wanted), along = expr.attr, expr.attr.scope.axis
        siblings = [notation.history(expr, state) for state in range(len(scope.states))]
        histories = [
            stored if state == wanted else self.storage(self.names.claim(self._name_for(x)), without(x.axes, *place))
            for state, x in enumerate(siblings)
        ]
        for sibling, history, start in zip(siblings, histories, expr.args, strict=False):
            if history is not stored:
                self.line(f"{self.declaration(history)};")
            with self.loops(without(history.order, along), place) as inner:
                first = self._element(history, {**inner, along: Index("", 1)})
                self.line(f"{first} = {self.scalar(start, inner).code};")
            self._scopes[-1].stored[sibling] = history
        with self._loop(along, f"1:({self.size(along)} - 1)") as step:
            states = [self._own(history, x.axes) for history, x in zip(histories, siblings, strict=True)]
            swaps = dict(zip((*scope.states, *scope.operands), (*states, *expr.args[len(states) :]), strict=True))
            updates = tuple(notation.tidy(substitute(update, swaps)) for update in scope.updates)
            self._survey(updates)
            for history, update in zip(histories, updates, strict=True):
                with self.loops(without(history.order, along), {**place, along: step}) as inner:
                    following = self._element(history, {**inner, along: step.plus(1)})
                    self.line(f"{following} = {self.scalar(update, inner).code};")

    def _forward(self, stored: Stored, expr: Expr, place: Place) -> None:
        (along, before, now), (start, moves, evidence) = expr.attr, expr.args
        earlier = self._ranges[before]
        with self.loops(without(stored.order, along, now), place) as outer:
            with self.loops([now], {**outer, along: Index("", 1)}) as inner:
                first = self.scalar(start + notation.unrepeated(evidence), inner)
                self.line(f"{self._element(stored, inner)} = {first.code};")
            with self._loop(along, f"2:{self.size(along)}") as step:
                own = take(self._own(stored, expr.axes), along, position(along) - 1)
                arrivals = take(own, now, earlier - earlier.args[0]) + moves
                self.hints[arrivals] = "arrivals"
                with self.loops([now], {**outer, along: step}) as inner:
                    update = self.scalar(reduce(ops.LOGSUMEXP, before, arrivals) + notation.unrepeated(evidence), inner)
                    self.line(f"{self._element(stored, inner)} = {update.code};")
