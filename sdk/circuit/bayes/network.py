"""The Bayesian network type."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tinynesy.sdk.circuit.circuit import Variable
from tinynesy.sdk.support.errors import Notice

MAX_TABLE_ENTRIES = 1 << 24
"""Of all the tables that a network holds, and of all that compiling it makes."""


@dataclass(frozen=True, eq=False)
class Conditional:
    """The distribution of a variable given its parents."""

    variable: int
    parents: tuple[int, ...]
    table: NDArray[np.float64]
    """`[*parents' states, state]`"""
    line: int | None = None
    """Where a file defines it."""

    @property
    def family(self) -> tuple[int, ...]:
        return (*self.parents, self.variable)


@dataclass(frozen=True, eq=False)
class BayesianNetwork:
    variables: tuple[Variable, ...]
    conditionals: tuple[Conditional, ...]
    """Parents come before their children."""
    notices: tuple[Notice, ...] = ()
