"""Estimating how common each class was in a network's training data, which its outputs hold."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

LEAST_SHARE = 1e-4
SIGNIFICANCE = 0.001
_FLOOR = 1 / 512


def training_prior(
    probabilities: NDArray[Any], labels: NDArray[Any], exclusive: bool = True
) -> tuple[float, ...] | None:
    """Return the shares that best explain the labels, or None if equal shares do about as well.

    `probabilities` is `[sample, class]`, and `labels` holds indices. A single column speaks for the
    second of two classes. The mean output would not do: it follows the shares of these samples.
    """
    from scipy.stats import chi2

    values = np.asarray(probabilities, np.float64).reshape(len(labels), -1)
    if (lone := values.shape[1] == 1) or not exclusive:
        held = labels[:, None] == np.arange(values.shape[1]) + lone
        pairs = (np.column_stack([1 - column, column]) for column in values.T)
        fits = [_fit(pair, own.astype(np.intp)) for pair, own in zip(pairs, held.T, strict=True)]
        shares, gain = np.array([each[1] for each, _ in fits]), sum(each for _, each in fits)
    else:
        shares, gain = _fit(values, labels)
    return rounded(shares) if chi2.sf(2 * gain, len(shares)) < SIGNIFICANCE else None


def rounded(shares: NDArray[np.float64]) -> tuple[float, ...]:
    return tuple(np.clip(shares, LEAST_SHARE, 1 - LEAST_SHARE).round(4).tolist())


def _fit(values: NDArray[np.float64], labels: NDArray[Any]) -> tuple[NDArray[np.float64], float]:
    """Return the prior that, exchanged for the labels' own shares, best predicts the labels, and
    the nats that it gains. A temperature is fitted too, so that being too sure is no prior.
    """
    from scipy.optimize import minimize
    from scipy.special import log_softmax, softmax

    counts = np.bincount(labels, minlength=values.shape[1])
    logs, rows = np.log(np.clip(values, _FLOOR, 1)), np.arange(len(labels))

    def loss(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        heat, shift = np.exp(point[0]), point[1:]
        given = log_softmax(heat * (logs - shift) + np.log(counts + 0.5), axis=1)
        excess = np.exp(given)
        excess[rows, labels] -= 1
        slopes = heat * np.append((excess * (logs - shift)).sum(), -excess.sum(axis=0))
        # The first term keeps a class that the data hardly holds near an equal share.
        return point @ point / 2 - given[rows, labels].sum(), point + slopes

    start, heats = np.zeros(1 + len(counts)), (-3, 3)
    equal, free = (
        minimize(loss, start, jac=True, method="L-BFGS-B", bounds=[heats, *[ends] * len(counts)])
        for ends in ((0, 0), (-10, 10))
    )
    return softmax(free.x[1:]), float(equal.fun - free.fun)
