"""Convolutions and fully connected layers."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from tinynesy.sdk.network.flatbuffer import Operand
from tinynesy.sdk.network.layers import Conv, DepthwiseConv, FullyConnected, Window
from tinynesy.sdk.network.lowering import INT8, Node, check_shape, operator, require
from tinynesy.sdk.network.operators.options import fused_clamp, image, scales_of, window
from tinynesy.sdk.network.views import blank, move


@operator("CONV_2D")
def conv_2d(node: Node) -> None:
    x, weights = image(node), _weights(node, 4)
    channels, height, width, depth = weights.shape
    groups, remainder = divmod(x.shape[3], depth)
    require(not remainder and channels % groups == 0, _mismatch(weights, x))
    _convolve(node, Conv, x, weights, window(node, x, (height, width), _dilation(node)), axis=0)


@operator("DEPTHWISE_CONV_2D")
def depthwise_conv_2d(node: Node) -> None:
    x, weights = image(node), _weights(node, 4)
    one, height, width, channels = weights.shape
    require(one == 1 and channels % x.shape[3] == 0, _mismatch(weights, x))
    sliding = window(node, x, (height, width), _dilation(node))
    _convolve(node, DepthwiseConv, x, weights[0], sliding, axis=2)


@operator("TRANSPOSE_CONV")
def transpose_conv(node: Node) -> None:
    """Spread the input out by the stride, and convolve that with the mirrored filters."""
    x, weights = image(node, 2), _weights(node, 4)
    channels, height, width, depth = weights.shape
    require(depth == x.shape[3], _mismatch(weights, x))
    _, rows, columns, _ = node.integers(0, "output's shape", 4)
    output = node.output((x.shape[0], rows, columns, channels))
    forward = window(node, replace(output, shape=(1, rows, columns, 1)), (height, width), (1, 1))
    require(
        (forward.output_height, forward.output_width) == x.shape[1:3],
        f"an input of {list(x.shape)} cannot give an output of {list(output.shape)}",
    )
    down, across = forward.stride_height, forward.stride_width
    shape = (x.shape[0], (x.shape[1] - 1) * down + 1, (x.shape[2] - 1) * across + 1, depth)
    check_shape(shape)
    spreading = move(blank(x.shape), blank(shape)[:, ::down, ::across])
    spread = node.rearranged([x], replace(x, shape=shape), [spreading], x.zero_point)
    pads = height - 1 - forward.pad_top, width - 1 - forward.pad_left
    sliding = Window(*shape[:3], rows, columns, height, width, 1, 1, 1, 1, *pads)
    _convolve(node, Conv, spread, weights[:, ::-1, ::-1].copy(), sliding, axis=0, bias_position=3)


@operator("FULLY_CONNECTED")
def fully_connected(node: Node) -> None:
    x, weights = node.input(0), _weights(node, 2)
    plain = tflite.FullyConnectedOptionsWeightsFormat.DEFAULT
    require(node.option("WeightsFormat") == plain, "shuffled weights")
    channels, depth = weights.shape
    rows, remainder = divmod(x.size, depth)
    require(not remainder, _mismatch(weights, x))
    # Files that keep the leading dimensions do not all say so in their options.
    kept = x.shape[-1:] == (depth,) and len(node.declared().shape) == len(x.shape)
    output = node.output((*x.shape[:-1], channels) if kept else (rows, channels))
    parameters = _parameters(node, x, weights, output, axis=0, bias_position=2)
    node.emit(FullyConnected, [x], output, rows=rows, **parameters)


def _convolve(
    node: Node,
    kind: type[Conv | DepthwiseConv],
    x: Operand,
    weights: NDArray[np.int8],
    sliding: Window,
    axis: int,
    bias_position: int = 2,
) -> None:
    shape = (sliding.batches, sliding.output_height, sliding.output_width, weights.shape[axis])
    output = node.output(shape)
    parameters = _parameters(node, x, weights, output, axis, bias_position)
    node.emit(kind, [x], output, window=sliding, input_channels=x.shape[3], **parameters)


def _weights(node: Node, rank: int) -> NDArray[np.int8]:
    weights = node.constant(1, "weights", INT8)
    require(weights.ndim == rank, f"the weights have {weights.ndim} dimensions, not {rank}")
    node.builder.spend(memory_bytes=weights.size)
    return weights


def _dilation(node: Node) -> tuple[int, int]:
    return node.option("DilationHFactor"), node.option("DilationWFactor")


def _mismatch(weights: NDArray[np.int8], x: Operand) -> str:
    return f"weights of {list(weights.shape)} do not fit an input of {list(x.shape)}"


def _parameters(
    node: Node,
    x: Operand,
    weights: NDArray[np.int8],
    output: Operand,
    axis: int,
    bias_position: int,
) -> dict[str, Any]:
    """Return the fields of `Weighted`. The output channels are along `axis` of the weights."""
    channels, filters = weights.shape[axis], node.operand(1)
    scales = filters.scales
    # The file's `quantized_dimension` is wrong in some published models, so it is not consulted.
    require(len(scales) in (1, channels), f"{len(scales)} weight scales for {channels} channels")
    require(np.all(scales >= 0), "a weight scale is negative or not a number")
    require(not filters.zero_points.any(), "weights whose zero point is not 0")
    bias = np.zeros(channels, np.int32)
    if node.has_input(bias_position):
        bias = node.constant(bias_position, "bias", ["int32"]).ravel()
        require(bias.size == channels, f"{bias.size} biases for {channels} channels")
    factors = np.broadcast_to(x.scale * scales.astype(np.float64) / output.scale, channels)
    magnitudes = np.abs(np.moveaxis(weights, axis, 0), dtype=np.int16).reshape(channels, -1)
    largest = 255 * magnitudes.sum(axis=1, dtype=np.int64) + np.abs(bias, dtype=np.int64)
    multipliers, shifts = scales_of(factors, largest)
    return {
        "weights": weights,
        "bias": bias,
        "multipliers": multipliers.astype(np.int32),
        "shifts": shifts.astype(np.int8),
        "input_zero_point": x.zero_point,
        "clamp": fused_clamp(node, output),
    }
