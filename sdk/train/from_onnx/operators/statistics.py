"""Operators that work along axes: reductions, normalisations and softmaxes."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np
import tflite

from tinynesy.sdk.train.from_onnx.filters import affine
from tinynesy.sdk.train.from_onnx.nodes import OnnxNode, Value, aligned, translates
from tinynesy.sdk.train.from_onnx.signals import Array, activate, apply, combine, constant, reduce

_REDUCTIONS = {
    "ReduceMean": "MEAN",
    "ReduceSum": "SUM",
    "ReduceMax": "REDUCE_MAX",
    "ReduceMin": "REDUCE_MIN",
    "ReduceL2": "SUM",
    "GlobalAveragePool": "MEAN",
    "GlobalMaxPool": "REDUCE_MAX",
}


@translates(*_REDUCTIONS)
def reduction(node: OnnxNode) -> Value:
    x = node.value()
    axes = range(2, x.rank) if node.kind.startswith("Global") else node.setting("axes", (), 1)
    if not len(axes) and not node.setting("noop_with_empty_axes"):
        axes = range(x.rank)
    is_norm, over = node.kind == "ReduceL2", [x.axis(n) for n in axes if x.shape[n] > 1]
    result = combine("MUL", x.signal, x.signal) if is_norm else x.signal
    result = reduce(_REDUCTIONS[node.kind], result, over) if over else result
    return x.holding(activate("SQRT", result) if is_norm else result)


@translates("ArgMax", "ArgMin")
def arg_extremum(node: OnnxNode) -> Value:
    x, largest = node.value(), node.kind == "ArgMax"
    axis = node.setting("axis", 0) % x.rank
    index = apply(
        "ARG_MAX" if largest else "ARG_MIN",
        lambda a: a.argmax(axis) if largest else a.argmin(axis),
        x.laid(),
        integers=[axis],
        options={"OutputType": tflite.TensorType.INT32},
    )
    return Value.plain(index)


@translates("Softmax", "LogSoftmax")
def softmax(node: OnnxNode) -> Value:
    x, axis = node.value(), node.setting("axis", -1 if node.opset >= 13 else 1)
    if node.opset < 13:  # It ran over all the axes from that one on.
        x, axis = x.reshaped((*x.shape[:axis], math.prod(x.shape[axis:]))), -1
    x = x.ending_in(axis)

    def logarithms(a: Array) -> Array:
        return np.asarray(a - np.logaddexp.reduce(a, axis=-1, keepdims=True))

    if node.kind == "LogSoftmax":
        return x.holding(apply("LOG_SOFTMAX", logarithms, x.signal))
    return x.holding(
        apply("SOFTMAX", lambda a: np.exp(logarithms(a)), x.signal, options={"Beta": 1})
    )


def _rescaled(x: Value, gain: Array, offset: Array) -> Value:
    (signal, *numbers), order = aligned([x, *(Value.plain(constant(n)) for n in (gain, offset))])
    return Value(affine(signal, *(each.probe for each in numbers)), order)


def _standardised(node: OnnxNode, x: Value, axes: Iterable[int]) -> Value:
    over = [x.axis(axis) for axis in axes]
    mean = reduce("MEAN", x.signal, over)
    variance = reduce("MEAN", combine("SQUARED_DIFFERENCE", x.signal, mean), over)
    inverse = activate("RSQRT", affine(variance, 1, node.setting("epsilon", 1e-5)))
    return x.holding(combine("MUL", combine("SUB", x.signal, mean), inverse))


def _by_channel(node: OnnxNode) -> list[Array]:
    shape = (-1, *[1] * (node.value().rank - 2))
    return [node.setting("weights", None, n).reshape(shape) for n in range(1, len(node.inputs))]


@translates("BatchNormalization")
def batch_normalization(node: OnnxNode) -> Value:
    gain, offset, mean, variance = _by_channel(node)
    gain = gain / np.sqrt(variance + node.setting("epsilon", 1e-5))
    return _rescaled(node.value().ending_in(1), gain, offset - mean * gain)


@translates("InstanceNormalization")
def instance_normalization(node: OnnxNode) -> Value:
    x = node.value()
    return _rescaled(_standardised(node, x, range(2, x.rank)), *_by_channel(node))


@translates("LayerNormalization")
def layer_normalization(node: OnnxNode) -> Value:
    x = node.value()
    x = _standardised(node, x, range(x.rank)[node.setting("axis", -1) :])
    return _rescaled(x, node.setting("weights", None, 1), node.setting("bias", np.zeros(1), 2))
