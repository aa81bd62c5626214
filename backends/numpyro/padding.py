"""JAX compiles once for each shape, so data are padded out to a few standard lengths, and sums are masked."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from crossbayes.codegen.program import Input, Program
from crossbayes.compiler.rotate import LOCAL, SHARED
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axis, Level
from crossbayes.ir.expr import Expr, input_leaf, walk
from crossbayes.ir.functions import reduce, where
from crossbayes.ir.graph import rewrite
from crossbayes.ir.recursion import RECUR

_FEW_LENGTHS = {Level.PLATE: (8, 16, 32), Level.INNER: (20, 40, 64, 128)}
_CLOSE_LENGTHS = {Level.PLATE: (1, 2, 4, 8), Level.INNER: (40, 64, 80)}
"""For the axes of a table of logs or exponentials, where padding costs more."""
_LONG = 2048
"""Lengths go up by half an octave as far as this. Beyond it a chain outlasts a compile, so they go up by an eighth."""


@lru_cache(maxsize=256)
def masked(program: Program) -> tuple[Program, dict[Axis, Expr]]:
    """The program with a mask on each axis that may be padded, and those masks."""
    listings = [node for node in walk(*(item.source for item in program.inputs)) if node.op is ops.DERIVED]
    constant = {axis for node in listings if not node.leaves for axis in node.axes}
    rigid = {*program.plates, *(choice.axis for choice in program.choices), *constant}
    # No mask reaches inside a recursion or a factorisation.
    unmaskable = (node for node in walk(*program.roots) if node.op in (RECUR, ops.CUMSUM, ops.CHOLESKY, ops.SOLVE))
    rigid |= {axis for node in unmaskable for axis in node.mixes}
    # The number of parameters is compiled in, also where they have been rotated into one vector.
    unpacked = (node for node in walk(*program.roots) if node.op is ops.TAKE and node.attr in (SHARED, LOCAL))
    rigid |= {axis for node in unpacked for axis in (node.attr, *node.axes)}
    names = program.names()
    axes = sorted({axis for item in program.inputs for axis in item.leaf.axes} - rigid)
    masks = {axis: input_leaf(names.claim(f"in {axis.name}"), [axis]) for axis in axes}

    def mask(expr: Expr) -> Expr:
        if expr.op not in ops.REDUCTIONS or expr.attr not in masks:
            return expr
        smallest, *other = sorted(expr.args, key=lambda arg: len(arg.axes))
        neutral = -np.inf if expr.op is ops.LOGSUMEXP else 0
        return reduce(expr.op, expr.attr, *other, where(masks[expr.attr], smallest, neutral))

    def apply(expr: Expr) -> Expr:
        return rewrite(expr, mask)

    changed = replace(
        program,
        inputs=(*program.inputs, *(Input(leaf, leaf, "real") for leaf in masks.values())),
        sites=tuple(replace(site, distribution=site.distribution.map(apply)) for site in program.sites),
        choices=tuple(
            each._replace(prior=apply(each.prior), likelihood=apply(each.likelihood)) for each in program.choices
        ),
        log_density=apply(program.log_density),
    )
    return changed, masks


def pad(program: Program, data: Mapping[str, Array]) -> dict[str, Array]:
    """The data for `masked(program)`. Padding repeats the last value, so that it is as safe as the real ones."""
    masks, sizes = masked(program)[1], program.sizes(data)
    ladders = {axis: _CLOSE_LENGTHS if axis in _costly_axes(program) else _FEW_LENGTHS for axis in masks}
    places = {axis: np.arange(_standard_length(sizes[axis], ladders[axis][axis.level])) for axis in masks}
    padded = {str(leaf.attr): places[axis] < sizes[axis] for axis, leaf in masks.items()}
    for item in program.inputs:
        array = data[item.name]
        for dimension, axis in enumerate(item.leaf.axes):
            array = array.take(places[axis], dimension, mode="clip") if axis in masks else array
        padded[item.name] = array
    return padded


@lru_cache(maxsize=256)
def _costly_axes(program: Program) -> set[Axis]:
    tables = [expr.args[0] for expr in walk(program.log_density) if expr.op is ops.LOGSUMEXP]
    return {axis for table in tables for expr in walk(table) if len(expr.axes) > 1 for axis in expr.axes}


def _standard_length(length: int, ladder: tuple[int, ...]) -> int:
    step = 1 << max((length - 1).bit_length() - (2 if length <= _LONG else 4), 0)
    return next((size for size in ladder if size >= length), -(-length // step) * step)
