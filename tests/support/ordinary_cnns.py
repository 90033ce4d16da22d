"""Seeded networks of a few million MACs, in the shapes that people commonly train."""

import math

from tests.support.tflite_builder import ModelBuilder

RELU = {"activation": "RELU", "zero_point": -128}


def _head(m, x, *widths):
    x = m.reshape(x, (1, math.prod(m.shape(x))))
    for width in widths[:-1]:
        x = m.dense(x, width, **RELU)
    return m.build(m.softmax(m.dense(x, widths[-1])))


def keras_mnist(m):
    """3x3, 32 and 64 channels, max pooling"""
    x = m.input((1, 28, 28, 1))
    for channels in (32, 64):
        x = m.pool(m.conv(x, channels, padding="VALID", **RELU))
    return _head(m, x, 10)


def lenet(m):
    """5x5, 6 and 16 channels, average pooling, three dense layers"""
    x = m.input((1, 48, 48, 3))
    for channels in (6, 16):
        x = m.pool(m.conv(x, channels, 5, padding="VALID", **RELU), "AVERAGE")
    return _head(m, x, 120, 84, 10)


def odd_channels(m):
    """7, 13, 27 and 45 channels on 45x37 pixels, strides, global mean"""
    x = m.conv(m.input((1, 45, 37, 3)), 7, **RELU)
    x = m.pool(m.conv(x, 13, **RELU), kernel=3, stride=2, padding="SAME")
    x = m.conv(m.conv(x, 27, **RELU), 45, stride=2, **RELU)
    return _head(m, m.mean(x), 5)


def conv1d(m):
    """Conv1D with 7, 5 and 3 taps, one of them dilated"""
    x = m.pool(m.conv(m.input((1, 1, 256, 6)), 32, (1, 7), **RELU), kernel=(1, 2))
    x = m.conv(m.conv(x, 64, (1, 5), **RELU), 64, (1, 3), dilation=(1, 4), **RELU)
    return _head(m, m.mean(x), 32, 6)


def narrow(m):
    """3x3, 8 to 32 channels on 64x64 grey pixels, max pooling"""
    x = m.input((1, 64, 64, 1))
    for channels in (8, 16, 32):
        x = m.pool(m.conv(x, channels, **RELU))
    return _head(m, x, 32, 4)


def inverted_residuals(m):
    """MobileNetV2 blocks, with 3x3 and 5x5 depthwise layers"""
    x = m.conv(m.input((1, 48, 48, 3)), 16, stride=2, **RELU)
    for channels, kernel, stride in ((16, 3, 1), (24, 3, 2), (24, 5, 1), (40, 3, 2)):
        y = m.conv(x, 4 * m.shape(x)[3], 1, **RELU)
        y = m.conv(m.depthwise(y, kernel=kernel, stride=stride, **RELU), channels, 1)
        x = m.binary("ADD", x, y) if m.shape(x) == m.shape(y) else y
    return _head(m, m.mean(x), 10)


def late_normalization(m):
    """3x3, 16 to 64 channels, batch normalisation after each ReLU"""
    x = m.input((1, 32, 32, 3))
    for channels in (16, 32, 64):
        x = m.conv(x, channels, **RELU)
        for operator in ("MUL", "ADD"):
            x = m.binary(operator, x, m.random_constant((channels,)))
        x = m.pool(x)
    return _head(m, x, 10)


def ordinary_cnns():
    """Return each network's file, by its description."""
    makers = (
        keras_mnist,
        lenet,
        odd_channels,
        conv1d,
        narrow,
        inverted_residuals,
        late_normalization,
    )
    return {make.__doc__: make(ModelBuilder(seed)) for seed, make in enumerate(makers)}
