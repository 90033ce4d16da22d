"""Choosing a threshold of confidence that bounds the share of wrong answers among those given.

This is Learn then Test (Angelopoulos and others, 2021): each threshold is a hypothesis, "too many
of its answers are wrong", and the tests together may be mistaken once in twenty times.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

DOUBT = 0.05
"""The chance that a bound does not hold."""
_CANDIDATES = 200
_STAKES = np.array([1, 0.7, 0.4, 0.2, 0.1, 0.04])
_PURSES = np.array([16, 8, 4, 2, 1, 1]) / 32
"""The share of the bettor's money that is played at each stake. Small data needs high stakes."""


@dataclass(frozen=True)
class Judged:
    """A row to each decision that has a label."""

    confidence: NDArray[np.float32]
    """0 where there is no answer at any threshold."""
    wrong: NDArray[np.bool_]
    units: NDArray[np.intp]
    """The number of each row's sample or sequence. Only these are taken to be independent."""

    @cached_property
    def longest(self) -> int:
        return int(np.bincount(self.units).max(initial=1))

    def p_value(self, threshold: float, risk: float) -> float:
        """Bound the chance of so few mistakes, if more than `risk` of the answers were wrong."""
        from scipy.special import bdtr, logsumexp

        given = self.confidence >= threshold
        if self.longest == 1:
            return float(bdtr(self.wrong[given].sum(), given.sum(), risk))
        # A bettor wins `risk` on each answer, loses 1 on each mistake, and settles once a sequence.
        # By Markov's inequality a fair game seldom makes anyone rich, however mistakes cluster.
        gains = np.bincount(self.units[given], risk - self.wrong[given])
        returns = np.outer(_STAKES, gains / (self.longest * (1 - risk)))
        with np.errstate(divide="ignore"):
            wealth = logsumexp(np.log1p(np.maximum(returns, -1)).sum(axis=1) + np.log(_PURSES))
        return math.exp(-max(wealth, 0))


def bounding_threshold(judged: Judged, risk: float) -> np.float32 | None:
    """Return the lowest confidence from which on the bound is shown to hold, if there is one.

    Thresholds are tested from the strictest down. One that passes hands its share of the doubt to
    the next (Wiens's fallback procedure). A fresh share comes each time that the answers double,
    so that one confident mistake does not end the search.
    """
    ordered = np.sort(judged.confidence[judged.confidence > 0])[::-1]
    spare = len(ordered) / (fewest_units(risk, judged.longest > 1) * judged.longest)
    if spare < 1:
        return None
    shares = 1 + int(math.log2(spare))
    first = fewest_units(risk, judged.longest > 1, DOUBT / shares) * judged.longest
    fresh = ordered[np.minimum(first << np.arange(shares), len(ordered)) - 1]
    counts = np.linspace(min(first, len(ordered)), len(ordered), _CANDIDATES).astype(int)
    found, level = None, 0.0
    for threshold in np.union1d(fresh, ordered[counts - 1])[::-1]:
        level += DOUBT / shares * np.count_nonzero(fresh == threshold)
        if level and judged.p_value(threshold, risk) <= level:
            found = threshold
        else:
            level = 0.0
    return found


def fewest_units(risk: float, has_steps: bool = False, doubt: float = DOUBT) -> int:
    """Return how many samples or sequences show the bound if all are answered, and none wrongly."""
    from scipy.optimize import brentq
    from scipy.special import logsumexp

    if not has_steps:
        return math.ceil(math.log(doubt) / math.log1p(-risk))
    growth = np.log1p(_STAKES * risk / (1 - risk))

    def excess(count: float) -> float:
        return float(logsumexp(count * growth, b=_PURSES)) + math.log(doubt)

    return math.ceil(float(brentq(excess, 0, -math.log(doubt) / growth[-1])))


def growth_needed(judged: Judged, risk: float) -> float | None:
    """Estimate how many times as much data of the same kind would show the bound.

    Return None if no threshold has few enough mistakes, so that more data is unlikely to help.
    """
    ordered = np.sort(judged.confidence[judged.confidence > 0])[::-1]
    if not ordered.size:
        return None
    factors = []
    # A handful of the surest answers say little about a rate, so a tenth of them is the least.
    for threshold in np.unique(np.quantile(ordered, np.linspace(0, 0.9, 19), method="lower")):
        given = judged.confidence >= threshold
        if (error := judged.wrong[given].mean()) < risk:
            # Chernoff's exponent: the evidence that one answer gives, in nats.
            nats = (1 - error) * math.log((1 - error) / (1 - risk))
            nats += error * math.log(error / risk) if error else 0
            factors.append(1 / (nats * given.sum() / judged.longest))
    if not factors:
        return None
    return float(min(factors) * fewest_units(risk, judged.longest > 1) * -math.log1p(-risk))
