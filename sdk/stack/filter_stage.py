"""Rules over time as a stage: one filter answers all the queries that can share a belief."""

from __future__ import annotations

import itertools
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tinynesy.sdk.circuit.formats.scaled import ScaledFormat
from tinynesy.sdk.circuit.query import Answer, Suspects
from tinynesy.sdk.circuit.temporal.accuracy import choose_format, filter_bound
from tinynesy.sdk.circuit.temporal.chains import Chain
from tinynesy.sdk.circuit.temporal.filter import Filter, read_filters
from tinynesy.sdk.circuit.temporal.filtering import Filtered, run_filter
from tinynesy.sdk.circuit.temporal.lowering import lower_filter
from tinynesy.sdk.stack.project import Project
from tinynesy.sdk.stack.query_stage import StackQuery
from tinynesy.sdk.stack.stage import FieldPath, Fields, Flow, Stage, array
from tinynesy.sdk.stack.wiring import Wiring


@dataclass(frozen=True)
class SequenceStage(Stage):
    """Answers some queries from a belief that it carries from step to step."""

    part = "circuit"

    name: str
    entries: tuple[StackQuery, ...]
    wiring: Wiring

    @property
    @abstractmethod
    def lag(self) -> int: ...

    @property
    def input_fields(self) -> Fields:
        return self.wiring.input_fields

    @property
    def delays(self) -> Mapping[FieldPath, int]:
        late = (entry for entry in self.entries if entry.looks_ahead and self.lag)
        return {("queries", entry.name): self.lag for entry in late}

    @property
    def outcomes(self) -> list[tuple[StackQuery, slice]]:
        """Each query, with its share of the filter's outcomes."""
        ends = itertools.accumulate((len(entry.labels) for entry in self.entries), initial=0)
        shares = itertools.starmap(slice, itertools.pairwise(ends))
        return list(zip(self.entries, shares, strict=True))

    def _answers(self, filtered: Filtered) -> Iterator[tuple[StackQuery, Answer]]:
        for entry, share in self.outcomes:
            probabilities = filtered.probabilities[:, share] if entry.labels else None
            assignment = filtered.assignment[:, entry.assigned] if entry.assigned else None
            yield entry, Answer(filtered.log_probability, probabilities, assignment)

    def _store(self, filtered: Filtered, flow: Flow) -> None:
        for entry, answer in self._answers(filtered):
            answers = np.zeros(len(flow.inputs), entry.query.answer_dtype(entry.circuit))
            answers["status"], answers["log_probability"] = filtered.status, answer.log_probability
            if answer.probabilities is not None:
                answers["probabilities"] = answer.probabilities
                answers["best"] = answer.probabilities.argmax(axis=1)
            if answer.assignment is not None:
                answers["assignment"] = answer.assignment
            entry.store(answers, flow.outputs)


@dataclass(frozen=True)
class FilterStage(SequenceStage):
    """Leaves an exact `Answer` for each query in `Flow.passed`, as `QueryStage` does."""

    filter: Filter
    chains: Sequence[Chain]
    """What it was made of. A build keeps none."""

    @property
    def lag(self) -> int:
        return self.filter.lag

    @property
    def numbers(self) -> ScaledFormat:
        return choose_format(self.filter, "auto", None)

    @property
    def state_fields(self) -> Fields:
        return {("rules", self.name): array(np.uint32, self.filter.layout(self.numbers).words)}

    def evaluate(self, flow: Flow) -> None:
        for entry, answer in self._answers(self._run(flow, None)):
            flow.passed["queries", entry.name] = answer

    def _run(self, flow: Flow, device: ScaledFormat | None) -> Filtered:
        entry = self.entries[0]
        evidence = entry.evidence(self.wiring, flow.inputs, flow.outputs)
        return run_filter(self.filter, entry.circuit, *evidence, flow.starts, device)


@dataclass(frozen=True)
class DeployedFilter(FilterStage):
    format: ScaledFormat

    @property
    def numbers(self) -> ScaledFormat:
        return self.format

    @property
    def error_bound(self) -> float | None:
        return filter_bound(self.filter, self.format)

    @property
    def output_fields(self) -> Fields:
        return {path: kind for entry in self.entries for path, kind in entry.output_fields.items()}

    def evaluate(self, flow: Flow) -> None:
        self._store(self._run(flow, self.format), flow)


def filter_stages(
    project: Project, entries: Sequence[StackQuery], wiring: Wiring, chains: Sequence[Chain]
) -> Iterator[FilterStage]:
    """The queries see the same evidence. A best path, or suspects, need a belief of their own.

    A build's own project has no chains, but the filters that were made of them.
    """
    assert project.stream
    lag, file = project.stream.lag, project.stream.filters
    stored = read_filters(project.file(file)) if entries and file and not chains else {}
    groups: dict[str, list[StackQuery]] = {}
    for index, entry in enumerate(entries):
        alone = entry.assigned or isinstance(entry.query, Suspects)
        name = ("soft" if entry.soft_feeds else "hard") + (str(index) if alone else "")
        groups.setdefault(name, []).append(entry)
    for name, own in groups.items():
        queries = [entry.query for entry in own]
        made = stored.get(name) or lower_filter(chains, own[0].circuit, queries, lag)
        yield FilterStage(name, tuple(own), wiring, made, chains)
