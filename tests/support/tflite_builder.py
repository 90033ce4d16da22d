"""Small, valid, seeded TFLite files, written without TensorFlow.

    m = ModelBuilder(seed=1)
    x = m.conv(m.input((1, 8, 8, 3)), 16, kernel=3, stride=2, activation="RELU")
    content = m.build(m.softmax(m.dense(m.mean(x), 10)))

Tensors are indices. Scales are chosen so that outputs spread over int8 and seldom saturate.
"""

import math
from dataclasses import dataclass

import numpy as np
import tflite

from tinynesy.sdk.network.writer import TableWriter


@dataclass
class TensorSpec:
    name: str
    shape: tuple
    type: str
    scales: np.ndarray
    zero_points: np.ndarray
    data: np.ndarray | None = None
    axis: int = 0
    signature: tuple | None = None
    variable: bool = False


def small_cnn(seed=0, classes=10, shape=(8, 8, 3), softmax=True):
    """A residual classifier of `[1, *shape]`. Its input has scale 1/128 and zero point 0."""
    m = ModelBuilder(seed)
    x = m.conv(m.input((1, *shape), scale=1 / 128, zero_point=0), 8, activation="RELU")
    x = m.binary("ADD", x, m.conv(x, 8))
    x = m.pool(m.conv(x, 8, stride=2), "AVERAGE", kernel=2, padding="SAME")
    logits = m.dense(m.reshape(x, (1, math.prod(m.shape(x)))), classes, scale=0.15)
    return m.build(m.softmax(logits) if softmax else logits)


def _pair(value):
    return (value, value) if isinstance(value, int) else tuple(value)


def _fused(activation):
    return {"FusedActivationFunction": getattr(tflite.ActivationFunctionType, activation)}


class ModelBuilder:
    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)
        self.tensors = []
        self.operators = []
        self.inputs = []
        self.initializer = None

    def shape(self, x):
        return self.tensors[x].shape

    def scale(self, x):
        return float(self.tensors[x].scales[0])

    def like(self, x):
        """The keywords that give a tensor the quantisation of `x`."""
        return {"scale": self.scale(x), "zero_point": int(self.tensors[x].zero_points[0])}

    def tensor(self, shape, type="int8", scale=None, zero_point=None, name=None, **more):
        if type in ("int8", "uint8"):
            scale = self.rng.uniform(0.02, 0.08) if scale is None else scale
            if zero_point is None:
                zero_point = self.rng.integers(-30, 30) + 128 * (type == "uint8")
        scales = np.array([] if scale is None else scale, np.float32).ravel()
        zero_points = np.full(len(scales), zero_point or 0, np.int64)
        name = name or f"t{len(self.tensors)}"
        self.tensors.append(TensorSpec(name, tuple(shape), type, scales, zero_points, **more))
        return len(self.tensors) - 1

    def input(self, shape, type="int8", **quantization):
        self.inputs.append(self.tensor(shape, type, **quantization))
        return self.inputs[-1]

    def constant(self, values, type="int32", **quantization):
        data = np.array(values, type)
        return self.tensor(data.shape, type, data=data, **quantization)

    def random_constant(self, shape, **quantization):
        return self.constant(self.rng.integers(-127, 128, shape), "int8", **quantization)

    def operator(self, name, inputs, shape, options=None, type="int8", **quantization):
        """Add any operator. `options` is (table name, fields); a list of shapes gives a list."""
        several = isinstance(shape, list)
        outputs = [self.tensor(s, type, **quantization) for s in (shape if several else [shape])]
        self.operators.append((name, list(inputs), outputs, options))
        return outputs if several else outputs[0]

    def moving(self, name, inputs, shape, options=None):
        """Add an operator that keeps the quantisation of its first input. Lists are constants."""
        inputs = [self.constant(x) if isinstance(x, list) else x for x in inputs]
        source = next(x for x in inputs if self.tensors[x].type == "int8")
        return self.operator(name, inputs, shape, options, **self.like(source))

    def _window(self, x, kernel, stride, padding, dilation=1):
        kernel, stride, dilation = _pair(kernel), _pair(stride), _pair(dilation)
        spans = [
            1 if padding == "SAME" else (k - 1) * d + 1
            for k, d in zip(kernel, dilation, strict=True)
        ]
        grid = [(n - k) // s + 1 for n, k, s in zip(self.shape(x)[1:3], spans, stride, strict=True)]
        fields = {"Padding": getattr(tflite.Padding, padding)}
        return (self.shape(x)[0], *grid), fields | {"StrideH": stride[0], "StrideW": stride[1]}

    def weighted(
        self,
        name,
        x,
        weights,
        axis,
        shape,
        options,
        per_channel=True,
        bias=True,
        gain=1.0,
        activation="NONE",
        **quantization,
    ):
        """`gain` scales the outputs; far above 1, small sums need a shift to the left."""
        channels = weights[axis]
        scale = quantization.setdefault("scale", self.rng.uniform(0.02, 0.08))
        spread = 73 * math.sqrt(math.prod(weights) / channels)
        factors = gain * self.rng.uniform(0.5, 1.2, channels if per_channel else 1) / spread
        scales = np.float32(factors * scale / self.scale(x))
        inputs = [x, self.random_constant(weights, scale=scales, zero_point=0, axis=axis)]
        if bias:
            values = self.rng.normal(0, 10 * spread, channels)
            inputs.append(self.constant(values, scale=scales * np.float32(self.scale(x))))
        options = (options[0], options[1] | _fused(activation))
        return self.operator(name, inputs, shape, options, **quantization)

    def conv(self, x, channels, kernel=3, stride=1, padding="SAME", dilation=1, groups=1, **more):
        grid, fields = self._window(x, kernel, stride, padding, dilation)
        fields["DilationHFactor"], fields["DilationWFactor"] = _pair(dilation)
        weights = (channels, *_pair(kernel), self.shape(x)[3] // groups)
        options = ("Conv2DOptions", fields)
        return self.weighted("CONV_2D", x, weights, 0, (*grid, channels), options, **more)

    def depthwise(self, x, multiplier=1, kernel=3, stride=1, padding="SAME", dilation=1, **more):
        grid, fields = self._window(x, kernel, stride, padding, dilation)
        fields["DilationHFactor"], fields["DilationWFactor"] = _pair(dilation)
        channels = self.shape(x)[3] * multiplier
        weights = (1, *_pair(kernel), channels)
        options = ("DepthwiseConv2DOptions", fields | {"DepthMultiplier": multiplier})
        return self.weighted("DEPTHWISE_CONV_2D", x, weights, 3, (*grid, channels), options, **more)

    def dense(self, x, channels, **more):
        *rows, depth = self.shape(x)
        options = ("FullyConnectedOptions", {"KeepNumDims": len(rows) > 1})
        shape = (*rows, channels)
        return self.weighted("FULLY_CONNECTED", x, (channels, depth), 0, shape, options, **more)

    def pool(self, x, kind="MAX", kernel=2, stride=None, padding="VALID", activation="NONE"):
        grid, fields = self._window(x, kernel, stride or kernel, padding)
        fields["FilterHeight"], fields["FilterWidth"] = _pair(kernel)
        options = ("Pool2DOptions", fields | _fused(activation))
        return self.moving(f"{kind}_POOL_2D", [x], (*grid, self.shape(x)[3]), options)

    def binary(self, name, a, b, activation="NONE", **quantization):
        """ADD, SUB or MUL."""
        natural = (
            self.scale(a) * self.scale(b) * 80 if name == "MUL" else self.scale(a) + self.scale(b)
        )
        quantization.setdefault("scale", natural * self.rng.uniform(0.6, 1.0))
        shape = np.broadcast_shapes(self.shape(a), self.shape(b))
        options = (f"{name.title()}Options", _fused(activation))
        return self.operator(name, [a, b], shape, options, **quantization)

    def mean(self, x, axes=(1, 2), keep=False, name="MEAN", **quantization):
        shape = np.zeros(self.shape(x)).sum(tuple(axes), keepdims=keep).shape
        options = ("ReducerOptions", {"KeepDims": keep})
        return self.operator(name, [x, self.constant(axes)], shape, options, **quantization)

    def pad(self, x, margins):
        shape = tuple(n + sum(margin) for n, margin in zip(self.shape(x), margins, strict=True))
        return self.moving("PAD", [x, list(margins)], shape)

    def reshape(self, x, shape):
        return self.moving("RESHAPE", [x, list(shape)], tuple(shape))

    def softmax(self, x, beta=1.0):
        options = ("SoftmaxOptions", {"Beta": beta})
        return self.operator("SOFTMAX", [x], self.shape(x), options, scale=1 / 256, zero_point=-128)

    def handle(self, name):
        options = ("VarHandleOptions", {"Container": "", "SharedName": name})
        return self.operator("VAR_HANDLE", [], (), options, "resource")

    def assign(self, handle, value):
        self.operator("ASSIGN_VARIABLE", [handle, value], [])

    def initialize(self, name, values, type="int8", **quantization):
        """Give a variable its first values, in the subgraph that CALL_ONCE runs."""
        if not self.initializer:
            self.initializer = ModelBuilder()
            options = ("CallOnceOptions", {"InitSubgraphIndex": 1})
            self.operators.insert(0, ("CALL_ONCE", [], [], options))
        once = self.initializer
        once.assign(once.handle(name), once.constant(values, type, **quantization))

    def lstm(self, x, units, time_major=False, cell_scale=2**-12, clip=10.0, gain=1.0):
        *sizes, depth = self.shape(x)
        state = (sizes[time_major], units)
        like = {"scale": self.rng.uniform(1 / 140, 1 / 120), "zero_point": self.rng.integers(-9, 9)}
        hidden = self.tensor(state, variable=True, **like)
        cell = self.tensor(state, "int16", cell_scale, variable=True)
        weights = [
            self.random_constant((units, n), scale=scale * self.rng.uniform(1, 2), zero_point=0)
            for source, n in [(x, depth), (hidden, units)]
            for scale in [gain / (5000 * math.sqrt(n) * self.scale(source))] * 4
        ]
        biases = [self.constant(self.rng.normal(2000, 5000, units), scale=1e-4) for _ in range(4)]
        inputs = [x, *weights, -1, -1, -1, *biases, -1, -1, hidden, cell, -1, -1, -1, -1]
        fields = {"TimeMajor": time_major, "CellClip": clip} | _fused("TANH")
        options = ("UnidirectionalSequenceLSTMOptions", fields)
        return self.operator(
            "UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, (*sizes, units), options, **like
        )

    def build(self, *outputs):
        return _Writer().file(self, outputs)


class _Writer(TableWriter):
    def tensor(self, spec, buffer):
        quantization = self.table(
            "QuantizationParameters",
            Scale=self.numbers(spec.scales, np.float32),
            ZeroPoint=self.numbers(spec.zero_points, np.int64),
            QuantizedDimension=spec.axis,
        )
        return self.table(
            "Tensor",
            Name=spec.name,
            Shape=self.numbers(spec.shape),
            ShapeSignature=spec.signature and self.numbers(spec.signature),
            Type=getattr(tflite.TensorType, spec.type.upper()),
            Buffer=buffer,
            IsVariable=spec.variable,
            Quantization=quantization,
        )

    def operator(self, code, inputs, outputs, options):
        return self.table(
            "Operator",
            OpcodeIndex=code,
            Inputs=self.numbers(inputs),
            Outputs=self.numbers(outputs),
            BuiltinOptionsType=options and getattr(tflite.BuiltinOptions, options[0]),
            BuiltinOptions=options and self.table(options[0], **options[1]),
        )

    def subgraph(self, m, outputs, names, buffers):
        tensors = [self.tensor(spec, len(buffers) + i) for i, spec in enumerate(m.tensors)]
        buffers += [self.buffer(None if t.data is None else t.data.tobytes()) for t in m.tensors]
        return self.table(
            "SubGraph",
            Tensors=self.tables(tensors),
            Operators=self.tables(
                [self.operator(names.index(n), *rest) for n, *rest in m.operators]
            ),
            Inputs=self.numbers(m.inputs),
            Outputs=self.numbers(outputs),
        )

    def file(self, m, outputs):
        graphs = [(m, outputs), *([(m.initializer, [])] if m.initializer else [])]
        buffers = [self.buffer(None)]
        names = sorted({name for graph, _ in graphs for name, *_ in graph.operators})
        codes = [self.operator_code(name) for name in names]
        subgraphs = [self.subgraph(*graph, names, buffers) for graph in graphs]
        return self.model(OperatorCodes=codes, Subgraphs=subgraphs, Buffers=buffers)
