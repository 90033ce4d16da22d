"""When to give up on the rules. This is the model of `nesy_restart.h`.

The *doubt* adds up how much likelier each step's evidence would have been at a first step than it
was after the steps before, and never falls below 0 (Page's CUSUM). While the rules are right, it
passes a limit of L nats less than once in e^L steps.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinynesy.sdk.circuit.formats.logarithm import FRACTION_BITS

DOUBT_BITS = 16
MOST_DOUBT = 14 << DOUBT_BITS
GAVE_UP, RULED_OUT = 1, 2
"""The bits of `restarted`: the doubt passed its limit; the evidence was impossible."""


def doubt_after(doubt: Any, fixed_log_odds: Any) -> NDArray[np.int64]:
    return np.asarray(np.maximum(0, doubt + (fixed_log_odds >> (FRACTION_BITS - DOUBT_BITS))))
