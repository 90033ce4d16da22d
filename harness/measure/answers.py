"""How many samples get an answer, and how often the rules flag one or start afresh."""

from __future__ import annotations

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from tinynesy.harness.measure import trust
from tinynesy.harness.measure.decisions import provenance, record_share
from tinynesy.harness.session.trial import Trial
from tinynesy.harness.verdict import FIGURES_OF_ALL
from tinynesy.sdk.circuit.query import Status
from tinynesy.sdk.data.samples import SEEDED_SOURCE
from tinynesy.sdk.support.errors import CheckError


def check(trial: Trial) -> None:
    """Record the figures, and fail if most samples have a fault that no budget allows.

    An answer that the decision's threshold holds back is no fault.
    """
    stack, limits = trial.bench.build.stack, trial.bench.limits
    names = (*FIGURES_OF_ALL, "answered_error")
    if not (stack.queries or stack.decision):
        trial.skip("the model has no circuit, and makes no decision", *names)
    if trial.bench.samples.source == SEEDED_SOURCE:
        reason = "seeded vectors need not obey the rules; give real data with --data"
        trial.skip(reason, *names)
    _count_restarts(trial)
    if stack.decision:
        trust.measure(trial)
    else:
        trial.skipped["answered_error"] = "the build makes no decision"
    if not stack.queries:
        trial.skipped["flagged"] = "the model has no circuit"
        return
    outputs = trial.answers().outputs["queries"]
    refused = {name: outputs[name]["status"] != Status.OK for name in stack.queries}
    flags = {
        name: outputs[name]["consistent"] == 0
        for name, entry in stack.queries.items()
        if entry.threshold is not None
    }
    if not stack.decision:
        deciders = [stack.corrector] if stack.corrector else list(stack.queries)
        unanswered = np.any([refused[name] for name in deciders], axis=0)
        record_share(trial, "answered", ~unanswered, deciders[0], better="higher")
    if flags:
        flagged = np.any([*flags.values()], axis=0)
        record_share(trial, "flagged", flagged, next(iter(flags)), better="lower")
    else:
        trial.skipped["flagged"] = "no query has a threshold"

    faults: dict[str, NDArray[np.bool_]] = {}
    for name, rows in refused.items():
        if rows.any() and "answered" not in limits:
            ((status, _),) = Counter(outputs[name]["status"][rows].tolist()).most_common(1)
            cause = Status(status).explanation
            faults[f"'{name}' has no answer for {rows.sum():,}: {cause}"] = rows
    for name, rows in flags.items():
        if rows.any() and "flagged" not in limits:
            threshold = stack.queries[name].threshold
            faults[f"'{name}' is below its threshold of {threshold:g} on {rows.sum():,}"] = rows
    if 2 * (faulty := int(np.any([*faults.values()], axis=0).sum())) > len(outputs):
        raise CheckError(
            f"{faulty:,} of {len(outputs):,} samples get no answer or are flagged",
            faults,
            hint="`sdk run --explain` says why; if the data is meant to break the rules, "
            "set min_answered and max_flagged in [budgets]",
        )


def _count_restarts(trial: Trial) -> None:
    outputs = trial.answers().outputs
    if "restarted" not in (outputs.dtype.names or ()):
        trial.skipped["restarts"] = "the build has no rules over time that start afresh"
        return
    facts = provenance(trial, next(iter(trial.bench.build.stack.queries)))
    facts.update(count=len(outputs))
    restarts = int(np.count_nonzero(outputs["restarted"]))
    trial.metrics.record("restarts", restarts, "count", better="lower", **facts)
