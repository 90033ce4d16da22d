"""One step as a graph between the last state and the next, for rules with too many to list."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

END = -1


class Arc(NamedTuple):
    """Sets of variables, and of a state's bits, are masks."""

    weight: float
    child: int
    true: int = 0
    """The variables that are decided to be true here. A path decides each just once."""
    false: int = 0
    tested: int = 0
    """The arc is open only if these bits of the last state equal those of `wanted`."""
    wanted: int = 0


class Code(NamedTuple):
    """A variable is true in a state whose bits under `mask` equal `value`."""

    mask: int
    value: int


@dataclass(frozen=True)
class Relation:
    """An independent part of the rules. A step weighs the sum, over the open paths from the root,
    of the product of their arcs. A sequence starts in state 0.
    """

    nodes: tuple[tuple[Arc, ...], ...]
    """Children come before their parents, and the root is last."""
    codes: Mapping[int, Code]
    """For each variable. Those that are remembered have the low bits."""
    memory_bits: int
