"""Which passes suit the MAC16 unit, and which of its kernels takes each layer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from tinynesy.sdk.network import layers
from tinynesy.sdk.network.graph import Layer, Network
from tinynesy.targets.c.network.calls import Kernel
from tinynesy.targets.c.passes.canonical import canonical
from tinynesy.targets.c.passes.fusion import ConvAdd, fuse_additions
from tinynesy.targets.esp32.kernels.mac16.addition import addition
from tinynesy.targets.esp32.kernels.mac16.conv import can_add, conv_kernel, mac16_methods
from tinynesy.targets.esp32.kernels.mac16.conv_method import Method
from tinynesy.targets.esp32.kernels.mac16.dense import dense_kernel
from tinynesy.targets.esp32.kernels.mac16.depthwise import depthwise_kernel, suits_registers
from tinynesy.targets.esp32.kernels.mac16.elementwise import elementwise_kernel
from tinynesy.targets.esp32.kernels.mac16.pool import pool_kernel, sum_kernel
from tinynesy.targets.esp32.kernels.planning.context import Context


def rewrite(network: Network) -> Network:
    restated = tuple(canonical(layer, suits_registers) for layer in network.layers)
    return fuse_additions(replace(network, layers=restated), _can_fuse)


def _can_fuse(layer: ConvAdd) -> bool:
    return can_add(layer.conv) and addition(layer.add, layer.side) is not None


def kernel(
    layer: Layer,
    context: Context,
    methods: Callable[[layers.Conv, bool], list[Method]] = mac16_methods,
) -> Kernel | None:
    """Return None for a layer that is left to the portable kernels."""
    match layer:
        case ConvAdd():
            add = addition(layer.add, layer.side)
            fused = conv_kernel(layer.conv, context, methods(layer.conv, True), add)
            assert fused is not None
            return replace(fused, overwrites=layer.inputs[1:])
        case layers.Conv():
            return conv_kernel(layer, context, methods(layer, False))
        case layers.DepthwiseConv():
            return depthwise_kernel(layer, context)
        case layers.FullyConnected():
            return dense_kernel(layer, context)
        case layers.Add() | layers.Mul():
            return elementwise_kernel(layer, context)
        case layers.Pool():
            return pool_kernel(layer, context)
        case layers.ReduceSum():
            return sum_kernel(layer, context)
    return None
