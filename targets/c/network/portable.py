"""The calls that run each kind of layer on the portable kernels."""

from __future__ import annotations

from tinynesy.sdk.network.graph import Layer, Network
from tinynesy.targets.c.network.calls import Kernel


def portable_kernel(layer: Layer, network: Network) -> Kernel:
    raise NotImplementedError(type(layer).__name__)
