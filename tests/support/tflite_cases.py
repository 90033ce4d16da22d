"""Seeded models that put each operator through its options. A case is a function of a builder."""

import math

import numpy as np

from tests.support.tflite_builder import ModelBuilder

CASES = {}
ACTIVATIONS = ["NONE", "RELU", "RELU6", "RELU_N1_TO_1"]


def case(function):
    CASES[function.__name__] = function
    return function


def model(name, seed):
    m = ModelBuilder(seed)
    outputs = CASES[name](m)
    return m.build(*(outputs if isinstance(outputs, list) else [outputs]))


def pick(m, *choices):
    return choices[m.rng.integers(len(choices))]


def sizes(m, count, low, high):
    return tuple(m.rng.integers(low, high + 1, count).tolist())


def any_shape(m, low=1, high=5):
    return sizes(m, m.rng.integers(low, high + 1), 1, 4)


def image(m, channels=None, least=1):
    shape = (pick(m, 1, 1, 2), *sizes(m, 2, least, least + 6), channels or pick(m, 1, 3, 4, 9))
    return m.input(shape, zero_point=pick(m, -128, -5, 0, 127))


def sliding(m):
    """Return options of a window, and the least input that it fits."""
    padding = pick(m, "SAME", "VALID")
    kernel, dilation = sizes(m, 2, 1, 4), pick(m, (1, 1), sizes(m, 2, 1, 3))
    options = {
        "kernel": kernel,
        "stride": sizes(m, 2, 1, 3),
        "padding": padding,
        "dilation": dilation,
    }
    return options, 1 if padding == "SAME" else (max(kernel) - 1) * max(dilation) + 1


def weighting(m):
    return {
        "per_channel": pick(m, True, False),
        "bias": pick(m, True, True, False),
        "activation": pick(m, *ACTIVATIONS),
    }


@case
def conv(m):
    options, least = sliding(m)
    return m.conv(image(m, least=least), pick(m, 1, 5, 8, 19), **options, **weighting(m))


@case
def pointwise_conv(m):
    return m.conv(image(m), pick(m, 2, 8, 17), kernel=1, stride=pick(m, 1, 1, 2), **weighting(m))


@case
def grouped_conv(m):
    (options, least), groups = sliding(m), pick(m, 2, 3)
    x = image(m, groups * pick(m, 1, 2), least)
    return m.conv(x, groups * pick(m, 1, 9), groups=groups, **options, **weighting(m))


@case
def depthwise_conv(m):
    options, least = sliding(m)
    return m.depthwise(image(m, least=least), pick(m, 1, 1, 2, 3), **options, **weighting(m))


@case
def transposed_conv(m):
    x, kernel, stride, same = image(m), sizes(m, 2, 1, 4), sizes(m, 2, 1, 3), pick(m, True, False)
    batches, *grid, depth = m.shape(x)
    grid = [
        n * s + (0 if same else max(k - s, 0)) for n, k, s in zip(grid, kernel, stride, strict=True)
    ]
    shape = (batches, *grid, 3)
    options = (
        "TransposeConvOptions",
        {"Padding": int(not same), "StrideH": stride[0], "StrideW": stride[1]},
    )
    y = m.weighted("TRANSPOSE_CONV", x, (3, *kernel, depth), 0, shape, options, **weighting(m))
    inputs = m.operators[-1][1]
    inputs[:2] = [m.constant(shape), inputs[1], x]
    return y


@case
def padded_conv(m):
    margins = [(0, 0), sizes(m, 2, 0, 4), sizes(m, 2, 0, 4), pick(m, (0, 0), (0, 0), (1, 0))]
    x = m.pad(image(m, least=3), margins)
    options = {
        "kernel": pick(m, 1, 2, 3),
        "stride": pick(m, 1, 2),
        "padding": pick(m, "SAME", "VALID"),
    }
    return pick(m, m.conv, m.depthwise)(x, pick(m, 1, 2), **options)


@case
def fully_connected(m):
    x = m.input((*any_shape(m, 1, 2), pick(m, 1, 7, 64, 700)))
    return m.dense(x, pick(m, 1, 7, 8, 20), **weighting(m))


@case
def scales_above_one(m):
    x = m.input((1, 4, 4, 1), zero_point=0)
    return [m.conv(x, 9, 1, gain=150, bias=False), m.depthwise(x, 2, 1, gain=150, bias=False)]


@case
def pool(m):
    options, least = sliding(m)
    del options["dilation"]
    kind, activation = pick(m, "MAX", "AVERAGE"), pick(m, "NONE", *ACTIVATIONS)
    return m.pool(image(m, least=least), kind, activation=activation, **options)


def operands(m, **quantization):
    """Return two tensors that broadcast together. One may be a constant."""
    shape = any_shape(m)
    a, b = (
        pick(m, shape, tuple(pick(m, n, 1) for n in shape[m.rng.integers(len(shape)) :]))
        for _ in "ab"
    )
    pair = [m.input(a, **quantization), pick(m, m.input, m.random_constant)(b, **quantization)]
    return pair[:: pick(m, 1, -1)]


@case
def add(m):
    return m.binary("ADD", *operands(m), pick(m, *ACTIVATIONS))


@case
def sub(m):
    return m.binary("SUB", *operands(m), pick(m, *ACTIVATIONS))


@case
def mul(m):
    return m.binary("MUL", *operands(m), pick(m, *ACTIVATIONS))


@case
def outer_sum_of_one_tensor(m):
    x = m.input((1, 5))
    return m.binary("ADD", x, m.reshape(x, (5, 1)))


@case
def extremum(m):
    a, b = operands(m, scale=0.1, zero_point=3)
    return m.moving(
        pick(m, "MAXIMUM", "MINIMUM"), [a, b], np.broadcast_shapes(m.shape(a), m.shape(b))
    )


@case
def prelu(m):
    x = image(m)
    return m.operator(
        "PRELU", [x, m.random_constant((1, 1, m.shape(x)[3]), scale=0.004)], m.shape(x)
    )


@case
def reduce(m):
    x, name = m.input(any_shape(m, 2)), pick(m, "MEAN", "MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")
    rank = len(m.shape(x))
    axes = [
        int(axis) - pick(m, 0, rank) for axis in m.rng.permutation(rank)[: m.rng.integers(1, rank)]
    ]
    free = {"MEAN": {"scale": pick(m, 0.01, 0.07)}, "SUM": {"scale": 0.1}}
    return m.mean(
        x, axes, pick(m, True, False), name, **pick(m, free.get(name, m.like(x)), m.like(x))
    )


@case
def softmax(m):
    x = m.input((*any_shape(m, 1, 2), pick(m, 1, 2, 10, 300)), scale=10 ** m.rng.uniform(-3, 0.5))
    return m.softmax(x, pick(m, 1.0, 0.3, 2.0))


@case
def log_softmax(m):
    x = m.input((*any_shape(m, 1, 2), pick(m, 1, 2, 10, 300)), scale=10 ** m.rng.uniform(-3, 0.5))
    return m.operator("LOG_SOFTMAX", [x], m.shape(x), scale=1 / 16, zero_point=127)


def bytes_in(m, low=-2.5, high=-0.3):
    return m.input(
        (1, 256), scale=10 ** m.rng.uniform(low, high), zero_point=m.rng.integers(-128, 128)
    )


@case
def rectifiers(m):
    x = bytes_in(m)
    leak = ("LeakyReluOptions", {"Alpha": pick(m, 0.01, 0.3, 1.5, -0.2)})
    return [
        m.operator(name, [x], (1, 256), options, scale=m.scale(x) * m.rng.uniform(0.3, 2))
        for name, options in [
            ("RELU", None),
            ("LEAKY_RELU", leak),
            ("HARD_SWISH", None),
        ]
    ] + [m.moving("RELU6", [x], (1, 256))]


@case
def sigmoids(m):
    x = bytes_in(m, high=1.5)
    return [
        m.operator("LOGISTIC", [x], (1, 256), scale=1 / 256, zero_point=-128),
        m.operator("TANH", [x], (1, 256), scale=1 / 128, zero_point=0),
    ]


@case
def conversions(m):
    x = m.operator("QUANTIZE", [m.input((1, 64), pick(m, "float32", "uint8", "int8"))], (1, 64))
    y = m.operator("QUANTIZE", [x], (1, 64), type=pick(m, "int8", "uint8"))
    return [y, m.operator("DEQUANTIZE", [x], (1, 64), type="float32")]


@case
def float_function(m):
    names = pick(m, "ELU", "ELU", "EXP", "EXP LOG", "NEG", "SQRT", "SQUARE").split()
    real = m.input((1, 256), zero_point=-128) if names == ["SQRT"] else bytes_in(m)
    for name in "DEQUANTIZE", *names:
        real = m.operator(name, [real], (1, 256), type="float32")
    return m.operator("QUANTIZE", [real], (1, 256))


@case
def float_copies(m):
    def real(name, inputs, shape, options=None):
        return m.operator(name, inputs, shape, options, "float32")

    x = real("TRANSPOSE", [m.input((2, 3, 4), "float32"), m.constant([2, 0, 1])], (4, 2, 3))
    y = real("DEQUANTIZE", [m.input((4, 1, 3))], (4, 1, 3))
    joined = real("CONCATENATION", [x, y], (4, 3, 3), ("ConcatenationOptions", {"Axis": 1}))
    return [m.operator("QUANTIZE", [joined], (4, 3, 3)), x, real("RESHAPE", [x], (24,))]


@case
def pad(m):
    x = m.input(any_shape(m))
    margins = [sizes(m, 2, 0, 2) for _ in m.shape(x)]
    y = m.pad(x, margins)
    return [y, m.moving("PADV2", [x, margins, m.random_constant((), **m.like(x))], m.shape(y))]


@case
def transpose(m):
    x = m.input(any_shape(m, 2))
    order = m.rng.permutation(len(m.shape(x))).tolist()
    return m.moving("TRANSPOSE", [x, order], tuple(m.shape(x)[axis] for axis in order))


@case
def concatenate(m):
    shape, like = any_shape(m, 1, 4), {"scale": 0.1, "zero_point": 3}
    axis = int(m.rng.integers(len(shape)))
    shapes = [(*shape[:axis], n, *shape[axis + 1 :]) for n in sizes(m, 3, 1, 3)]
    a, b, c = (
        m.input(shapes[0], **like),
        m.random_constant(shapes[1], **like),
        m.input(shapes[2], **like),
    )
    joined = np.concatenate([np.empty(m.shape(x)) for x in (a, b, c, a)], axis).shape
    options = ("ConcatenationOptions", {"Axis": axis - pick(m, 0, len(shape))})
    stacked = (*m.shape(a)[:axis], 2, *m.shape(a)[axis:])
    return [
        m.moving("CONCATENATION", [a, b, c, a], joined, options),
        m.moving(
            "PACK",
            [a, m.input(m.shape(a), **like)],
            stacked,
            ("PackOptions", {"Axis": axis, "ValuesCount": 2}),
        ),
    ]


@case
def slices(m):
    x = m.input(shape := sizes(m, m.rng.integers(2, 5), 3, 5))
    index = [
        pick(m, slice(1, -1, 1), slice(None, 9, 2), slice(-2, None, -1), slice(2, 0, -2))
        for _ in shape
    ]
    index[0] = pick(m, index[0], 1, -1)
    parts = [slice(i, i + 1, 1) if isinstance(i, int) else i for i in index]
    masks = {
        "BeginMask": sum(1 << axis for axis, part in enumerate(parts) if part.start is None),
        "EndMask": sum(1 << axis for axis, part in enumerate(parts) if part.stop is None),
        "ShrinkAxisMask": int(isinstance(index[0], int)),
    }
    bounds = [[getattr(part, end) or 0 for part in parts] for end in ("start", "stop", "step")]
    counts = [pick(m, -1, 1, 2) for _ in shape]
    return [
        m.moving(
            "STRIDED_SLICE",
            [x, *bounds],
            np.empty(shape)[tuple(index)].shape,
            ("StridedSliceOptions", masks),
        ),
        m.moving(
            "SLICE",
            [x, [1] * len(shape), counts],
            tuple(c if c > 0 else n - 1 for c, n in zip(counts, shape, strict=True)),
        ),
        m.moving("REVERSE_V2", [x, [1]], shape),
        m.moving("GATHER", [x, [2, 0]], (shape[0], 2, *shape[2:]), ("GatherOptions", {"Axis": 1})),
    ]


@case
def splits(m):
    before, after = any_shape(m, 0, 2), any_shape(m, 1, 2)
    x, axis = m.input((*before, 4, *after)), len(before)
    halves = ("SplitOptions", {"NumSplits": 2})
    uneven = [(*before, n, *after) for n in (1, 3)]
    return [
        *m.moving("SPLIT", [m.constant(axis), x], [(*before, 2, *after)] * 2, halves),
        *m.moving(
            "SPLIT_V", [x, [1, -1], m.constant(axis)], uneven, ("SplitVOptions", {"NumSplits": 2})
        ),
        *m.moving(
            "UNPACK", [x], [(*before, *after)] * 4, ("UnpackOptions", {"Num": 4, "Axis": axis})
        ),
    ]


@case
def dilation_by_blocks(m):
    x = m.input((1, *any_shape(m, 1, 2), 3))
    _, *grid, _ = m.shape(x)
    block = sizes(m, len(grid), 1, 3)
    pads = [
        (before, -(n + before) % step)
        for n, step, before in zip(grid, block, sizes(m, len(grid), 0, 3), strict=True)
    ]
    cells = [(n + sum(pad)) // step for n, pad, step in zip(grid, pads, block, strict=True)]
    # tflite-micro's own padding here is uninitialised memory.
    operands = [m.pad(x, [(0, 0), *pads, (0, 0)]), list(block), [(0, 0)] * len(grid)]
    batch = m.moving("SPACE_TO_BATCH_ND", operands, (math.prod(block), *cells, 3))
    other = m.input(m.shape(batch))
    return [batch, m.moving("BATCH_TO_SPACE_ND", [other, list(block), pads], m.shape(x))]


@case
def blocks_of_pixels(m):
    block, (rows, columns) = pick(m, 1, 2, 3), sizes(m, 2, 1, 3)
    space, depth = (1, rows * block, columns * block, 2), (1, rows, columns, 2 * block**2)
    x, y = m.input(space), m.input(depth)
    resize = ("ResizeNearestNeighborOptions", {"HalfPixelCenters": False})
    return [
        m.moving("SPACE_TO_DEPTH", [x], depth, ("SpaceToDepthOptions", {"BlockSize": block})),
        m.moving("DEPTH_TO_SPACE", [y], space, ("DepthToSpaceOptions", {"BlockSize": block})),
        m.moving(
            "RESIZE_NEAREST_NEIGHBOR",
            [y, [2 * rows, 4 * columns]],
            (1, 2 * rows, 4 * columns, depth[3]),
            resize,
        ),
    ]


@case
def flatten_with_computed_shape(m):
    x = m.conv(m.input((1, 4, 3, 2), signature=(-1, 4, 3, 2)), 2)
    shape = m.operator("SHAPE", [x], (4,), ("ShapeOptions", {"OutType": 2}), "int32")
    bounds = [m.constant([n]) for n in (0, 1, 1)]
    batch = m.operator(
        "STRIDED_SLICE",
        [shape, *bounds],
        (),
        ("StridedSliceOptions", {"ShrinkAxisMask": 1}),
        "int32",
    )
    flat = m.operator(
        "PACK", [batch, m.constant(24)], (2,), ("PackOptions", {"ValuesCount": 2}), "int32"
    )
    return m.dense(m.moving("RESHAPE", [x, flat], (1, 24)), 3)


@case
def causal_conv_1d(m):
    x = m.pad(m.input((1, 9, 3)), [(0, 0), (2, 0), (0, 0)])
    wide = m.moving("EXPAND_DIMS", [x, m.constant(-3)], (1, 1, 11, 3))
    return m.reshape(m.conv(wide, 4, (1, 3), padding="VALID"), (1, 9, 4))


@case
def outputs_that_share_bytes(m):
    x = m.input((1, 6))
    y = m.dense(x, 4)
    return [m.reshape(x, (2, 3)), y, m.reshape(y, (2, 2)), m.softmax(y)]


@case
def branches(m):
    """A random graph of layers that work in place, whose inputs may be needed again."""
    tensors = [m.input((1, 4, 4, 2)) for _ in range(2)]
    for _ in range(10):
        a, b = pick(m, *tensors), pick(m, *tensors[-3:])
        kind = pick(m, "ADD", "SUB", "RELU", "CONV_2D")
        if kind == "RELU":
            tensors.append(m.operator(kind, [b], m.shape(b)))
        else:
            tensors.append(m.conv(b, 2) if kind == "CONV_2D" else m.binary(kind, a, b))
    return [tensors[-1], pick(m, *tensors[2:-1])]


def rows_of(m, x, first, end):
    _, _, width, channels = m.shape(x)
    shape = (1, end - first, width, channels)
    return m.moving("SLICE", [x, [0, first, 0, 0], list(shape)], shape)


def joined_rows(m, a, b):
    shape = (1, m.shape(a)[1] + m.shape(b)[1], *m.shape(a)[2:])
    return m.moving("CONCATENATION", [a, b], shape, ("ConcatenationOptions", {"Axis": 1}))


@case
def streaming_convolutions(m):
    """Each layer keeps its past rows, in one of the two ways that wake-word models do."""
    x = m.input((1, pick(m, 1, 3), 1, pick(m, 3, 8)))
    for name in "abc":
        _, new, _, channels = m.shape(x)
        shape = (1, kept := new + pick(m, 1, 4), 1, channels)
        if pick(m, True, True, False):
            m.initialize(name, m.rng.integers(-128, pick(m, -127, 128), shape), **m.like(x))
        past = m.operator("READ_VARIABLE", [handle := m.handle(name)], shape, **m.like(x))
        if pick(m, True, False):
            window = joined_rows(m, past, x)
            m.assign(handle, rows_of(m, window, new, kept + new))
        else:
            m.assign(handle, window := joined_rows(m, rows_of(m, past, new, kept), x))
        kernel = (m.shape(window)[1], 1)
        x = pick(m, m.conv, m.depthwise)(window, 2, kernel=kernel, padding="VALID")
    return x


@case
def variables_in_any_order(m):
    """Variables that are read twice, swapped, set to constants, fed back or never assigned."""
    like, shape = {"scale": 0.05, "zero_point": 7}, (1, 3, 1, 2)
    values, handles = [m.input(shape, **like)], [m.handle(name) for name in "abc"]
    for name in "abc":
        m.initialize(name, m.rng.integers(-128, 128, shape), **like)
    for _ in range(16):
        a, b = pick(m, *values), pick(m, *values[-2:])
        match m.rng.integers(7):
            case 0 | 1:
                values.append(m.operator("READ_VARIABLE", [pick(m, *handles)], shape, **like))
            case 2 | 3:
                m.assign(pick(m, *handles), pick(m, a, b, b, b, m.random_constant(shape, **like)))
            case 4:
                values.append(m.binary("SUB", b, values[0], **like))
            case 5:
                values.append(m.moving("REVERSE_V2", [b, [1]], shape))
            case 6:
                values.append(joined_rows(m, rows_of(m, a, 1, 3), rows_of(m, b, 0, 1)))
    return [m.binary("ADD", values[0], x) for x in (values[-1], pick(m, *values))]


@case
def float_variable(m):
    x, handle = m.input((1, 6)), m.handle("sum")
    m.initialize("sum", m.rng.normal(size=(1, 6)), "float32")
    past = m.operator("READ_VARIABLE", [handle], (1, 6), type="float32")
    total = m.binary("ADD", x, m.operator("QUANTIZE", [past], (1, 6)))
    m.assign(handle, m.operator("DEQUANTIZE", [total], (1, 6), type="float32"))
    return total


@case
def lstm(m):
    x, time_major = m.input(sizes(m, 3, 1, 5)), pick(m, False, False, True)
    for _ in range(pick(m, 1, 2)):
        cells = {"cell_scale": 2.0 ** pick(m, -15, -13, -12, -11, -9), "clip": pick(m, 0, 0.7, 10)}
        x = m.lstm(x, pick(m, 1, 4, 7), time_major, gain=pick(m, 1, 1, 8), **cells)
    return x


@case
def bilinear(m):
    x, size = image(m), sizes(m, 2, 1, 13)
    batches, _, _, channels = m.shape(x)
    options = (
        "ResizeBilinearOptions",
        {pick(m, "AlignCorners", "HalfPixelCenters"): pick(m, 0, 1, 1)},
    )
    return m.moving("RESIZE_BILINEAR", [x, list(size)], (batches, *size, channels), options)


@case
def l2_normalization(m):
    """Rows of one value reach the least sums of squares, and long ones the greatest."""
    x = m.input(pick(m, (256, 1), (40, 2), (2, 3, 9), (1, 30_000)), zero_point=pick(m, -128, 0, 9))
    options = ("L2NormOptions", {})
    return m.operator("L2_NORMALIZATION", [x], m.shape(x), options, scale=1 / 128, zero_point=0)


@case
def layer_normalization_parts(m):
    a, b = operands(m)
    shape = np.broadcast_shapes(m.shape(a), m.shape(b))
    squares = m.operator("SQUARED_DIFFERENCE", [a, b], shape, scale=pick(m, 0.1, 0.5))
    x = m.input((1, 256), scale=10 ** m.rng.uniform(-5, 0), zero_point=-128)
    scale = m.rng.uniform(0.002, 0.005) / math.sqrt(m.scale(x))
    return [squares, m.operator("RSQRT", [x], (1, 256), scale=scale, zero_point=-128)]


@case
def arg_extremum(m):
    """After a ReLU there are ties."""
    x = m.input(any_shape(m, 2, 4))
    axis, name = int(m.rng.integers(-1, 2)), pick(m, "ARG_MAX", "ARG_MIN")
    shape = np.zeros(m.shape(x)).argmax(axis).shape
    inputs = [m.moving("RELU", [x], m.shape(x)), m.constant(axis)]
    return m.operator(
        name, inputs, shape, (f"Arg{name[4:].title()}Options", {"OutputType": 2}), "int32"
    )


def mobilenet(side, width=8, blocks=5, seed=0):
    """Return the start of a MobileNet on colour pictures, with a classifier."""
    m = ModelBuilder(seed)
    x = m.conv(m.input((1, side, side, 3)), width, stride=2, activation="RELU")
    for block in range(blocks):
        x = m.depthwise(x, stride=1 + block % 2, activation="RELU")
        x = m.conv(x, width * 2 ** min(block // 2 + 1 + block % 2, 3), kernel=1, activation="RELU")
    return m.build(m.dense(m.mean(x, scale=0.01), 10))
