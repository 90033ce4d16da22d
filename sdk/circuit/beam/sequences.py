"""Running a beam over sequences of steps, on the host. In float32 this models `nesy_beam.h`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinynesy.sdk.circuit.beam.search import Advance, Kept, advance, next_total, smoothed, total_of
from tinynesy.sdk.circuit.beam.tables import Beam
from tinynesy.sdk.circuit.circuit import MISSING, Soft, States
from tinynesy.sdk.circuit.formats import logarithm
from tinynesy.sdk.circuit.query import Status
from tinynesy.sdk.circuit.temporal.filtering import Filtered
from tinynesy.sdk.circuit.temporal.restarts import MOST_DOUBT, doubt_after
from tinynesy.sdk.support.progress import progress


def run_beam(
    beam: Beam, states: States, soft: Soft | None, starts: Sequence[int], exact: bool
) -> tuple[Filtered, NDArray[Any]]:
    """Return the answers, and the share of the probability that each step dropped.

    A step with a state that does not exist counts as one with no evidence. After an impossible
    step, or one that gives up on the rules, the next starts a sequence. `exact` works in float64.
    """
    rows, kind = len(states), np.float64 if exact else np.float32
    number: Any = float if exact else np.float32
    bad = np.asarray(((states < MISSING) | (states > 1)).any(axis=1))
    evidence = (states[:, :, None] != [1, 0]).reshape(rows, 2 * states.shape[1]).astype(kind)
    evidence = np.where(bad[:, None], 1, evidence if soft is None else evidence * soft)
    status = np.where(bad, Status.BAD_STATE, Status.OK).astype(np.int32)
    # For each step and part: the weight before it, after it, and dropped.
    totals = np.ones((3, rows, len(beam.parts)), kind)
    sums = np.zeros((2, rows, len(beam.outcomes)), kind)
    first, held = set(starts), list[list[list[Kept]]]()

    def answer_oldest(row: int) -> None:
        weights = [smoothed(steps, number) for steps in zip(*held, strict=True)]
        wholes = [total_of(own, number) for own in weights]
        for at, (part, shift, mask, value, holds) in enumerate(beam.outcomes):
            pairs = zip(weights[part], held[0][part], strict=True)
            own = [w for w, kept in pairs if (kept.state >> shift & mask == value) == holds]
            sums[:, row, at] = total_of(own, number), wholes[part]
        del held[0]

    gave_up, doubt = np.zeros(rows, bool), 0
    last = start = [[Kept(number(1), 0, {})]] * len(beam.parts)
    with progress("Following the likeliest states", rows) as report:
        for row in range(rows):
            given = evidence[row].tolist() if exact else list(evidence[row])
            pairs = zip(beam.parts, last, strict=True)
            steps = [advance(part, kept, given, beam.keep, number) for part, kept in pairs]
            if possible := all(step.kept and step.total for step in steps):
                totals[0, row] = [total_of([each.weight for each in kept], number) for kept in last]
                totals[1:, row] = [step.total for step in steps], [step.lost for step in steps]
                if beam.restarts and last is not start:
                    doubt = _doubt(beam, doubt, last, steps, given, number)
                    gave_up[row] = doubt > MOST_DOUBT
                held.append(last := [step.kept for step in steps])
            else:
                status[row] = Status.IMPOSSIBLE
            ends = not possible or gave_up[row] or row + 1 in first or row + 1 == rows
            while len(held) > (0 if ends else beam.lag):
                answer_oldest(row + possible - len(held))
            last, doubt = (start, 0) if ends else (last, doubt)
            report(1)

    answered, shares = status == Status.OK, _quotient(sums[0], sums[1])
    for run in (slice(*ends) for ends in beam.exclusive):
        shares[:, run] = _quotient(shares[:, run], shares[:, run].cumsum(axis=1)[:, -1:])
    dropped = np.minimum(_quotient(totals[2], totals[1]).cumsum(axis=1)[:, -1], 1) * answered
    if exact:
        logs = np.log(totals[1] / totals[0]).sum(axis=1)
    else:
        before, after = (logarithm.fixed_log(logarithm.split(each)) for each in totals[:2])
        logs = logarithm.to_float32((after - before).sum(axis=1))
    logs = np.where(answered, logs, -np.inf).astype(kind)
    return Filtered(status, logs, shares * answered[:, None], states[:, :0], gave_up), dropped


def _doubt(
    beam: Beam,
    doubt: int,
    last: Sequence[Sequence[Kept]],
    steps: Sequence[Advance],
    evidence: Sequence[Any],
    number: Any,
) -> int:
    """Weigh a step's evidence against a first step's. Each is taken relative to what a step with
    no evidence would leave, so that what constraints remove does not count against the rules.
    """

    def log(value: float) -> int:
        return int(logarithm.fixed_log(logarithm.split(np.array(value))))

    odds, start, nothing = 0, [Kept(number(1), 0, {})], [number(1)] * len(evidence)
    for part, kept, step in zip(beam.parts, last, steps, strict=True):
        if not (opening := next_total(part, start, evidence, number)):
            return 0
        odds += log(opening) - log(next_total(part, start, nothing, number)) - log(step.total)
        # No step adds weight, so most are settled without a second pass over the kept states.
        before = total_of([each.weight for each in kept], number)
        if len(beam.parts) == 1 and not doubt_after(doubt, odds + log(before)):
            return 0
        odds += log(next_total(part, kept, nothing, number))
    return int(doubt_after(doubt, odds))


def _quotient(part: NDArray[Any], whole: NDArray[Any]) -> NDArray[Any]:
    if part.dtype == np.float32:
        return logarithm.probability(logarithm.split(part), logarithm.split(whole))
    return np.asarray(part / np.where(whole, whole, 1))
