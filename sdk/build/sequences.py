"""Running sequences on a device, whose answers may come some steps late."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tinynesy.sdk.build.device import Batch, Cost, Device
from tinynesy.sdk.circuit.circuit import MISSING
from tinynesy.sdk.circuit.query import Status
from tinynesy.sdk.stack.stage import Records, at, copy_fields, sequences
from tinynesy.sdk.support.progress import progress

if TYPE_CHECKING:
    from tinynesy.sdk.stack.stack import Stack

BAR_SECONDS = 0.2


def replay(device: Device, stack: Stack, inputs: Records, starts: Sequence[int] = (0,)) -> Batch:
    """Return one output for each input, with a late answer moved to the row that it is about.

    `starts` are the rows at which a sequence begins. A cost is that of the row's own step.
    """
    outputs: list[bytes] = []
    costs: list[Cost] = []
    size = 1
    with progress("Running", len(inputs)) as advance:
        for rows in sequences(starts if stack.has_state else (), len(inputs)):
            device.start_sequence()
            batches = []
            while len(costs) < rows.stop:
                started = time.monotonic()
                batches.append(device.run(inputs[len(costs) : rows.stop][:size]))
                costs += batches[-1].costs
                advance(len(batches[-1].costs))
                # Batches grow until the bar moves only a few times a second.
                size = min(
                    size * (2 if time.monotonic() - started < BAR_SECONDS else 1), len(inputs)
                )
            length = rows.stop - rows.start
            batches += [device.flush() for _ in range(min(length, stack.lag))]
            outputs.append(_aligned(stack, batches, length).tobytes())
    dtype = batches[0].outputs.dtype if outputs else device.run(inputs).outputs.dtype
    return Batch(np.frombuffer(bytearray().join(outputs), dtype), tuple(costs))


def _aligned(stack: Stack, batches: Sequence[Batch], length: int) -> Records:
    """The batches are the steps of one sequence, and then its flushes."""
    joined = bytearray().join(batch.outputs.tobytes() for batch in batches)
    outputs = np.frombuffer(joined, batches[0].outputs.dtype)
    for path in stack.delays:
        copy_fields(at(outputs, path)[:length], at(outputs, path)[-length:].copy())
    return outputs[:length]


def delayed(stack: Stack, outputs: Records) -> Records:
    """Move the answers of one sequence, in place, to the steps at which a device gives them."""
    for path, steps in stack.delays.items():
        answers = at(outputs, path)
        copy_fields(answers[steps:], answers[:-steps].copy())
        pending = {"status": Status.PENDING, "log_probability": -np.inf}
        pending |= {"consistent": MISSING, "assignment": MISSING}
        for name in answers.dtype.names or ():
            answers[name][:steps] = pending.get(name, 0)
    return outputs
