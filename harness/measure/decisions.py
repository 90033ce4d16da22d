"""The class that a device decided on for each sample, with and without the rules."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinynesy.harness.report.figures import count
from tinynesy.harness.results import Better, SampleResults
from tinynesy.harness.session.trial import Trial
from tinynesy.harness.statistics import clustered_proportion, proportion
from tinynesy.sdk.circuit.query import Status

NO_ANSWER = -1


@dataclass(frozen=True)
class Decisions:
    prefix: str
    """What the names of its metrics begin with. The stack's own prediction has none."""
    owner: str
    by_rules: bool
    classes: NDArray[np.int64]


def decisions(trial: Trial) -> list[Decisions]:
    """Return the stack's prediction, and then the rules' correction or the network's own class."""
    stack, outputs = trial.bench.build.stack, trial.answers().outputs
    by_network = stack.predictor in stack.networks
    alike = [name for name, network in stack.networks.items() if network.classes == stack.classes]
    found = []
    if network := stack.predictor if by_network else alike[0] if len(alike) == 1 else None:
        classes = outputs["networks"][network]["prediction"].astype(np.int64)
        found.append(Decisions("" if by_network else "network_", network, False, classes))
    if query := stack.corrector:
        answers = outputs["queries"][query]
        classes = np.where(answers["status"] == Status.OK, answers["best"], NO_ANSWER)
        found.append(Decisions("corrected_" if by_network else "", query, True, classes))
    return sorted(found, key=lambda decided: bool(decided.prefix))


def record_share(
    trial: Trial,
    name: str,
    hits: NDArray[np.bool_],
    owner: str,
    better: Better = "higher",
    sequences: NDArray[np.intp] | None = None,
) -> None:
    """Record the share of `hits` that hold, in the answers of the network or query `owner`.

    Hits with the same number in `sequences` are not taken to be independent.
    """
    share = proportion(int(hits.sum()), len(hits))
    facts = provenance(trial, owner)
    if sequences is not None and (groups := len(np.unique(sequences))) < len(hits):
        share = clustered_proportion(hits, sequences)
        facts["remark"] = "; ".join(
            filter(None, (f"in {count(groups, 'sequence')}", facts["remark"]))
        )
    facts.update(count=len(hits), interval=share.interval)
    trial.metrics.record(name, share.value, "fraction", better=better, **facts)


def provenance(trial: Trial, owner: str) -> dict[str, Any]:
    """Return the arguments of `Metrics.record` for a figure of the samples that `owner` gave."""
    stack, data = trial.bench.build.stack, trial.bench.data_facts
    by_rules = owner in stack.queries
    return {
        "data": data.id,
        "count": data.labels,
        "inputs_from_labels": by_rules and data.inputs_from_labels,
        **trial.answers().made_by(*(stack.networks if by_rules else ()), owner),
    }


def keep_samples(
    trial: Trial,
    known: NDArray[np.bool_],
    right: dict[str, NDArray[np.bool_]],
    scores: dict[str, NDArray[np.float64]],
) -> None:
    """Store how each labelled sample fared, for a comparison with a run on other samples."""

    def words(numbers: NDArray[Any]) -> str:
        return " ".join(map(str, numbers.astype(int).tolist()))

    if (digests := trial.bench.digests) is not None:
        trial.details["samples"] = SampleResults(
            digests=" ".join(f"{digest:016x}" for digest in digests[known].tolist()),
            right={name: words(hits) for name, hits in right.items()},
            ranks={n: words(np.unique(s, return_inverse=True)[1]) for n, s in scores.items()},
        )
