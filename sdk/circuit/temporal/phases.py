"""What follows from a chain's transitions alone: which states can hold together, and for how long
a rounding error lasts.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Phases:
    """Groups of states that follow each other in a fixed order, as the places of a code do.

    A step then works on one group alone. The first holds the first state.
    """

    states: list[list[int]]
    loop: int
    """The phase that follows the last."""

    def following(self, phase: int) -> int:
        return phase + 1 if phase + 1 < len(self.states) else self.loop


def find_phases(targets: Sequence[Collection[int]], start: int = 0) -> Phases:
    """`targets` are the states that can follow each. A state that can be reached after m steps and
    after n joins those two phases, and so the pairs that follow them.
    """
    levels, order = {start: 0}, [start]
    loop, period = len(targets), 0
    for state in order:
        for target in targets[state]:
            if target not in levels:
                order.append(target)
            if gap := levels[state] + 1 - levels.setdefault(target, levels[state] + 1):
                loop, period = min(loop, levels[target]), math.gcd(period, gap)
    states: list[list[int]] = [
        [] for _ in range(loop + period if period else levels[order[-1]] + 1)
    ]
    for state, level in sorted(levels.items()):
        states[level if level < loop else loop + (level - loop) % period].append(state)
    return Phases(states, loop if period else 0)


def forgets(targets: Sequence[Collection[int]], phases: Phases) -> bool:
    """Say whether any two states that can last may lead to each other's futures.

    If not, as with a latch, the odds between them keep every rounding error of the past.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    arcs = [(state, target) for state, own in enumerate(targets) for target in own]
    matrix = csr_array((np.ones(len(arcs)), np.reshape(arcs, (-1, 2)).T), (len(targets),) * 2)
    part = connected_components(matrix, connection="strong")[1].tolist()
    lasting = {part[state]: state for state, target in arcs if part[state] == part[target]}
    if len(lasting) != 1:
        return not lasting
    inside = [[target for target in own if part[target] in lasting] for own in targets]
    own = find_phases(inside, *lasting.values())
    return len(own.states) - own.loop == len(phases.states) - phases.loop


def lasting_steps(matrix: Sequence[Mapping[int, float]], states: int, maximises: bool) -> float:
    """Bound how many steps' errors add up, in a chain that keeps coming back to this matrix.

    Its rows weigh the states. If none weighs any by 0, a step shrinks the error of the odds between
    states by tanh(Δ/4), whatever the evidence, where Δ is the rows' widest difference in log odds
    (Birkhoff, 1957). A single state has no odds to keep.
    """
    if states == 1:
        return 1
    if maximises or not matrix or any(len(row) < states for row in matrix):
        return math.inf
    widest = 2 * max(math.log(max(row.values()) / min(row.values())) for row in matrix)
    return (math.exp(min(widest / 2, 100)) + 1) / 2
