"""Compiling rules over time: a step once, and then what it does from each state that is reached."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tinynesy.sdk.circuit.circuit import Circuit, Variable
from tinynesy.sdk.circuit.temporal.chains import (
    MAX_STATES,
    MAX_TRANSITIONS,
    Chain,
    TooManyStatesError,
    any_step,
    reachable,
)
from tinynesy.sdk.logic.compile.circuits import kept_circuit, variable_atoms
from tinynesy.sdk.logic.parse.tokens import Source
from tinynesy.sdk.logic.query.tasks import device_questions, device_syntax, settled_variables
from tinynesy.sdk.logic.results import ProgramCircuit
from tinynesy.sdk.logic.temporal.grounding import Part, ground_step, parts
from tinynesy.sdk.logic.temporal.restricting import restricted
from tinynesy.sdk.logic.temporal.step import StepGraph
from tinynesy.sdk.support.errors import InputError


def temporal_program(source: Source, draft: bool = False) -> ProgramCircuit:
    """The circuit is of a step from any state. Remembered atoms that are not shown are hidden."""
    step, memory = ground_step(source.name, device_syntax(source, draft))
    shown, folded = variable_atoms(step)
    atoms = [*dict.fromkeys([*shown, *memory])]
    variables = [Variable(step.names[a], hidden=at >= len(shown)) for at, a in enumerate(atoms)]
    columns = {atom: column for column, atom in enumerate(atoms)}
    chains = tuple(explore(part, variables, columns) for part in parts(step, memory, shown))
    circuit = replace(any_step(variables, chains), notices=tuple(step.syntax.notices))
    questions = device_questions(step, shown, folded)
    settled = settled_variables(step, shown, folded, memory)
    return ProgramCircuit(circuit, *questions, chains, settled)


def explore(part: Part, variables: Sequence[Variable], columns: Mapping[int, int]) -> Chain:
    memory = tuple(columns[atom] for atom in part.memory)
    graph = StepGraph(part, columns)

    def step_from(state: int) -> Circuit | None:
        coded = sum(
            graph.codes[column].value for at, column in enumerate(memory) if state >> at & 1
        )
        diagram = restricted(graph, coded)
        return kept_circuit(diagram, variables) if diagram else None

    try:
        chain = reachable(sorted(columns[atom] for atom in part.atoms), memory, step_from)
    except TooManyStatesError:
        raise _too_many(part) from None
    if chain.steps[0] is None:
        raise InputError(
            f"{part.ground.name} has no stable model at the first step, where no prev atom holds",
            part.ground.blame(part.atoms),
            hint="let the constraints allow a start",
        )
    return chain


def _too_many(part: Part) -> InputError:
    names = [part.ground.names[atom] for atom in part.memory]
    listed = ", ".join(names[:6]) + (", ..." if len(names) > 6 else "")
    readers = [rule.head[0] for rule in reversed(part.ground.rules) if rule.head]
    return InputError(
        f"{part.ground.name}: too many states: the {len(names)} atoms that prev reads together "
        f"({listed}) pass the limit of {MAX_STATES:,} states or {MAX_TRANSITIONS:,} transitions",
        part.ground.blame([*part.memory, *readers]),
        hint="make alternatives exclusive, remember fewer atoms, or drop the rules that tie "
        "them together: independent parts are counted apart",
    )
