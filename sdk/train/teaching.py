"""`rules_layer`: teaching a network through the rules."""

from __future__ import annotations

import importlib.util
import json
from pathlib import Path
from typing import Any

import numpy as np

from tinynesy.sdk.support.errors import ToolError
from tinynesy.sdk.train.rules_tape import rules_tape


def rules_layer(model: str | Path, query: str, *, log: bool = False, inputs: bool = False) -> Any:
    """Return a Keras layer from each feed's `[batch, classes]` probabilities to a query's answer.

    A posterior gives `[batch, outcomes]`, in the order of the layer's `labels`, and a likelihood
    `[batch, 1]`. With `log` they are logarithms. With `inputs`, one more tensor follows the feeds:
    the number of each outside input's state, or -1 where it is missing.

    For rules over time each tensor is `[batch, steps, ...]`. A posterior is then about the last
    step, given them all, and a likelihood is that of the whole sequence.
    """
    if importlib.util.find_spec("keras") is None:
        raise ToolError("rules_layer needs Keras", hint="install tinynesy with the extra `train`")
    tape = rules_tape(model, query, inputs)
    from tinynesy.sdk.train.keras_rules import Rules

    return Rules(json.dumps(tape, default=np.ndarray.tolist, separators=(",", ":")), log)
