"""A query as a stage of a stack: exact in float64, or as a device's plan answers it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tinynesy.sdk.circuit.circuit import MISSING, Circuit, Soft, States
from tinynesy.sdk.circuit.formats.plan import Plan
from tinynesy.sdk.circuit.query import NONE, Query, Status
from tinynesy.sdk.stack.stage import Fields, Flow, Placement, Records, Stage, array, copy_fields
from tinynesy.sdk.stack.wiring import Wiring

UNKNOWN = -1
"""The `consistent` flag of a query that could not be answered."""


@dataclass(frozen=True)
class StackQuery:
    name: str
    query: Query
    labels: tuple[str, ...]
    """The names of a posterior's outcomes."""
    threshold: float | None
    format: str | None
    soft_feeds: bool
    """Whether the networks' outputs are soft evidence for it."""
    circuit: Circuit
    """The wiring's, or one with more variables after those, which get no evidence."""

    @property
    def assigned(self) -> tuple[int, ...]:
        """The variables of the answer's `assignment`."""
        return self.query.assigned(self.circuit)

    @property
    def looks_ahead(self) -> bool:
        """Whether later steps bear on its answer, so that a lag holds it back."""
        return bool(self.labels or self.assigned)

    @property
    def is_lone_boolean(self) -> bool:
        """Whether it is the posterior of one outcome, which competes with its own negation."""
        states = [len(self.circuit.variables[v].states) for v, _ in self.query.outcomes]
        return states == [2]

    def evidence(
        self, wiring: Wiring, inputs: Records, outputs: Records
    ) -> tuple[States, Soft | None]:
        return widened(self.circuit, *wiring.evidence(inputs, outputs, self.soft_feeds))

    @property
    def output_fields(self) -> Fields:
        answer = self.query.answer_dtype(self.circuit)
        fields = {name: answer[name] for name in answer.names or ()}
        if self.threshold is not None:
            fields["consistent"] = array(np.int32)
        return {("queries", self.name, name): kind for name, kind in fields.items()}

    def store(self, answers: Records, outputs: Records) -> None:
        stored = outputs["queries"][self.name]
        copy_fields(stored, answers)
        if self.is_lone_boolean:
            unlikely = answers["probabilities"][:, 0] < 0.5
            stored["best"][unlikely & (answers["status"] == Status.OK)] = NONE
        if self.threshold is not None:
            judged = np.isin(answers["status"], (Status.OK, Status.IMPOSSIBLE))
            likely = answers["log_probability"] >= np.float32(self.threshold)
            stored["consistent"] = np.where(judged, likely, UNKNOWN)


@dataclass(frozen=True)
class QueryStage(Stage):
    """Leaves an exact `Answer` in `Flow.passed`, under `("queries", name)`."""

    part = "circuit"

    entry: StackQuery
    wiring: Wiring

    @property
    def input_fields(self) -> Fields:
        return self.wiring.input_fields

    def evaluate(self, flow: Flow) -> None:
        query = self.entry.query
        evidence = self.entry.evidence(self.wiring, flow.inputs, flow.outputs)
        answer = query.exact(self.entry.circuit, *evidence)
        log_p = answer.log_probability + query.log_offset
        flow.passed["queries", self.entry.name] = replace(answer, log_probability=log_p)


@dataclass(frozen=True)
class PlannedQuery(QueryStage):
    plan: Plan
    marginal: Plan | None = None
    """Answers in its place when an input is missing, if `plan` needs them all."""

    @property
    def error_bound(self) -> float:
        return max(plan.error_bound for plan in (self.plan, self.marginal) if plan)

    @property
    def output_fields(self) -> Fields:
        return self.entry.output_fields

    @property
    def placement(self) -> Placement:
        return "fabric" if self.plan.on_fabric else "processor"

    def evaluate(self, flow: Flow) -> None:
        states, soft = self.entry.evidence(self.wiring, flow.inputs, flow.outputs)
        answers = self.plan.evaluate(states, soft)
        if self.marginal and (rows := answers["status"] == Status.MISSING_INPUT).any():
            answers[rows] = self.marginal.evaluate(states[rows])
        self.entry.store(answers, flow.outputs)


def widened(circuit: Circuit, states: States, soft: Soft | None) -> tuple[States, Soft | None]:
    """Return evidence that says nothing of the circuit's last variables."""

    def padded(rows: Any, width: int, value: int) -> Any:
        return np.pad(rows, ((0, 0), (0, width - rows.shape[1])), constant_values=value)

    soft = None if soft is None else padded(soft, circuit.first_indicator[-1], 1)
    return padded(states, len(circuit.variables), MISSING), soft
