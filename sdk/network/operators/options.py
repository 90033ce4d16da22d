"""Options that several operators share: scales, fused activations, windows and axes."""

from __future__ import annotations

from itertools import zip_longest
from typing import Any

import numpy as np
import tflite

from tinynesy.sdk.network import limits
from tinynesy.sdk.network.fixed_point import INT32_MAX, Integers, round_half_away, split_factors
from tinynesy.sdk.network.flatbuffer import Operand
from tinynesy.sdk.network.graph import Shape
from tinynesy.sdk.network.layers import Clamp, Scale, Window
from tinynesy.sdk.network.lowering import Node, require

_FUSED = tflite.ActivationFunctionType
ACTIVATION_RANGES = {
    _FUSED.NONE: (-np.inf, np.inf),
    _FUSED.RELU: (0, np.inf),
    _FUSED.RELU_N1_TO_1: (-1, 1),
    _FUSED.RELU6: (0, 6),
}


def require_int32(condition: Any) -> None:
    require(
        condition,
        "the scales or the bias would overflow 32-bit arithmetic",
        "a layer was probably constant on the calibration data; quantise with more varied samples",
    )


def scales_of(factors: Any, largest: Any) -> tuple[Integers, Integers]:
    """Return multipliers and shifts that are safe for values of magnitude up to `largest`."""
    require_int32(np.all(np.isfinite(factors)))
    multipliers, shifts = split_factors(factors)
    # 256 leaves room to add the zero point.
    require_int32(np.all(np.maximum(largest, 1) * 2.0 ** np.maximum(shifts, 0) <= INT32_MAX - 256))
    return multipliers, shifts


def scale_of(factor: Any, largest: int) -> Scale:
    multiplier, shift = scales_of(factor, largest)
    return Scale(int(multiplier), int(shift))


def clamp_to(output: Operand, low: float = -np.inf, high: float = np.inf) -> Clamp:
    """Return the clamp that keeps the output's real value in `[low, high]`."""
    steps = round_half_away(np.array([low, high], np.float32) / np.float32(output.scale))
    least, most = np.clip(steps + output.zero_point, -128, 127)
    return Clamp(output.zero_point, int(least), int(most))


def fused_clamp(node: Node, output: Operand) -> Clamp:
    activation = node.option("FusedActivationFunction")
    require(activation in ACTIVATION_RANGES, "a fused activation that is not of the RELU family")
    return clamp_to(output, *ACTIVATION_RANGES[activation])


def require_same_quantization(x: Operand, output: Operand) -> None:
    """For operators that pass bytes through. The tolerance is that of tflite-micro's pooling."""
    require(
        x.type != "int8"
        or (abs(x.scale - output.scale) <= 1e-6 and x.zero_point == output.zero_point),
        "the input and the output differ in scale or zero point",
    )


def image(node: Node, position: int = 0) -> Operand:
    x = node.input(position)
    require(len(x.shape) == 4, f"the input {list(x.shape)} is not [batch, height, width, channels]")
    return x


def window(node: Node, x: Operand, kernel: tuple[int, int], dilation: tuple[int, int]) -> Window:
    padding = node.option("Padding")
    require(padding in (tflite.Padding.SAME, tflite.Padding.VALID), "an unknown kind of padding")
    stride = node.option("StrideH"), node.option("StrideW")
    outputs, pads = [], []
    for size, taps, step, spread in zip(x.shape[1:3], kernel, stride, dilation, strict=True):
        span = (taps - 1) * spread + 1
        require(
            all(1 <= n <= limits.WINDOW for n in (taps, step, spread, span)),
            f"a window, stride or dilation is not between 1 and {limits.WINDOW:,}",
        )
        count = (size + step - (1 if padding == tflite.Padding.SAME else span)) // step
        require(count > 0, f"a window of {span} does not fit an input of {size}")
        outputs.append(count)
        pads.append(max(0, (count - 1) * step + span - size) // 2)
    fields = [*x.shape[:3], *outputs, *kernel, *stride, *dilation, *pads]
    return Window(*fields)


def axis_of(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"a tensor of {rank} dimensions has no axis {axis}")
    return axis % rank


def broadcast_shape(a: Shape, b: Shape) -> Shape:
    pairs = list(zip_longest(reversed(a), reversed(b), fillvalue=1))[::-1]
    require(
        all(m == n or 1 in (m, n) for m, n in pairs),
        f"the shapes {list(a)} and {list(b)} cannot be broadcast together",
    )
    return tuple(max(pair) for pair in pairs)
