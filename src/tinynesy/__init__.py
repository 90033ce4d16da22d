"""Neuro-symbolic models for tiny hardware. These names are the public API: see docs/api.md."""

from importlib import import_module
from typing import TYPE_CHECKING

_EXPORTS = {
    "board": ("Board",),
    "build_folder": ("Build", "open_build"),
    "builder": ("build",),
    "calibration": ("calibrate",),
    "circuit.circuit": ("Circuit",),
    "circuit.inference": ("log_probability", "map_query", "mpe", "posteriors"),
    "device": ("Connection", "Device"),
    "errors": ("CheckError", "InputError", "LabError", "NesyError", "NesyWarning", "ToolError"),
    "logic.api": ("Program", "induce"),
    "manifest": ("BuildOptions",),
    "model_files": ("load_circuit",),
    "network.quantizing.quantize": ("quantize",),
    "results": ("run",),
    "stack": ("Stack", "load_stack"),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)

if TYPE_CHECKING:
    from tinynesy.sdk.board import Board as Board
    from tinynesy.sdk.build_folder import Build as Build
    from tinynesy.sdk.build_folder import open_build as open_build
    from tinynesy.sdk.builder import build as build
    from tinynesy.sdk.calibration import calibrate as calibrate
    from tinynesy.sdk.circuit.circuit import Circuit as Circuit
    from tinynesy.sdk.circuit.inference import log_probability as log_probability
    from tinynesy.sdk.circuit.inference import map_query as map_query
    from tinynesy.sdk.circuit.inference import mpe as mpe
    from tinynesy.sdk.circuit.inference import posteriors as posteriors
    from tinynesy.sdk.device import Connection as Connection
    from tinynesy.sdk.device import Device as Device
    from tinynesy.sdk.errors import CheckError as CheckError
    from tinynesy.sdk.errors import InputError as InputError
    from tinynesy.sdk.errors import LabError as LabError
    from tinynesy.sdk.errors import NesyError as NesyError
    from tinynesy.sdk.errors import NesyWarning as NesyWarning
    from tinynesy.sdk.errors import ToolError as ToolError
    from tinynesy.sdk.logic.api import Program as Program
    from tinynesy.sdk.logic.api import induce as induce
    from tinynesy.sdk.manifest import BuildOptions as BuildOptions
    from tinynesy.sdk.model_files import load_circuit as load_circuit
    from tinynesy.sdk.network.quantizing.quantize import quantize as quantize
    from tinynesy.sdk.results import run as run
    from tinynesy.sdk.stack import Stack as Stack
    from tinynesy.sdk.stack import load_stack as load_stack
else:
    # pytest imports this package in every project, for the plugin, so nothing loads until used.
    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'tinynesy' has no attribute '{name}'")
        return getattr(import_module(f"tinynesy.sdk.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
