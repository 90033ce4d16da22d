"""A kernel set of plain reference loops, for the other kernels to be compared with."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

from tinynesy.sdk.network.graph import Layer, Network
from tinynesy.sdk.network.layers import Conv, DepthwiseConv, FullyConnected, Window
from tinynesy.targets.c.network.calls import Call, Kernel, Pointer, Struct, Table, Value
from tinynesy.targets.c.network.kernels import KernelSet
from tinynesy.targets.c.network.portable import kernel_files


class PlainLoops(KernelSet):
    """For networks whose batch is 1. Layers without weights stay on the portable kernels."""

    name = "plain"

    def kernel(self, layer: Layer, network: Network, prefix: str) -> Kernel:
        match layer:
            case Conv():
                window, channels, weights = layer.window, layer.input_channels, layer.weights
            case DepthwiseConv():
                window, channels = layer.window, layer.input_channels
                weights = layer.weights.transpose(2, 0, 1)[..., None].copy()
            case FullyConnected():
                window = Window(1, 1, layer.rows, 1, layer.rows, 1, 1, 1, 1, 1, 1, 0, 0)
                channels, weights = layer.weights.shape[1], layer.weights
            case _:
                return super().kernel(layer, network, prefix)
        depth = weights.shape[-1]
        fields: dict[str, Value] = {
            "window": asdict(window),
            "input_channels": channels,
            "output_channels": layer.output_channels,
            "depth": depth,
            "filters_per_group": layer.output_channels * depth // channels,
            "input_zero_point": layer.input_zero_point,
            "weights": Table("weights", weights),
            "requantization": {
                "bias": Table("bias", layer.bias),
                "multipliers": Table("multipliers", layer.multipliers),
                "shifts": Table("shifts", layer.shifts),
                "clamp": asdict(layer.clamp),
            },
        }
        arguments = [Struct("plain_layer", fields), Pointer(layer.inputs[0]), Pointer(layer.output)]
        header = Path(__file__).with_suffix(".h")
        files = kernel_files("nesy_window.h") | {header.name: header.read_text("utf-8")}
        return Kernel([Call("plain_conv", arguments)], files)
