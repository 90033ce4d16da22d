"""Rewrites that change no output: padding folded into convolutions, and dead layers dropped."""

from __future__ import annotations

from dataclasses import replace

from tinynesy.sdk.network.graph import Layer, Network
from tinynesy.sdk.network.layers import Conv, DepthwiseConv, Padding


def simplify(network: Network) -> Network:
    writers = {layer.output: layer for layer in network.layers}
    layers = [_absorb_padding(layer, writers.get(layer.inputs[0])) for layer in network.layers]
    needed, live = set(network.outputs), []
    for layer in reversed(layers):
        if layer.output in needed:
            needed.update(layer.inputs)
            live.append(layer)
    numbers = {old: new for new, old in enumerate(sorted({*needed, *network.inputs}))}

    def renumbered(indices: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(numbers[index] for index in indices)

    return Network(
        tuple(network.tensors[old] for old in numbers),
        tuple(
            replace(layer, inputs=renumbered(layer.inputs), output=numbers[layer.output])
            for layer in reversed(live)
        ),
        renumbered(network.inputs),
        renumbered(network.outputs),
    )


def _absorb_padding(layer: Layer, before: Layer | None) -> Layer:
    """Let a convolution read past a border of zeros, to the image inside it."""
    if not (
        isinstance(layer, Conv | DepthwiseConv)
        and isinstance(before, Padding)
        and before.fill == layer.input_zero_point
    ):
        return layer
    window = layer.window
    padded = (window.batches, window.input_height, window.input_width, layer.input_channels)
    # Axes of length 1 do not matter, and a Conv1D has a reshape between the two layers.
    axes = [axis for axis in zip(before.shape, before.margins, strict=True) if axis[0] > 1]
    if [n for n, _ in axes] != [n for n in padded if n > 1]:
        return layer
    batch, rows, columns, channels = (axes.pop(0)[1] if n > 1 else (0, 0) for n in padded)
    if any(batch + channels):
        return layer
    window = replace(
        window,
        input_height=window.input_height - sum(rows),
        input_width=window.input_width - sum(columns),
        pad_top=window.pad_top + rows[0],
        pad_left=window.pad_left + columns[0],
    )
    return replace(layer, inputs=before.inputs, window=window)
