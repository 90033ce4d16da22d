"""Operators that reshape, cut, join or pad."""

from __future__ import annotations

import itertools

import numpy as np

from tinynesy.sdk.train.from_onnx.nodes import OnnxNode, Value, aligned, translates
from tinynesy.sdk.train.from_onnx.signals import Array, concatenate, pad, take


def taken(x: Value, axis: int, index: slice | Array) -> Value:
    return x.holding(take(x.signal, x.axis(axis), np.arange(x.shape[axis])[index]))


@translates("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Dropout", "Cast", "CastLike")
def same_elements(node: OnnxNode) -> Value:
    return node.value()


def transposed(x: Value, permutation: list[int]) -> Value:
    return Value(x.signal, tuple(permutation.index(axis) for axis in x.order))


@translates("Transpose")
def transpose(node: OnnxNode) -> Value:
    x = node.value()
    return transposed(x, list(node.setting("perm", reversed(range(x.rank)))))


@translates("Slice")
def slice_(node: OnnxNode) -> Value:
    x, starts, ends = node.value(), node.setting("starts", None, 1), node.setting("ends", None, 2)
    axes, steps = (
        node.setting("axes", range(len(ends)), 3),
        node.setting("steps", [1] * len(ends), 4),
    )
    for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
        x = taken(x, axis, slice(*map(int, bounds)))
    return x


@translates("Split")
def split(node: OnnxNode) -> list[Value]:
    axis = node.setting("axis", 0)
    edges = itertools.accumulate((shape[axis] for shape in node.shapes if shape), initial=0)
    return [taken(node.value(), axis, slice(*part)) for part in itertools.pairwise(edges)]


@translates("Gather")
def gather(node: OnnxNode) -> Value:
    return taken(node.value(), node.setting("axis", 0), node.setting("indices", None, 1))


@translates("Expand", "Tile")
def repeat(node: OnnxNode) -> Value:
    x = node.value()
    x = x.reshaped((1,) * (len(node.shape) - x.rank) + x.shape)
    for axis, size in enumerate(node.shape):
        x = taken(x, axis, np.arange(size) % x.shape[axis])
    return x


@translates("Concat")
def concat(node: OnnxNode) -> Value:
    parts, order = aligned([x for x in node.values() if x.signal.probe.size])
    return Value(concatenate(parts, order.index(node.setting("axis") % len(order))), order)


@translates("Pad")
def pad_(node: OnnxNode) -> Value:
    x, mode = node.value(), node.setting("mode", "constant")
    amounts = np.zeros((x.rank, 2), int)
    amounts[node.setting("axes", slice(None), 3)] = np.reshape(
        node.setting("pads", None, 1), (2, -1)
    ).T
    for axis, (before, after) in enumerate(amounts):
        kept = np.arange(x.shape[axis])[max(-before, 0) : min(after, 0) or None]
        if mode != "constant":
            kept = np.pad(kept, (max(before, 0), max(after, 0)), mode)
        x = taken(x, axis, kept)
    if mode != "constant":
        return x
    margins = [(before, after) for before, after in np.maximum(amounts, 0)[list(x.order)].tolist()]
    return x.holding(pad(x.signal, margins, np.asarray(node.setting("value", 0, 2)).item()))


@translates("DepthToSpace")
def depth_to_space(node: OnnxNode) -> Value:
    x, block = node.value(), node.setting("blocksize")
    batch, channels, *image = x.shape
    if node.setting("mode") == "CRD":
        parts = x.reshaped((batch, channels // block**2, block, block, *image))
        return transposed(parts, [0, 1, 4, 2, 5, 3])
    parts = x.reshaped((batch, block, block, channels // block**2, *image))
    return transposed(parts, [0, 3, 4, 1, 5, 2])


@translates("SpaceToDepth")
def space_to_depth(node: OnnxNode) -> Value:
    x, block = node.value(), node.setting("blocksize")
    parts = x.reshaped((*x.shape[:2], node.shape[2], block, node.shape[3], block))
    return transposed(parts, [0, 3, 5, 1, 2, 4])
