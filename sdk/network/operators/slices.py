"""Operators that cut, join, pad or transpose. Each is written as numpy views of blank tensors."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tinynesy.sdk.network.flatbuffer import Operand
from tinynesy.sdk.network.graph import Shape
from tinynesy.sdk.network.layers import Padding
from tinynesy.sdk.network.lowering import INDICES, INT8, Node, operator, require
from tinynesy.sdk.network.operators.options import axis_of, require_same_quantization
from tinynesy.sdk.network.views import Blank, blank, move

_MOVABLE = (*INT8, "float32", *INDICES)
"""The converter sometimes leaves a copy in float32, between a DEQUANTIZE and a QUANTIZE."""


def emit_view(
    node: Node, x: Operand, view: Blank, shape: Sequence[int] | None = None, position: int = 0
) -> None:
    """Define an output as the elements of a view of `x`, in order."""
    output = node.output(view.shape if shape is None else shape, [x.type], position)
    node.define(node.rearranged([x], output, [move(view, blank(view.shape))]), position)


def _part(shape: Shape, slices: Iterable[slice]) -> Blank:
    index: Any = (*slices, ...)  # The ellipsis keeps even a scalar a view.
    return np.asarray(blank(shape)[index])


def _along(axis: int, index: int | slice) -> Any:
    return (*[slice(None)] * axis, index, ...)


@operator("TRANSPOSE")
def transpose(node: Node) -> None:
    x = node.input(0, _MOVABLE)
    rank = len(x.shape)
    order = [axis_of(axis, rank) for axis in node.integers(1, "permutation", rank)]
    require(len(set(order)) == rank, f"{order} is not a permutation")
    emit_view(node, x, blank(x.shape).transpose(order))


@operator("REVERSE_V2")
def reverse(node: Node) -> None:
    x = node.input(0, _MOVABLE)
    axes = {axis_of(axis, len(x.shape)) for axis in node.integers(1, "axes")}
    steps = [slice(None, None, -1 if axis in axes else 1) for axis in range(len(x.shape))]
    emit_view(node, x, _part(x.shape, steps))


@operator("SLICE")
def slice_(node: Node) -> None:
    x = node.input(0, _MOVABLE)
    begins, sizes = (node.integers(i, "bounds", len(x.shape)) for i in (1, 2))
    ends = [
        n if size == -1 else at + size for at, size, n in zip(begins, sizes, x.shape, strict=True)
    ]
    inside = all(0 <= at < end <= n for at, end, n in zip(begins, ends, x.shape, strict=True))
    require(inside, f"the slice is not inside {list(x.shape)}")
    emit_view(node, x, _part(x.shape, map(slice, begins, ends)))


@operator("STRIDED_SLICE")
def strided_slice(node: Node) -> None:
    x = node.input(0, _MOVABLE)
    begins = node.integers(1, "bounds")
    ends, steps = (node.integers(i, "bounds", len(begins)) for i in (2, 3))
    require(not node.option("Offset"), "ends that are relative to the beginnings")
    index: list[Any] = []
    for i, (begin, end, step) in enumerate(zip(begins, ends, steps, strict=True)):
        open_begin, open_end, ellipsis, new_axis, shrink = (
            node.option(f"{name}Mask") >> i & 1
            for name in ("Begin", "End", "Ellipsis", "NewAxis", "ShrinkAxis")
        )
        if ellipsis or new_axis:
            index.append(... if ellipsis else None)
        elif shrink:
            index.append(0 if open_begin else begin)
        else:
            index.append(slice(None if open_begin else begin, None if open_end else end, step))
    try:
        view = blank(x.shape)[tuple(index) if ... in index else (*index, ...)]
    except (IndexError, ValueError):
        view = blank((0,))
    require(view.size, f"the slice is not inside {list(x.shape)}")
    emit_view(node, x, view)


@operator("SPLIT", "SPLIT_V")
def split(node: Node) -> None:
    even, parts = node.operator.name == "SPLIT", len(node.operator.outputs)
    x = node.input(1 if even else 0, _MOVABLE)
    axis = axis_of(node.integers(0 if even else 2, "axis", 1)[0], len(x.shape))
    length = x.shape[axis]
    sizes = [length // parts] * parts if even else node.integers(1, "sizes", parts)
    if sizes.count(-1) == 1:
        sizes[sizes.index(-1)] = length - sum(sizes) - 1
    require(sum(sizes) == length and min(sizes) > 0, f"{length} cannot be split into such parts")
    for position, end in enumerate(itertools.accumulate(sizes)):
        part = blank(x.shape)[_along(axis, slice(end - sizes[position], end))]
        emit_view(node, x, part, position=position)


@operator("UNPACK")
def unpack(node: Node) -> None:
    x, parts = node.input(0, _MOVABLE), len(node.operator.outputs)
    axis = axis_of(node.option("Axis"), len(x.shape))
    require(x.shape[axis] == parts, f"{x.shape[axis]} slices cannot fill {parts} outputs")
    for position in range(parts):
        emit_view(node, x, blank(x.shape)[_along(axis, position)], position=position)


@operator("GATHER")
def gather(node: Node) -> None:
    x = node.input(0, _MOVABLE)
    require(not node.option("BatchDims"), "batched indices")
    axis, indices = axis_of(node.option("Axis"), len(x.shape)), node.integers(1, "indices")
    require(all(0 <= i < x.shape[axis] for i in indices), "an index is out of range")
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    output = node.output((*before, *node.operand(1).shape, *after), [x.type])
    source, target = blank(x.shape), blank((*before, len(indices), *after))
    moves = [move(source[_along(axis, i)], target[_along(axis, n)]) for n, i in enumerate(indices)]
    node.define(node.rearranged([x], output, moves))


@operator("CONCATENATION", "PACK")
def concatenate(node: Node) -> None:
    require(not node.option("FusedActivationFunction"), "a fused activation")
    first = node.input(0, _MOVABLE)
    inputs = [node.input(i, [first.type]) for i in range(len(node.operator.inputs))]
    stacked = node.operator.name == "PACK"
    axis = axis_of(node.option("Axis"), len(first.shape) + stacked)
    shapes = [(*x.shape[:axis], 1, *x.shape[axis:]) if stacked else x.shape for x in inputs]
    others = {(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}
    require(len(others) == 1, "the inputs' shapes differ on another axis than the joined one")
    ends = list(itertools.accumulate(shape[axis] for shape in shapes))
    joined = (*shapes[0][:axis], ends[-1], *shapes[0][axis + 1 :])
    output = node.output(joined, [first.type])
    for x in inputs:
        require_same_quantization(x, output)
    target = blank(joined)
    moves = [
        move(blank(shape), target[_along(axis, slice(end - shape[axis], end))], position)
        for position, (shape, end) in enumerate(zip(shapes, ends, strict=True))
    ]
    node.define(node.rearranged(inputs, output, moves))


def margins(node: Node, position: int, rank: int) -> list[tuple[int, int]]:
    """Return a constant list of amounts before and after each axis."""
    amounts = node.integers(position, "margins", 2 * rank)
    require(all(amount >= 0 for amount in amounts), "a margin is negative")
    return list(zip(amounts[::2], amounts[1::2], strict=True))


@operator("PAD", "PADV2")
def pad(node: Node) -> None:
    x = node.input(0)
    borders = tuple(margins(node, 1, len(x.shape)))
    axes = list(zip(x.shape, borders, strict=True))
    padded = tuple(before + n + after for n, (before, after) in axes)
    output = node.output(padded)
    fill = output.zero_point
    if node.has_input(2):
        value = node.constant(2, "padding value", INT8)
        require(value.size == 1, "the padding value is not one number")
        require_same_quantization(node.input(2), output)
        fill = int(value.item())
    inside = _part(padded, (slice(before, before + n) for n, (before, _) in axes))
    moves = (move(blank(x.shape), inside),)
    node.emit(
        Padding,
        [x],
        output,
        size=output.size,
        moves=moves,
        fill=fill,
        shape=padded,
        margins=borders,
    )


@operator("TILE")
def tile(node: Node) -> None:
    x = node.input(0, _MOVABLE)
    axes = list(zip(node.integers(1, "multiples", len(x.shape)), x.shape, strict=True))
    shape = [times * n for times, n in axes]
    output = node.output(shape, [x.type])
    once = blank(tuple(size for n in x.shape for size in (1, n)))
    repeated = blank(tuple(size for axis in axes for size in axis))
    node.define(node.rearranged([x], output, [move(once, repeated)]))
