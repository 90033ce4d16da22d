"""Programs from Python. Each function grounds and compiles under the limits of time and memory."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from tinynesy.sdk.circuit.circuit import Circuit
from tinynesy.sdk.logic.circuits import deterministic_circuit, variable_atoms
from tinynesy.sdk.logic.grounder import ground
from tinynesy.sdk.logic.limits import guarded
from tinynesy.sdk.logic.parser import parse, read_source
from tinynesy.sdk.logic.tokens import Source


@dataclass(frozen=True)
class ProgramCircuit:
    circuit: Circuit
    queries: tuple[tuple[int, int], ...]
    """The program's own queries of one literal, as pairs of variable and state."""
    evidence: tuple[tuple[int, int], ...]
    lost_probability: float = 0.0


def program_circuit(path: Path) -> ProgramCircuit:
    """Return the circuit that devices run. The program's evidence is returned, and not applied."""
    return guarded(str(path), compile_source, read_source(path))


def compile_source(source: Source) -> ProgramCircuit:
    syntax = parse([source])
    for annotation in syntax.annotations:
        for probability in annotation.probabilities:
            if probability.learned:
                raise probability.tokens[0].error(
                    "this probability is still to be learned", hint="`sdk fit` fills it in"
                )
            if probability.upper:
                raise probability.tokens[0].error("only `sdk query --credal` takes an interval")
    program = ground(source.name, syntax, everything=True)
    atoms, folded = variable_atoms(program)
    circuit, lost = deterministic_circuit(program, atoms)
    columns = {atom: column for column, atom in enumerate(atoms)}

    def state(literal: int) -> tuple[int, int]:
        atom = abs(literal)
        return columns[folded.get(atom, atom)], int((literal > 0) != (atom in folded))

    single = [a.literals[0] for a in program.asked if len(a.literals) == 1 and not a.given]
    evidence = [observed.literal for observed in program.observed]
    queries, given = (tuple(dict.fromkeys(map(state, each))) for each in (single, evidence))
    return ProgramCircuit(circuit, queries, given, lost)
