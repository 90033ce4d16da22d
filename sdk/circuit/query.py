"""A question to put to a circuit on a device, and the statuses of its answer."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, TypeAlias

QueryKind: TypeAlias = Literal["likelihood", "marginal", "posterior", "mpe", "map"]
NONE = -1
"""The `best` of a lone Boolean that is more likely false: `NESY_NONE` in C."""


@dataclass(frozen=True)
class Query:
    """Every answer has a `status` and a `log_probability`. The kind decides the rest.

    likelihood  log P(evidence). Complete evidence is expected, so it may be rooted.
    marginal    log P(evidence), where any input may be missing.
    posterior   log P(evidence), the `probabilities` of the outcomes, and the `best` of them.
    mpe         The most probable `assignment` of all variables, and its joint probability.
    map         The same for `variables` alone, with the other unobserved ones summed out.
    """

    kind: QueryKind = "likelihood"
    outcomes: tuple[tuple[int, int], ...] = ()
    """For a posterior, pairs of variable and state."""
    exclusive: bool = False
    """Scale a posterior to sum to 1 over its outcomes, which are alternatives."""
    variables: tuple[int, ...] = ()
    unobserved: frozenset[int] = frozenset()
    """Variables that nothing feeds, besides the hidden ones. They are always MISSING."""
    soft: bool = False
    """Whether soft evidence is given too."""
    log_offset: float = 0.0
    """Added to the log probability, to make it conditional on evidence that has a known prior."""


class Status(IntEnum):
    """The values of `NESY_OK` and its kin in generated C."""

    OK = 0
    MISSING_INPUT = 1
    IMPOSSIBLE = 2
    BAD_STATE = 3
    PENDING = 5

    @property
    def explanation(self) -> str:
        return {
            Status.OK: "answered",
            Status.MISSING_INPUT: (
                "an input is missing, and this number format needs complete evidence"
            ),
            Status.IMPOSSIBLE: "the evidence has probability zero",
            Status.BAD_STATE: "an input is not one of its states, or a number is out of range",
            Status.PENDING: "the lag holds the answer back",
        }[self]
