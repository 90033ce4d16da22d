"""Writing a filter as C: its tapes and its chains, as `nesy_filter.h` reads them."""

from __future__ import annotations

import itertools
from dataclasses import replace

from tinynesy.sdk.circuit.circuit import Circuit
from tinynesy.sdk.circuit.formats.scaled import ScaledFormat
from tinynesy.sdk.circuit.temporal.filter import Filter
from tinynesy.sdk.support.templates import render
from tinynesy.targets.c.circuit.emitter import emit_tables
from tinynesy.targets.c.circuit.tables import quotients_table
from tinynesy.targets.c.circuit.tapes import tape_layout, vector_words
from tinynesy.targets.c.code import Code

STRUCT_BYTES = 32
"""The most that a `nesy_tape` or a `nesy_chain` takes on a 32-bit processor."""


def emit_filter(
    filter: Filter, numbers: ScaledFormat, circuit: Circuit, soft: bool, name: str
) -> Code:
    chains, state = filter.chains, filter.layout(numbers)
    traced = any(chain.maximises for chain in chains)
    leaves = [indicator for chain in chains for indicator in chain.indicators]
    layout = tape_layout(filter.tapes, numbers, circuit, leaves, plain=True, traced=traced)
    vectors = [
        layout.slots,
        max(len(tape.outputs) for tape in filter.tapes),
        max(chain.width for chain in chains),
        *(max(len(chain.indicators), chain.answers) for chain in chains),
    ]
    outputs, message, *own, marks = itertools.accumulate(vector_words(n, numbers) for n in vectors)
    assignment = marks + traced * -(-layout.slots // 4)
    quotients = quotients_table([(own[chain], *places) for chain, *places in filter.outcomes])
    layout = replace(layout, header="nesy_filter.h", tables=[*layout.tables, quotients])
    macros = {
        "NESY_COMPLETE": 0,
        "NESY_LOG_OFFSET": 0,
        "NESY_SOFT": int(soft),
        "NESY_EVERY_INDICATOR": 0,
        "NESY_TRACED": int(traced),
        "NESY_CHAINS": len(chains),
        "NESY_JUDGES": int(filter.judges),
        "NESY_DOUBT": state.words - 1,
        "NESY_HELD_MOST": f"{filter.lag + 1}u",
        "NESY_RING": state.ring,
        "NESY_ENTRY_WORDS": state.entry,
        "NESY_AT_OUTPUTS": outputs,
        "NESY_AT_MESSAGE": message,
        "NESY_AT_MARKS": marks,
        "NESY_AT_ASSIGNMENT": assignment,
    }
    tables, headers, constants = emit_tables(name, circuit, numbers, layout, macros)
    starts = (
        itertools.accumulate(
            (sum(len(p.tapes) for p in chain.phases) for chain in chains), initial=0
        ),
        itertools.accumulate((len(chain.indicators) for chain in chains), initial=0),
    )
    rows = list(zip(chains, *starts, state.beliefs, state.kept, state.messages, own, strict=False))
    values = {"name": name, "filter": filter, "tables": tables, "chains": rows}
    files = {f"{name}.{end}": render(__package__, f"filter.{end}.j2", **values) for end in "hc"}
    arena_bytes = 4 * assignment + traced * len(circuit.variables)
    return Code(
        files | headers, arena_bytes, constants, STRUCT_BYTES * (len(filter.tapes) + len(chains))
    )
