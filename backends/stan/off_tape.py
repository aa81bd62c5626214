"""Writing what `precompute` made, as a function that takes only data and so runs in doubles.

Stan lets nothing that depends on a parameter count as data, except whole numbers. So each input goes in as bits.
"""

from crossbayes.backends.stan.precompute import PRECOMPUTED
from crossbayes.backends.stan.writer import StanWriter
from crossbayes.ir.axes import Axes
from crossbayes.ir.expr import ZERO, Expr, walk
from crossbayes.ir.graph import substitute

FUNCTION = "value_and_gradient"

_FROM_BITS = ("from_bits({})[1]", "from_bits({})", "to_matrix(from_bits({}), {}, {})")
_BITS = """\
// floor(x) for x within +/- span, which is a power of 2
int whole_part(real x, int span) {
  int found = -span;
  int bit = span;
  while (bit > 0) {
    found += bit * (x >= found + bit);
    bit = bit %/% 2;
  }
  return found;
}
// Each number exactly, as (high + low / 2^26) * 2^exponent
array[,] int to_bits(vector x) {
  array[rows(x), 3] int bits;
  for (i in 1:rows(x)) {
    if (is_inf(x[i]) || is_nan(x[i])) reject("a parameter has overflowed");
    int exponent = whole_part(log2(abs(x[i])), 1024) - 27;
    real scaled = ldexp(x[i], -exponent);
    int high = whole_part(scaled, 536870912);
    bits[i] = {high, whole_part(ldexp(scaled - high, 26), 67108864), exponent};
  }
  return bits;
}
vector from_bits(array[,] int bits) {
  vector[size(bits)] x;
  for (i in 1:size(bits))
    x[i] = ldexp(bits[i, 1] + ldexp(bits[i, 2], -26), bits[i, 3]);
  return x;
}"""


class _UntapedWriter(StanWriter):
    is_taped = False
    longest_inline = 400  # Eigen runs a whole statement as one loop, with no arrays in between


def write(model: StanWriter, log_density: Expr) -> tuple[Expr, list[str]]:
    """Add any precomputed term to the model block. Returns the rest of the density, and the functions to define."""
    if (node := next((each for each in walk(log_density) if each.op is PRECOMPUTED), None)) is None:
        return log_density, []
    count = len(node.args) // 2
    results, copies = node.args[: count + 1], node.args[count + 1 :]
    function, shared = _function(model, results, copies)

    found, values, steps = model.names.claim("found"), [], []
    for place, copy in enumerate(copies, 2):
        source = model.identifier(copy.args[0])
        bits, sizes = model.names.claim(f"{source} bits"), [model.lengths[axis] for axis in copy.axes]
        listed = f"to_vector({source})" if sizes else f"[{source}]'"
        model.lines.append(f"array[{' * '.join(sizes) or 1}, 3] int {bits} = to_bits({listed});")
        value = _FROM_BITS[len(sizes)].format(bits, *sizes)
        product = f"{found}.{place} {'.' * bool(sizes)}* ({source} - {value})"
        values.append(value)
        steps.append(f"target += {product};")
    types = ", ".join(model.declaration(result.axes) for result in results)
    call = f"tuple({types}) {found} = {FUNCTION}({', '.join([*values, *shared])});"
    model.lines += [call, f"target += {found}.1;", f"if ({found}.1 > negative_infinity()) {{"]
    model.lines += [*(f"  {step}" for step in steps), "}"]
    return substitute(log_density, {node: ZERO}), [_BITS, function]


def _function(model: StanWriter, results: tuple[Expr, ...], copies: tuple[Expr, ...]) -> tuple[str, list[str]]:
    """Its definition, and the data that it takes after the copies."""
    writer = _UntapedWriter(model.program)
    writer.names = model.names
    arguments = {writer.argument_for(copy, f"{copy.args[0]} value"): _type(copy.axes) for copy in copies}
    texts = [writer.text(result) for result in results]
    model.once += writer.once
    model.operations |= writer.operations

    used = set(walk(*results, descend=lambda node: node not in set(copies)))
    inputs = (item for item in model.program.inputs if item.leaf in used)
    shared = dict.fromkeys(model.lengths.values(), "int") | dict.fromkeys(writer.transposes, "matrix")
    shared |= {item.name: _type(item.leaf.axes, "real" if item.kind == "real" else "int") for item in inputs}
    listed = ", ".join(f"data {kind} {name}" for name, kind in (arguments | shared).items())
    header = f"tuple({', '.join(_type(result.axes) for result in results)}) {FUNCTION}({listed}) {{"
    body = (f"  {line}" for line in (*writer.lines, f"return ({', '.join(texts)});"))
    return "\n".join([header, *body, "}"]), list(shared)


def _type(axes: Axes, element: str = "real") -> str:
    if element == "real" and len(axes) <= 2:
        return ("real", "vector", "matrix")[len(axes)]
    return f"array[{',' * (len(axes) - 1)}] {element}" if axes else element
