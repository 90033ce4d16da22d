"""A fully connected layer of one row. Each weight is used once, so none is widened."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, replace

import numpy as np

from tinynesy.sdk.network.layers import FullyConnected
from tinynesy.sdk.network.memory import aligned
from tinynesy.targets.c.network.calls import Kernel, Pointer, Scratch, Struct, Table, Value
from tinynesy.targets.esp32.kernels.mac16.sources import files, pointers, routines
from tinynesy.targets.esp32.kernels.planning.context import Context, ceiling

_ROUND = 8
"""Weights in one round of the inner loop."""
_BLOCK = 64
"""NESY_MAC16_DENSE_BLOCK in nesy_mac16_dense.h."""
_MIN_CHUNK = 64
_MIN_MACS = 256
"""Below this, preparing the input costs more than it saves."""
_MOST_IN_ONE_TABLE = 128 * 1024
"""More weights are cut into tables of half this size, so that RAM can hold some if not all. Each
table prepares the input again, so none has much fewer than 16 filters."""


def dense_kernel(
    layer: FullyConnected,
    context: Context,
    part: Callable[[FullyConnected, slice, Context], Kernel] | None = None,
) -> Kernel | None:
    """`part` makes the kernel for some of the filters, if another instruction set is to."""
    if layer.macs < _MIN_MACS:
        return None
    filters, parts = layer.output_channels, 1
    if layer.weights.size > _MOST_IN_ONE_TABLE:
        parts = min(ceiling(2 * layer.weights.size, _MOST_IN_ONE_TABLE), ceiling(filters, 16))
    step = ceiling(filters, parts)
    kernels = [
        (part or _part)(layer, slice(at, at + step), context) for at in range(0, filters, step)
    ]
    return replace(kernels[0], calls=[call for kernel in kernels for call in kernel.calls])


def _part(layer: FullyConnected, filters: slice, context: Context) -> Kernel:
    depth = layer.weights.shape[1]
    most = max(_MIN_CHUNK, (context.share_bytes - _ROUND) // (2 * _ROUND) * _ROUND)
    chunks = ceiling(depth, most)
    chunk = aligned(ceiling(depth, chunks), _ROUND)
    weights = np.pad(layer.weights[filters], [(0, 0), (0, aligned(depth, _ROUND) - depth)])
    sums = weights.sum(axis=1, dtype=np.int64)
    bias = layer.bias[filters] - layer.input_zero_point * sums + 127 * weights[:, 1::2].sum(axis=1)
    stored = weights.view(np.uint8) ^ np.resize(np.array([0x80, 0], np.uint8), weights.shape[1])
    shares = context.shares(len(weights))
    in_order_of_use = [
        stored[start : min(start + _BLOCK, end), at : at + chunk].ravel()
        for first, end in shares
        for start in range(first, end, _BLOCK)
        for at in range(0, depth, chunk)
    ]
    code = routines(context.prefix, "dense")
    share_bytes = 2 * chunk + _ROUND  # the loads run two words ahead
    fields: dict[str, Value] = {
        "depth": depth,
        "chunk": chunk,
        "share_bytes": share_bytes,
        "shares": shares,
        "weights": Table("weights", np.concatenate(in_order_of_use)),
        "requantization": {
            "bias": Table("bias", bias.astype(np.int32)),
            "multipliers": Table("multipliers", layer.multipliers[filters]),
            "shifts": Table("shifts", layer.shifts[filters]),
            "clamp": asdict(layer.clamp),
        },
        **pointers(code, ["prepare", "run"]),
    }
    parameters = Struct("nesy_mac16_dense_layer", fields)
    arguments = (
        parameters,
        Pointer(layer.inputs[0]),
        Pointer(layer.output, filters.start),
        Scratch(),
    )
    return Kernel(
        [context.call("nesy_mac16_dense", *arguments)],
        files("dense", code, ["prepare", "run"]),
        scratch_bytes=share_bytes * context.cores,
        slack={layer.inputs[0]: -depth % _ROUND},
    )
