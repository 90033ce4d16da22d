"""Circuits from and to files."""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path

from tinynesy.sdk.circuit.circuit import Circuit
from tinynesy.sdk.circuit.inference import log_probability, no_evidence
from tinynesy.sdk.circuit.io.pc_json import circuit_json, read_pc_json
from tinynesy.sdk.circuit.io.psdd import read_psdd
from tinynesy.sdk.circuit.properties import scope_faults
from tinynesy.sdk.support.errors import InputError
from tinynesy.sdk.support.files import write_atomic

__all__ = ["check_circuit_name", "circuit_json", "read_circuit", "write_circuit"]

_SUFFIX = ".pc.json"
_TOTAL_TOLERANCE = 1e-6


def read_circuit(path: Path | str) -> Circuit:
    """Read a `.bif`, `.psdd` or `.pc.json` file as a smooth, decomposable, normalised circuit."""
    path = Path(path)
    name = path.name.lower()
    if name.endswith(".bif"):
        from tinynesy.sdk.circuit.bayes.bif import read_bif
        from tinynesy.sdk.circuit.bayes.compiler import compile_network

        network = read_bif(path)
        return replace(compile_network(network, str(path)), notices=network.notices)
    if name.endswith(".psdd"):
        return _verified(path, read_psdd(path))
    if name.endswith(_SUFFIX):
        return _verified(path, read_pc_json(path))
    raise InputError(f"{path} is not a circuit: its name must end in .bif, .psdd or {_SUFFIX}")


def write_circuit(circuit: Circuit, path: Path | str) -> None:
    check_circuit_name(Path(path))
    write_atomic(Path(path), circuit_json(circuit))


def check_circuit_name(path: Path) -> None:
    """Refuse to write a circuit under a name that could not be read back."""
    if not path.name.lower().endswith(_SUFFIX):
        raise InputError(f"{path}: the name of a circuit file must end in {_SUFFIX}")


def _verified(path: Path, circuit: Circuit) -> Circuit:
    not_smooth, not_decomposable = scope_faults(circuit)
    if not_decomposable:
        raise InputError(f"{path}: the circuit is not decomposable: {not_decomposable}")
    if not_smooth:
        raise InputError(f"{path}: the circuit is not smooth: {not_smooth}")
    (log_total,) = log_probability(circuit, no_evidence(circuit))
    if abs(log_total) > _TOTAL_TOLERANCE:
        total = f"{math.exp(log_total):.7g}" if log_total < 700 else f"e^{log_total:.0f}"
        raise InputError(f"{path}: over all assignments the circuit sums to {total}, not 1")
    return circuit
