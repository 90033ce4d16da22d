"""Complete rows, arranged so that counting many variables in one context is quick."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import xlogy

from tinynesy.sdk.circuit.arrays import Floats, Indices
from tinynesy.sdk.circuit.circuit import States


@dataclass(frozen=True, eq=False)
class Contexts:
    """The joint states of some variables that occur in the rows."""

    variables: tuple[int, ...]
    cells: Indices
    """The place of each context in a flattened table over `variables`."""
    of_row: Indices
    totals: Floats


class Counter:
    """Counts ranks: a variable's states in order of frequency, the commonest being rank 0.

    Only the other ranks are stored, so sparse data costs little. Each is a *choice*: whether a
    row has this rank, given that it has no higher one. A variable of k states has k - 1 choices.
    """

    def __init__(self, states: States, counts: Floats, sizes: Sequence[int]) -> None:
        self.sizes = np.array(sizes, np.intp)
        self.counts = counts
        self.rank_of_state: list[Indices] = []
        self.ranks = np.empty(states.shape[::-1], np.int8)
        self._rarest_first: list[list[Indices]] = []
        """The rows that make each choice of each variable."""
        for variable, column in enumerate(np.ascontiguousarray(states.T)):
            by_frequency = np.argsort(-np.bincount(column, counts, sizes[variable]), kind="stable")
            self.rank_of_state.append(np.argsort(by_frequency))
            self.ranks[variable] = self.rank_of_state[-1][column]
            self._rarest_first.append([np.flatnonzero(column == s) for s in by_frequency[:0:-1]])

    def rarest(self, variable: int) -> float:
        """Return the count of the variable's rarest state."""
        return float(np.bincount(self.ranks[variable], self.counts, self.sizes[variable]).min())

    def contexts(self, variables: Sequence[int]) -> Contexts:
        cell = np.zeros(len(self.counts), np.intp)
        for variable in variables:
            cell *= self.sizes[variable]
            cell += self.ranks[variable]
        totals = np.asarray(np.bincount(cell, self.counts), np.float64)
        seen = totals > 0
        return Contexts(
            tuple(variables), np.flatnonzero(seen), (np.cumsum(seen) - 1)[cell], totals[seen]
        )

    def choices(self, contexts: Contexts, variables: Sequence[int]) -> tuple[Floats, Floats]:
        """Return the successes and trials of each choice of `variables`, `[choice, context]`."""
        successes, trials = [], []
        for variable in variables:
            left = contexts.totals
            for rows in self._rarest_first[variable]:
                found = np.bincount(contexts.of_row[rows], self.counts[rows], len(left))
                successes.append(np.minimum(found, left))  # Fractional counts round.
                trials.append(left)
                left = left - successes[-1]
        return np.array(successes), np.array(trials)

    @cached_property
    def information(self) -> Floats:
        """The mutual information of every pair of variables, in nats."""
        first = np.concatenate([[0], np.cumsum(self.sizes)])
        joint = np.zeros((first[-1], first[-1]))
        step = max(1, (1 << 22) // int(first[-1]))
        for start in range(0, len(self.counts), step):
            ranks = self.ranks[:, start : start + step].T
            on = np.zeros((len(ranks), first[-1]))
            np.put_along_axis(
                on, ranks + first[:-1], np.sqrt(self.counts[start : start + step, None]), 1
            )
            joint += on.T @ on
        joint /= self.counts.sum()
        terms = xlogy(joint, joint, out=joint)
        entropy = -np.add.reduceat(np.add.reduceat(terms, first[:-1], 1), first[:-1], 0)
        information: Floats = entropy.diagonal() + entropy.diagonal()[:, None] - entropy
        np.fill_diagonal(information, 0)
        return information
