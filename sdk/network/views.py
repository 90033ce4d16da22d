"""Loop nests over flat buffers, read off numpy views so that they are in bounds by construction."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinynesy.sdk.network.graph import Shape
from tinynesy.sdk.network.layers import Move, View

Blank = NDArray[np.int8]


def blank(shape: Shape) -> Blank:
    """Return an array that stands for a tensor's layout. Its memory is never touched."""
    return np.empty(shape, np.int8)


def merged_loops(*views: Blank) -> tuple[Shape, tuple[Shape, ...]]:
    """Return the fewest loops that visit views of one shape together, and each view's strides."""
    loops: list[tuple[int, Shape]] = []
    for count, *strides in zip(views[0].shape, *(view.strides for view in views), strict=True):
        if count == 1:
            continue
        if loops and loops[-1][1] == tuple(stride * count for stride in strides):
            count *= loops.pop()[0]
        loops.append((count, tuple(strides)))
    counts, steps = zip(*(loops or [(1, (1,) * len(views))]), strict=True)
    return counts, tuple(zip(*steps, strict=True))


def move(source: Blank, target: Blank, position: int = 0) -> Move:
    """Return the move that does `target[...] = source`, for views of two blanks."""
    shape, strides = merged_loops(np.broadcast_to(source, target.shape), target)
    return Move(
        position, shape, View(_offset(source), strides[0]), View(_offset(target), strides[1])
    )


def _offset(view: Blank) -> int:
    whole = view.base if isinstance(view.base, np.ndarray) else view
    return int(view.ctypes.data - whole.ctypes.data)


def strided(batch: NDArray[Any], shape: Shape, view: View) -> NDArray[Any]:
    """Return `[sample, *shape]` of a contiguous `[sample, element]`. numpy checks the bounds."""
    item = batch.itemsize
    strides = (math.prod(batch.shape[1:]) * item, *(stride * item for stride in view.strides))
    return np.ndarray((len(batch), *shape), batch.dtype, batch.data, view.offset * item, strides)


def apply_moves(
    moves: Sequence[Move], inputs: Sequence[NDArray[Any]], size: int, fill: int | None
) -> NDArray[Any]:
    output = np.full((len(inputs[0]), size), fill or 0, inputs[0].dtype)
    for each in moves:
        source = strided(inputs[each.input], each.shape, each.source)
        strided(output, each.shape, each.target)[...] = source
    return output
