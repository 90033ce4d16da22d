"""Neuro-symbolic models for tiny hardware. These names are the public API: see docs/api.md."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tinynesy._api import *  # noqa: F403
else:
    # pytest imports this package in every project, for the plugin, so nothing heavy loads until used.
    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'tinynesy' has no attribute '{name}'")
        return getattr(import_module("tinynesy._api"), name)

    def __dir__():
        return list(__all__)


__all__ = [
    "Board",
    "Build",
    "BuildOptions",
    "Calibration",
    "CheckError",
    "Connection",
    "Device",
    "InputError",
    "LabError",
    "NesyError",
    "NesyWarning",
    "Program",
    "Quantized",
    "Stack",
    "Target",
    "ToolError",
    "build",
    "calibrate",
    "induce",
    "load_stack",
    "open_build",
    "quantize",
    "run",
]
