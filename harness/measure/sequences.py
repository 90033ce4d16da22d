"""Figures of decisions over time: whole sequences, false changes, delays, and the timeline."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinynesy.harness.measure.changes import Classes, count_changes, run_starts
from tinynesy.harness.measure.decisions import Decisions, provenance, record_share
from tinynesy.harness.results import Timeline, Track
from tinynesy.harness.session.trial import Trial
from tinynesy.sdk.stack.stage import sequences

FIGURES = ("sequence_accuracy", "false_changes", "missed_changes", "delay_ms", "delay_steps")
TIMELINE_STEPS = 1000
TIMELINE_CHANGES = 96
"""More would be too narrow to see."""
TIMELINE_LEAD = 16


def measure(trial: Trial, labels: Classes, decided: Decisions) -> None:
    stack, starts = trial.bench.build.stack, trial.bench.samples.starts
    facts = provenance(trial, decided.owner)

    def record(name: str, value: float, unit: str, remark: str) -> None:
        told: dict[str, Any] = {"remark": "; ".join(filter(None, (remark, facts["remark"])))}
        trial.metrics.record(decided.prefix + name, value, unit, better="lower", **facts | told)

    wrong = (decided.classes != labels) & (labels >= 0)
    labelled = [rows for rows in sequences(starts, len(labels)) if (labels[rows] >= 0).any()]
    if len(labelled) > 1:
        whole = np.array([not wrong[rows].any() for rows in labelled])
        record_share(trial, decided.prefix + "sequence_accuracy", whole, decided.owner)
    else:
        trial.skipped[decided.prefix + "sequence_accuracy"] = "the data is one sequence"

    lag = stack.delays.get(("queries", decided.owner), 0) if decided.by_rules else 0
    changes = count_changes(labels, decided.classes, starts, lag)
    record("false_changes", changes.false, "count", f"of {changes.reported:,} reported")
    record("missed_changes", changes.missed, "count", f"of {changes.true:,} in the labels")
    unit, scale = ("ms", 1e3 * stack.period) if stack.period else ("steps", 1)
    if changes.delays:
        remark = f"the mean; at worst {max(changes.delays) * scale:,.6g} {unit}"
        record(f"delay_{unit}", statistics.fmean(changes.delays) * scale, unit, remark)
    else:
        trial.skipped[f"{decided.prefix}delay_{unit}"] = "no change of the label was followed"
    if not stack.period:
        trial.skipped[f"{decided.prefix}delay_ms"] = "the model gives no time between its steps"


def timeline(trial: Trial, decisions: Sequence[Decisions]) -> Timeline:
    """Keep as many steps as can be drawn, as runs of one class, with the first mistake in view."""
    stack, samples = trial.bench.build.stack, trial.bench.samples
    first, steps = 0, min(len(samples.records), TIMELINE_STEPS)
    columns = {
        "With the rules" if decided.by_rules else "Network alone": decided.classes
        for decided in sorted(decisions, key=lambda decided: decided.by_rules)
    }
    if (labels := samples.labels) is not None:
        wrong = np.flatnonzero((labels >= 0) & (np.array([*columns.values()]) != labels).any(0))
        if wrong.size and wrong[0] >= _drawable(labels):
            first = max(int(wrong[0]) - TIMELINE_LEAD, 0)
        columns, steps = {"Label": labels} | columns, _drawable(labels[first:])
    shown = {name: column[first : first + steps] for name, column in columns.items()}
    return Timeline(
        classes=list(stack.classes),
        first=first,
        steps=steps,
        period=stack.period,
        starts=[start - first for start in samples.starts if first <= start < first + steps],
        labelled=labels is not None,
        tracks=[
            Track(name=name, runs=[(row, column[row]) for row in run_starts(column)])
            for name, column in shown.items()
        ],
    )


def _drawable(labels: Classes) -> int:
    most = labels[:TIMELINE_STEPS]
    return int(min([len(most), *run_starts(most)[TIMELINE_CHANGES:]]))
