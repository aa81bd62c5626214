"""The statements of a Stan program.

Values with one axis are vectors and values with two are matrices, so that most operations are vectorised.
The rest, and values with more axes, are written as loops.
"""

import math
import re
from collections import Counter
from collections.abc import Callable

from crossbayes.backends.stan import vocabulary
from crossbayes.codegen.program import Choice, Input, Program
from crossbayes.codegen.writer import ARITHMETIC, Writer, provenance
from crossbayes.compiler.linear_form import is_square
from crossbayes.ir import ops
from crossbayes.ir.axes import Axes, Axis, union, without
from crossbayes.ir.domains import is_finite
from crossbayes.ir.expr import ZERO, Expr, walk
from crossbayes.ir.functions import lgamma, reduce
from crossbayes.ir.ops import Type
from crossbayes.ir.recursion import Scope
from crossbayes.ir.spec import Site
from crossbayes.language import Bernoulli

_DEEPEST_IN_A_LOOP = 4


def glm_parts(logits: Expr, plates: Axes) -> tuple[Expr, Expr, Expr] | None:
    """The intercept, the matrix of data and the slopes, if Stan's GLM functions can take these logits."""
    intercept, product = sorted(logits.args, key=lambda x: len(x.axes)) if logits.op is ops.ADD else (ZERO, logits)
    if product.op is not ops.DOT or product.axes != plates or intercept.axes:
        return None
    slopes, data = sorted(product.args, key=lambda arg: len(arg.axes))
    return None if data.variables or (len(slopes.axes), len(data.axes)) != (1, 2) else (intercept, data, slopes)


def _reduces_a_matrix(expr: Expr) -> bool:
    """Along one axis and then the other, which Stan does in one call."""
    return expr.op in (ops.SUM, ops.LOGSUMEXP) and not expr.axes and expr.args[0].op is expr.op


def _needs_a_loop(expr: Expr) -> bool:
    return len(expr.axes) > 2 or expr.op in vocabulary.SCALAR_ONLY


def _worked_out_in_loops(roots: tuple[Expr, ...]) -> set[Expr]:
    """The nodes that go inside the loop that uses them. Stored, even a comparison would be differentiated."""
    users = Counter(arg for expr in walk(*roots) for arg in set(expr.args)) + Counter(roots)
    depths: dict[Expr, int] = {}
    for expr in walk(*roots):
        for arg in expr.args if expr.op.function and (_needs_a_loop(expr) or expr.type is Type.TRUTH) else ():
            is_plain = arg.axes and arg.op.function and arg.op not in (ops.NAMED, *vocabulary.HELPERS)
            is_used_once = _needs_a_loop(arg) and users[arg] == 1 and arg.axes == expr.axes
            depth = 1 + max((depths.get(each, 0) for each in arg.args), default=0)
            if is_plain and (arg.type is Type.TRUTH or is_used_once) and depth <= _DEEPEST_IN_A_LOOP:
                depths[arg] = depth
    return set(depths)


class StanWriter(Writer):
    functions, distributions = vocabulary.FUNCTIONS, vocabulary.DISTRIBUTIONS
    is_taped = True
    """Whether Stan will differentiate the statements."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        axes = sorted({axis for item in program.inputs for axis in item.leaf.axes})
        self.lengths = {axis: self.names.claim(f"n {axis.name}") for axis in axes}
        self._counters = {axis: self.names.claim("i") for axis in axes}
        products = (expr for expr in walk(*self.roots) if expr.op is ops.DOT and expr.axes)
        self._before_matrix_products = set(walk(*products))
        self.absorbed = {expr.args[0] for expr in walk(*self.roots) if _reduces_a_matrix(expr)}
        self._in_loops = _worked_out_in_loops(self.roots)
        self.absorbed |= self._in_loops
        self.once: list[str] = []
        """Statements on the data alone."""
        self.transposes: list[str] = []
        """The matrices that those make."""
        self._whole = {item.leaf for item in program.inputs if item.kind != "real"}

    def literal(self, value: float) -> str:
        return f"{'positive' if value > 0 else 'negative'}_infinity()" if math.isinf(value) else repr(value)

    def declaration(self, axes: Axes, element: str = "real", bounds: str = "") -> str:
        sizes = ", ".join(self.lengths[axis] for axis in axes)
        if element == "real" and len(axes) in (1, 2):
            return f"{'vector' if len(axes) == 1 else 'matrix'}{bounds}[{sizes}]"
        return f"array[{sizes}] {element}{bounds}" if axes else element + bounds

    def data(self, item: Input) -> str:
        declaration = self.declaration(item.leaf.axes, "real" if item.kind == "real" else "int")
        return f"{declaration} {item.name};" + (f"  // {comment}" if (comment := provenance(item)) else "")

    def parameter(self, site: Site) -> str:
        ends = zip(("lower", "upper"), site.scalar.support, strict=True)
        bounds = ", ".join(f"{side}={self._broadcast(end, site.plates)}" for side, end in ends if is_finite(end))
        return f"{self.declaration(site.plates, bounds=bounds and f'<{bounds}>')} {self.text(site.leaf)};"

    def site(self, site: Site) -> None:
        chance = site.distribution.arguments["p"] if isinstance(site.distribution, Bernoulli) else ZERO
        if chance.op is ops.SIGMOID and chance.axes and len(site.plates) <= 2:
            # Past a logit of 20, Stan's gradient for an outcome of 1 has the wrong sign. For 0 it is right.
            signs, outcomes = self.names.claim(f"{site.name} sign"), self.text(site.leaf)
            outcomes = f"to_vector(to_matrix({outcomes}))" if len(site.plates) == 2 else outcomes  # by columns
            self.once.append(f"vector[size({outcomes})] {signs} = 1 - 2 * to_vector({outcomes});")
            self.lines.append(f"target += {self._chance_of_zeros(signs, chance.args[0], site.plates)};")
        elif site.distribution.standard:
            count = " * ".join(self.lengths[axis] for axis in site.plates) or "1"
            call = self.distribution(site, x=self.argument(site.leaf, site.plates), count=count)
            call = re.sub(r"^normal_lpdf\((.*) \| 0, 1\)$", r"std_normal_lpdf(\1)", call)
            self.lines.append(f"target += {call.replace('+ 1 * log(2)', '+ log(2)')};")

    def _chance_of_zeros(self, signs: str, logits: Expr, plates: Axes) -> str:
        if parts := glm_parts(logits, plates):
            intercept, data, slopes = parts
            matrix, vector = self.text(data) + "'" * (data.axes[0] == slopes.axes[0]), self.text(slopes)
            if intercept is not ZERO:
                matrix = f"append_col(ones_vector(rows({signs})), {matrix})"
                vector = f"append_row({self.text(intercept)}, {vector})"
            name, shape = self.names.claim(f"signed {data.attr}"), f"rows({signs}), cols({matrix})"
            self.once.append(f"matrix[{shape}] {name} = diag_pre_multiply({signs}, {matrix});")
            return f"bernoulli_logit_glm_lpmf(0 | {name}, 0, {vector})"
        return f"bernoulli_logit_lpmf(0 | {signs} .* ({self.argument(logits, plates)}))"

    def argument(self, value: Expr, plates: Axes) -> str:
        """A single number, or a flat list. A matrix is listed by columns, since to_vector ignores a transpose at O1."""
        if value.op is ops.CONST and value.attr.is_integer() and abs(value.attr) < 2**31:
            return str(int(value.attr))
        if not value.axes or len(plates) == 1:
            return self.text(value)
        if len(plates) == 2 and value not in self._whole:
            return f"to_vector({self._broadcast(value, plates)})"
        order, element = plates[::-1] if len(plates) == 2 else plates, "int" if value in self._whole else "real"
        if value.axes == order:
            return f"to_array_1d({self.text(value)})"
        return f"to_array_1d({self._loop(self.names.claim('listed'), order, self._element(value), element)})"

    def sum_over(self, choice: Choice) -> None:
        logits = self._slice(choice.prior + choice.likelihood, choice.axis)
        self._for_each(choice.variable.axes, f"target += log_sum_exp({logits});")

    def draw(self, choice: Choice) -> None:
        logits = self._slice(choice.prior + choice.likelihood, choice.axis)
        target = self._indexed(self.text(choice.variable), choice.variable.axes)
        index = f"categorical_logit_rng(fmax(to_vector({logits}), -1e300))"  # it refuses -inf
        self._for_each(choice.variable.axes, f"{target} = {index} - 1 + to_int({self.text(choice.first)});")

    def assign(self, name: str, expr: Expr, text: str) -> None:
        self.lines.append(f"{self.declaration(expr.axes)} {name} = {text};")

    def compute(self, expr: Expr) -> str:
        if expr.op in (ops.SUM, ops.LOGSUMEXP, ops.DOT):
            return self._reduction(expr)
        if expr.op is ops.TAKE:
            return self._take(expr)
        if expr.op in (ops.SCATTER, ops.MAX):
            return self._accumulated(expr)
        if expr.op is ops.CUMSUM:
            return self._cumulative_sum(expr)
        if expr.op in (ops.CHOLESKY, ops.SOLVE):
            return self._on_matrices(expr)
        if self.is_taped and self.depth and expr.op is ops.ADD and not expr.axes and expr.args[1].op is ops.MUL:
            return f"fma({', '.join(map(self.text, (*expr.args[1].args, expr.args[0])))})"  # one node, and not two
        if is_square(expr) and len(expr.axes) <= 2:
            return f"square({self.text(expr.args[0])})"
        if expr.op is ops.MUL and len(expr.axes) == 1 and expr in self._before_matrix_products and self.is_taped:
            number, vector = sorted(expr.args, key=lambda arg: len(arg.axes))
            if not number.axes and not vector.variables:
                # rep_vector lets stanc keep the values and their adjoints as whole arrays, from here on.
                return f"{self.operand(vector)} .* rep_vector({self.text(number)}, {self.lengths[expr.axes[0]]})"
        if not (expr.axes and _needs_a_loop(expr)):
            return self._formula(expr, lambda arg, on_right: self._broadcast(arg, expr.axes, expr.op, on_right))
        return self._loop(
            self.new_name(expr), expr.axes, self._formula(expr, lambda arg, _: self._element(arg), scalar=True)
        )

    def recursion(self, scope: Scope, args: tuple[Expr, ...]) -> list[str]:
        carried, along = len(scope.states), scope.axis
        states, histories = ([self.names.claim(stem) for _ in scope.states] for stem in ("state", "history"))
        for name, history, start in zip(states, histories, args, strict=False):
            self._loop(name, start.axes, self._element(start))
            self.lines.append(f"{self.declaration(union(start.axes, [along]))} {history};")
        used = set(walk(*scope.updates))
        names = [self.names.claim("current") if along in arg.axes else self.identifier(arg) for arg in args[carried:]]
        elements = [self._element(arg) for arg in args[carried:]]
        counter, length = self._counters[along], self.lengths[along]
        if scope.backwards:
            step = self.names.claim("step")
            self.lines += [f"for ({step} in 1:{length}) {{", f"  int {counter} = {length} + 1 - {step};"]
        else:
            self.lines.append(f"for ({counter} in 1:{length}) {{")
        with self.within(scope, states + names, "  "):
            for name, history, state in zip(states, histories, scope.states, strict=True):
                kept = self._indexed(history, union(state.axes, [along]))
                self._for_each(state.axes, f"{kept} = {self._indexed(name, state.axes)};")
            for name, leaf, arg, element in zip(names, scope.operands, args[carried:], elements, strict=True):
                if along in arg.axes and leaf in used:
                    self._loop(name, leaf.axes, element, "int" if scope.is_index(leaf) else "real")
            # Every update is worked out before any state changes.
            nexts = [self._loop(self.names.claim("next"), x.axes, self._element(x)) for x in scope.updates[1:]]
            first = self.text(scope.updates[0])
            self.lines += [f"{name} = {new};" for name, new in zip(states, [first, *nexts], strict=True)]
        self.lines.append("}")
        return histories

    def _accumulated(self, expr: Expr) -> str:
        """A maximum along an axis, or the totals by an index."""
        (values, *index), term = expr.args, self._element(expr.args[0])
        name = self._loop(self.new_name(expr), expr.axes, "negative_infinity()" if expr.op is ops.MAX else "0")
        if expr.op is ops.MAX:
            kept = self._indexed(name, expr.axes)
            self._for_each(values.axes, f"{kept} = {term} > {kept} ? {term} : {kept};")
        else:
            parts = (self._element(index[0]) if axis in index[1].axes else self._counters[axis] for axis in expr.axes)
            self._for_each(values.axes, f"{name}[{', '.join(parts)}] += {term};")
        return name

    def _cumulative_sum(self, expr: Expr) -> str:
        text = f"cumulative_sum({self._slice(expr.args[0], expr.attr)})"
        if len(expr.axes) == 1:
            return text
        name = self.new_name(expr)
        self.lines.append(f"{self.declaration(expr.axes)} {name};")
        self._for_each(without(expr.axes, expr.attr), f"{self._indexed(name, expr.axes, expr.attr)} = {text};")
        return name

    def _on_matrices(self, expr: Expr) -> str:
        """One call for each matrix of a batch."""
        (rows, columns), matrix, batch = expr.attr, expr.args[0], without(expr.axes, *expr.attr)
        square = self._indexed(self.identifier(matrix), matrix.axes, rows, columns)
        square = self.identifier(matrix) if len(matrix.axes) == 2 else f"to_matrix({square})"
        square += "'" * (rows > columns)
        if expr.op is ops.CHOLESKY:
            # Stan rejects a matrix that rounding has left asymmetric by 1e-8, however large its entries are.
            core, text = expr.attr, f"cholesky_decompose(symmetrize_from_lower_tri({square}))"
        else:
            core, text = (columns,), f"mdivide_left_tri_low({square}, to_vector({self._slice(expr.args[1], rows)}))"
        if core == expr.axes:
            return text
        name, part = self.new_name(expr), self.names.claim("part")
        self.lines.append(f"{self.declaration(expr.axes)} {name};")
        self._for_each(batch, "{")
        self.lines.append(f"{self.declaration(core)} {part} = {text};")
        self._for_each(core, f"{self._indexed(name, expr.axes)} = {self._indexed(part, core)};")
        self.lines.append("}")
        return name

    def _formula(self, expr: Expr, operand: Callable[[Expr, bool], str], *, scalar: bool = False) -> str:
        operands = [operand(arg, bool(place)) for place, arg in enumerate(expr.args)]
        if expr.op is ops.LOG_RISING:  # one lgamma of the base serves every length
            operands.append(operand(lgamma(expr.args[0]), True))
        if expr.op is ops.NEG:
            return f"-{operands[0]}"
        if scalar and is_square(expr):
            return f"square({operands[0]})"
        if expr.op not in ARITHMETIC:
            return self.functions.get(expr.op.name, f"{expr.op}({{}})").format(*operands)
        left, right = expr.args
        if expr.op is ops.DIV and left.op is ops.CONST and left.attr == 1:
            return f"inv({operands[1] if scalar else self.text(right)})"
        elementwise = not scalar and right.axes and (expr.op is ops.DIV or (expr.op is ops.MUL and left.axes))
        return f"{operands[0]} {'.' * bool(elementwise)}{expr.op.symbol} {operands[1]}"

    def _broadcast(self, expr: Expr, axes: Axes, beside: ops.Operation | None = None, on_right: bool = False) -> str:
        if not expr.axes or expr.axes == axes:
            tight = ops.MUL if beside is ops.NEG else beside if beside in ARITHMETIC else ops.ADD
            return self.operand(expr, tight, on_right=on_right and tight == beside)
        if expr.axes == axes[:1]:
            return f"rep_matrix({self.text(expr)}, {self.lengths[axes[1]]})"
        return f"rep_matrix({self.operand(expr)}', {self.lengths[axes[0]]})"

    def _reduction(self, expr: Expr) -> str:
        axis, (wide, *others) = expr.attr, sorted(expr.args, key=lambda arg: -len(arg.axes))
        if others:
            (narrow,) = others
            if len(wide.axes) == 1:
                return f"dot_product({self.text(wide)}, {self.text(narrow)})"
            if wide.op is ops.INPUT and wide.axes[0] == axis and len(wide.axes) == 2 and len(narrow.axes) == 1:
                name = self.names.claim(f"{wide.attr} transposed")
                self.once.append(f"{self.declaration(wide.axes[::-1])} {name} = {self.text(wide)}';")
                self.transposes.append(name)
                return f"{name} * {self.operand(narrow)}"
            if len(wide.axes) == 2 and len(narrow.axes) == 1:
                transposed = "'" * (wide.axes[0] == axis)
                return f"{self.operand(wide)}{transposed} * {self.operand(narrow)}"
            return self.text(reduce(ops.SUM, axis, wide * narrow))
        if not expr.axes:
            whole = wide.args[0] if _reduces_a_matrix(expr) else wide
            return self.functions[expr.op.name].format(self.text(whole))
        if expr.op is ops.SUM and len(wide.axes) == 2:
            transposed = "'" * (wide.axes[0] == axis)
            return f"{self.operand(wide)}{transposed} * ones_vector({self.lengths[axis]})"
        return self._loop(self.new_name(expr), expr.axes, self.functions[expr.op.name].format(self._slice(wide, axis)))

    def _take(self, expr: Expr) -> str:
        values, index = expr.args
        in_place = tuple(new for old in values.axes for new in (index.axes if old == expr.attr else [old]))
        vectorised = (
            in_place == expr.axes
            and len(index.axes) <= 1
            and (len(values.axes) == 1 or len(values.axes) == len(expr.axes) == 2)
        )
        name = self.identifier(values)
        place = (
            str(int(index.attr) + 1)
            if index.op is ops.CONST
            else self.text(index)
            if vectorised
            else self._element(index)
        )
        parts = [place if axis == expr.attr else ":" if vectorised else self._counters[axis] for axis in values.axes]
        text = f"{name}[{', '.join(parts)}]"
        return text if vectorised else self._loop(self.new_name(expr), expr.axes, text)

    def _indexed(self, name: str, axes: Axes, *whole: Axis) -> str:
        return f"{name}[{', '.join(':' if axis in whole else self._counters[axis] for axis in axes)}]" if axes else name

    def _element(self, expr: Expr) -> str:
        if expr in self._in_loops:
            return f"({self._formula(expr, lambda arg, _: self._element(arg), scalar=True)})"
        return self.operand(expr) if expr.op is ops.CONST else self._indexed(self.identifier(expr), expr.axes)

    def _slice(self, expr: Expr, axis: Axis) -> str:
        return self._indexed(self.identifier(expr), expr.axes, axis) if expr.axes != (axis,) else self.identifier(expr)

    def _loop(self, name: str, axes: Axes, value: str, element: str = "real") -> str:
        if not axes:
            self.lines.append(f"{element} {name} = {value};")
            return name
        self.lines.append(f"{self.declaration(axes, element)} {name};")
        self._for_each(axes, f"{self._indexed(name, axes)} = {value};")
        return name

    def _for_each(self, axes: Axes, statement: str) -> None:
        for depth, axis in enumerate(axes):
            self.lines.append(f"{'  ' * depth}for ({self._counters[axis]} in 1:{self.lengths[axis]})")
        self.lines.append("  " * len(axes) + statement)
