"""Whether an int8 network still gives its float model's outputs, and where it loses them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinynesy.sdk.data.ranges import real_range
from tinynesy.sdk.network import heads
from tinynesy.sdk.network.graph import Network, Tensor
from tinynesy.sdk.network.reference import trace
from tinynesy.sdk.stack.wiring import real_values
from tinynesy.sdk.train.float_model import Batches

WRONG, NOTABLE = 0.5, 0.15
"""Errors, as shares of how much the values vary from sample to sample."""
_LEAST_VARIATION = 10
"""In steps. An output that varies less is judged as if it varied so much."""
_FEW_STEPS, _MANY_STEPS = 4, 64
_LISTED_LAYERS = 3
_LINEAR = ("CONCATENATION", "PACK", "FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D", "ADD", "MUL")


def output_error(network: Network, index: int, floats: NDArray[Any], reals: NDArray[Any]) -> float:
    """Return an output's RMS error as a share of its variation, or the share of wrong indices."""
    tensor, floats = network.tensors[index], floats.reshape(reals.shape)
    if tensor.dtype == np.int32:
        return float(np.mean(floats != reals))
    if heads.ends_in(network, index, "LOG_SOFTMAX"):
        floats = np.maximum(floats, real_range(tensor)[0])
    variation = max(np.sqrt(floats.var(axis=0).mean()), _LEAST_VARIATION * tensor.scale)
    return float(np.sqrt(np.square(floats - reals).mean()) / variation)


def crowded_part(network: Network, index: int, floats: NDArray[Any]) -> str | None:
    """Describe a part of an output that is lost between the steps that the rest of it needs."""
    tensor = network.tensors[index]
    if tensor.dtype != np.int8 or not heads.ends_in(network, index, *_LINEAR):
        return None
    values = floats.reshape(len(floats), *tensor.shape)
    if np.ptp(values, axis=0).max() < _MANY_STEPS * tensor.scale:
        return None
    for axis, size in enumerate(tensor.shape):
        parts = np.moveaxis(values, axis + 1, 0).reshape(size, -1)
        small = np.abs(parts).max(axis=1) < _FEW_STEPS * tensor.scale
        # A part that is mostly 0 is a unit that a ReLU has switched off.
        lost = np.flatnonzero(small & (np.ptp(parts, axis=1) > 0) & (np.mean(parts != 0, 1) > 0.9))
        if len(lost):
            listed = ", ".join(map(str, lost[:8])) + ", ..." * (len(lost) > 8)
            return (
                f"the values at {listed} along axis {axis} run from {parts[lost].min():.3g} to "
                f"{parts[lost].max():.3g}, and the others from {parts.min():.3g} to "
                f"{parts.max():.3g}, so they share a step of {tensor.scale:.3g}"
            )
    return None


@dataclass(frozen=True)
class LayerLoss:
    """Errors are shares of the variation, as means over a tensor's elements."""

    place: str
    before: float
    after: float
    tensor: Tensor

    def __str__(self) -> str:
        low, high = real_range(self.tensor)
        return (
            f"{self.place}: the error grows from {self.before:.0%} to {self.after:.0%}; its 256 "
            f"steps cover {low:.3g} to {high:.3g}"
        )


def where_lost(network: Network, stored: Batches, floats: Mapping[str, NDArray[Any]]) -> list[str]:
    """Name the first layer that goes wrong, if one does, and those that lose most."""
    losses = list(_losses(network, stored, floats))
    worst = sorted(losses, key=lambda loss: loss.before - loss.after)[:_LISTED_LAYERS]
    first = [f"it first goes wrong at {x.place}" for x in losses if x.after > WRONG][:1]
    return [*first, *(str(loss) for loss in worst if loss.after - loss.before >= 0.01)]


def _losses(
    network: Network, stored: Batches, floats: Mapping[str, NDArray[Any]]
) -> Iterator[LayerLoss]:
    traced = trace(network, stored)
    errors: dict[int, float] = {}
    steps: list[tuple[str, tuple[int, ...], int]] = [("the input", (), n) for n in network.inputs]
    steps += [
        (f"{layer.name}, which gives", layer.inputs, layer.output) for layer in network.layers
    ]
    for place, sources, index in steps:
        tensor, before = network.tensors[index], max((errors.get(n, 0) for n in sources), default=0)
        errors[index], expected = before, floats.get(tensor.name)
        if expected is None or tensor.dtype != np.int8 or expected.size != traced[index].size:
            continue
        reals = real_values(traced[index].reshape(len(expected), -1), tensor)
        expected = expected.reshape(reals.shape)
        if sources:  # Saturation may be meant, as it is for a ReLU.
            expected = np.clip(expected, *real_range(tensor))
        # Element by element, since one wide channel would hide the loss of all the others.
        if (varies := np.ptp(expected, axis=0) > 0).any():
            shares = np.square(expected - reals).mean(axis=0)[varies] / expected.var(axis=0)[varies]
            errors[index] = float(np.sqrt(np.minimum(shares, 1)).mean())
            yield LayerLoss(f"{place} '{tensor.name}'", before, errors[index], tensor)
