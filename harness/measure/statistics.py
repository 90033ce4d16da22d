"""Proportions and ROC curves, with their uncertainty."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy  # Loads scipy.stats, which takes a second, only when it is used.
from numpy.typing import NDArray

CONFIDENCE = 0.95
MAX_CURVE_POINTS = 200


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: tuple[float, float] | None


def proportion(hits: int, trials: int) -> Estimate:
    """Wilson's interval, which stays honest for few trials and near 0 and 1."""
    low, high = scipy.stats.binomtest(hits, trials).proportion_ci(CONFIDENCE, method="wilson")
    return Estimate(hits / trials, (float(low), float(high)))


def auroc(scores: NDArray[np.float64], positive: NDArray[np.bool_]) -> Estimate:
    """The chance that a positive outscores a negative, a tie counting half.

    The interval is from DeLong's variance, on the logit scale so that it stays within 0 and 1.
    Where that variance is zero or undefined, there is none.
    """
    ranks = scipy.stats.rankdata(scores)
    positives, negatives = int(positive.sum()), int((~positive).sum())
    # For each sample, the share of the other kind that it outscores.
    of_positive = (ranks[positive] - scipy.stats.rankdata(scores[positive])) / negatives
    of_negative = (ranks[~positive] - scipy.stats.rankdata(scores[~positive])) / positives
    area = float(of_positive.mean())
    if min(positives, negatives) < 2:
        return Estimate(area, None)
    variance = of_positive.var(ddof=1) / positives + of_negative.var(ddof=1) / negatives
    if variance == 0:
        return Estimate(area, None)
    spread = np.sqrt(variance) / (area * (1 - area))
    logits = scipy.stats.norm.interval(CONFIDENCE, np.log(area / (1 - area)), spread)
    low, high = scipy.stats.logistic.cdf(logits)
    return Estimate(area, (float(low), float(high)))


def roc_curve(
    scores: NDArray[np.float64], positive: NDArray[np.bool_]
) -> list[tuple[float, float]]:
    """Return false and true positive rates as the threshold falls, thinned for storage."""
    order = np.argsort(-scores, kind="stable")
    ordered = scores[order]
    last_of_tie = np.append(ordered[1:] != ordered[:-1], True)
    true = np.append(0, np.cumsum(positive[order])[last_of_tie] / positive.sum())
    false = np.append(0, np.cumsum(~positive[order])[last_of_tie] / (~positive).sum())
    # Evenly along the curve, so that its steep start keeps its shape.
    kept = np.unique(np.searchsorted(true + false, np.linspace(0, 2, MAX_CURVE_POINTS)))
    return [(round(float(false[i]), 4), round(float(true[i]), 4)) for i in kept]
