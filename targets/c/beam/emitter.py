"""Writing a beam as C: its tables, as `nesy_beam.h` reads them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

import numpy as np

from tinynesy.sdk.circuit.beam.search import NEGLIGIBLE, SPARE
from tinynesy.sdk.circuit.beam.tables import Beam
from tinynesy.sdk.support.templates import render
from tinynesy.targets.c.circuit.emitter import circuit_headers
from tinynesy.targets.c.code import Code, c_literal

_BYTES = {"uint16_t": 2, "uint32_t": 4, "nesy_switch": 6, "nesy_move": 8, "nesy_sought": 14}


def emit_beam(beam: Beam, variables: int, name: str) -> Code:
    switches = [switch for part in beam.parts for switch in part]
    cases = [case for switch in switches for case in switch.cases]
    moves = [move for case in cases for move in case]
    weights = [move.weight * (move.weight >= NEGLIGIBLE) for move in moves]
    runs = {at: run for run in beam.exclusive for at in range(*run)}
    firsts = _starts(len(move.indicators) for move in moves)
    tables: dict[str, tuple[str, list[object]]] = {
        "switches": (
            "nesy_switch",
            [
                _row(first, switch.mask, *divmod(switch.shift, 32))
                for first, switch in zip(
                    _starts(len(s.cases) for s in switches), switches, strict=False
                )
            ],
        ),
        "parts": ("uint16_t", [*_starts(map(len, beam.parts))]),
        "cases": ("uint16_t", [*_starts(map(len, cases))]),
        # One more move ends the last one's indicators.
        "moves": (
            "nesy_move",
            [
                _row(c_literal(np.float32(weight)), child, first)
                for weight, child, first in zip(
                    [*weights, 0], [*(m.child for m in moves), 0], firsts, strict=True
                )
            ],
        ),
        "sets": (
            "uint32_t",
            [f"{m.sets >> 32 * word & 0xFFFFFFFF}u" for m in moves for word in range(beam.words)],
        ),
        "indicators": ("uint16_t", [i for move in moves for i in move.indicators] or [0]),
        "sought": (
            "nesy_sought",
            [
                _row(
                    own.part,
                    own.mask,
                    own.value,
                    *divmod(own.shift, 32),
                    own.holds,
                    *runs.get(at, (0, 0)),
                )
                for at, own in enumerate(beam.outcomes)
            ]
            or [_row(*[0] * 8)],
        ),
    }
    most, entry = max(map(len, beam.parts)), 2 + beam.words
    lists = SPARE * beam.keep * (2 * entry + 1 + (beam.keep if beam.lag else 0))
    searching, answering = 2 * (most + 1) + len(moves) + lists, 2 * (len(beam.outcomes) + beam.keep)
    sizes: tuple[int, ...] = (
        len(beam.parts),
        beam.keep,
        beam.words,
        beam.lag,
        most,
        len(moves),
        variables,
    )
    sizes += (int(bool(beam.restarts)),)
    values = {"name": name, "beam": beam, "tables": tables, "sizes": sizes}
    files = {f"{name}.{end}": render(__package__, f"beam.{end}.j2", **values) for end in "hc"}
    constants = {f"{name}_{key}": _BYTES[kind] * len(rows) for key, (kind, rows) in tables.items()}
    return Code(
        files | circuit_headers("nesy_beam.h"), 4 * (1 + max(searching, answering)), constants
    )


def _starts(sizes: Iterable[int]) -> list[int]:
    return list(itertools.accumulate(sizes, initial=0))


def _row(*values: object) -> str:
    return "{" + ", ".join(map(str, values)) + "}"
