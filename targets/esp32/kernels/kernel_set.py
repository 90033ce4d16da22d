"""The ESP32's kernel set."""

from tinynesy.targets.c.network.kernels import PORTABLE, KernelSet


def tuned_kernels(cores: int = 1) -> KernelSet:
    return PORTABLE
