"""Finding the variables that a network's output stands for, by their names. Nothing is guessed."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

from tinynesy.sdk.circuit.circuit import BOOLEAN, Variable
from tinynesy.sdk.tables.cells import match_name


def families(variables: Sequence[Variable], size: int) -> dict[str, list[str]]:
    """Group the atoms that differ in their last argument, and keep the groups of this size.

    A variable's states are a group too. Each key is a pattern, and its values are what `*` matches.
    """
    found = defaultdict(list)
    for variable in variables:
        if match := re.fullmatch(r"(.*[(,])([^(),]+)\)", variable.name):
            found[f"{match[1]}*)"].append(match[2])
        if tuple(variable.states) != BOOLEAN:
            found[f"{variable.name}=*"] += variable.states
    return {pattern: names for pattern, names in found.items() if len(names) == size}


def named_after(groups: dict[str, list[str]], names: Sequence[str]) -> list[str]:
    """Return the patterns of the groups that have a member for each name."""
    return [key for key, members in groups.items() if all(match_name(n, members) for n in names)]
