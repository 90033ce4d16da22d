"""Choosing each variable's parents, within a treewidth."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from tinynesy.sdk.circuit.arrays import Floats
from tinynesy.sdk.circuit.learning.counting import Counter
from tinynesy.sdk.circuit.learning.regression import merit

Structure: TypeAlias = dict[int, tuple[int, ...]]
"""The parents of each variable, which come before it."""

_CANDIDATES = 32
"""How many waiting variables are scored against each new clique."""
_SURELY_NEEDED = 5.0
"""Nats. A parent that is worth more to the regression is kept without a trial."""


def chow_liu_tree(information: Floats, variables: Sequence[int]) -> Structure:
    """Return the spanning tree of the most mutual information, by Prim's algorithm."""
    root = variables[0]
    tree: Structure = {root: ()}
    waiting = np.isin(np.arange(len(information)), variables[1:])
    nearest, strength = np.full(len(information), root), information[root].copy()
    while waiting.any():
        variable = int(np.where(waiting, strength, -np.inf).argmax())
        tree[variable], waiting[variable] = (int(nearest[variable]),), False
        closer = information[variable] > strength
        nearest[closer], strength[closer] = variable, information[variable, closer]
    return tree


def strongest_arcs(tree: Structure, information: Floats, count: int) -> Structure:
    children = sorted((v for v in tree if tree[v]), key=lambda v: -information[v, tree[v][0]])
    kept = set(children[:count])
    return {variable: parents if variable in kept else () for variable, parents in tree.items()}


def grow_network(
    counter: Counter, variables: Sequence[int], treewidth: int, max_cells: int
) -> Structure:
    """Add one variable at a time: the one that gains most from parents in an existing clique.

    The variable and those parents, `treewidth` at most, are a new clique. Beyond one parent, a
    clique has at most `max_cells` joint states.
    """
    information, sizes = counter.information, counter.sizes
    structure: Structure = {variable: () for variable in variables if sizes[variable] == 1}
    offers: Structure = {variable: () for variable in variables if sizes[variable] > 1}
    if not offers:
        return structure
    waiting = np.array(list(offers))
    alone, gain = np.zeros(len(sizes)), np.full(len(sizes), -np.inf)
    alone[waiting] = merit(counter, counter.contexts(()), list(offers)).evidence
    gain[waiting[information[np.ix_(waiting, waiting)].sum(axis=1).argmax()]] = 0
    while True:
        variable = int(waiting[gain[waiting].argmax()])
        waiting = waiting[waiting != variable]
        structure[variable] = _needed_parents(counter, variable, offers[variable])
        if not len(waiting):
            return structure
        clique = (*offers[variable], variable)
        # Those that share most with the clique, and have least on offer, are likeliest to move.
        hope = information[variable, waiting] + information[np.ix_(clique, waiting)].mean(axis=0)
        hope /= np.sqrt(np.maximum(gain[waiting], 1))
        candidates = waiting[np.argsort(-hope, kind="stable")[:_CANDIDATES]].tolist()
        scored = merit(counter, counter.contexts(clique), candidates)
        for other, evidence, worth in zip(candidates, scored.evidence, scored.worth, strict=True):
            best_first = np.argsort(-worth, kind="stable")
            parents = np.array(clique)[best_first]
            room = np.count_nonzero(np.cumprod(sizes[parents]) * sizes[other] <= max_cells)
            count = max(1, min(treewidth, int(room)))
            lost = worth[best_first[count:]].sum() + np.minimum(0, worth[best_first[:count]]).sum()
            if (total := evidence - lost - alone[other]) > gain[other]:
                gain[other], offers[other] = total, tuple(parents[:count].tolist())


def _needed_parents(counter: Counter, variable: int, parents: tuple[int, ...]) -> tuple[int, ...]:
    """Drop the parents that the evidence does not support. The weakest is last, and goes first."""
    scored = merit(counter, counter.contexts(parents), [variable])
    evidence = scored.evidence[0]
    for parent, worth in zip(parents[::-1], scored.worth[0, ::-1], strict=True):
        if worth < _SURELY_NEEDED:
            fewer = tuple(other for other in parents if other != parent)
            if (
                without := merit(counter, counter.contexts(fewer), [variable]).evidence[0]
            ) >= evidence:
                parents, evidence = fewer, without
    return parents
