"""Conditional distributions as counts drawn towards a logistic regression.

A plain table needs rows in each of its contexts, so it can afford few parents. A regression has
one parameter for each parent, but misses how they interact. Here the regression is the prior
of the table, and the data decide how much it weighs.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, expit, xlogy

from tinynesy.sdk.circuit.arrays import Floats, Indices
from tinynesy.sdk.circuit.bayes.network import Conditional
from tinynesy.sdk.circuit.learning.counting import Contexts, Counter

_INTERCEPT_PRECISION = 0.05
_FIRST_PRECISION = 0.1
_SEARCH_TOLERANCE, _FINAL_TOLERANCE = 0.5, 0.001
_MAX_STEPS = 20
_MAX_CHANGE = 2.0
_FEATURES_PER_PARENT = 8
"""Rarer states of a parent than these are left to the counts."""
_PRIOR_ROWS = 4.0 ** np.arange(-1, 8)
_SPARE_ROWS = 0.1
"""Added to both outcomes in each context, so that a rule with no exception yet may have one."""
_LEAST_PROBABILITY = 1e-9


@dataclass(frozen=True, eq=False)
class Merit:
    """Approximate log marginal likelihoods, for some variables given the same parents."""

    evidence: Floats
    """`[variable]`"""
    worth: Floats
    """`[variable, parent]`: how much less the regression's would be without that parent."""


def merit(counter: Counter, contexts: Contexts, variables: Sequence[int]) -> Merit:
    successes, trials = counter.choices(contexts, variables)
    design, owner = _design(counter, contexts.variables, contexts.cells)
    slopes, precision, curvature = _regress(design, successes, trials, _SEARCH_TOLERANCE)
    logits = slopes @ design.T
    fit = (successes * logits - trials * np.logaddexp(0, logits)).sum(axis=1)
    # Laplace's approximation of the integral over the coefficients.
    occam = np.linalg.slogdet(curvature)[1] - np.log(precision).sum(axis=1)
    evidence = fit - ((precision * slopes**2).sum(axis=1) + occam) / 2
    if len(design) > design.shape[1]:
        evidence += _interaction(successes, trials, fit, design.shape[1])
    variance = np.linalg.inv(curvature).diagonal(axis1=1, axis2=2)
    worth = (slopes**2 / variance + np.log(variance * precision)) / 2
    by_parent = worth @ (owner[:, None] == np.arange(len(contexts.variables)))
    choices = counter.sizes[list(variables)] - 1
    starts = np.cumsum(choices) - choices
    return Merit(np.add.reduceat(evidence, starts), np.add.reduceat(by_parent, starts))


def fit_conditional(counter: Counter, variable: int, parents: Sequence[int]) -> Conditional:
    shape = counter.sizes[list(parents)]
    if counter.sizes[variable] == 1:
        return Conditional(variable, tuple(parents), np.ones((*shape, 1)))
    contexts = counter.contexts(parents)
    successes, trials = counter.choices(contexts, [variable])
    design, _ = _design(counter, parents, np.arange(shape.prod()))
    slopes, _, _ = _regress(design[contexts.cells], successes, trials, _FINAL_TOLERANCE)
    chance = expit(slopes @ design.T).clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    prior = chance[:, contexts.cells]
    strength = _prior_rows(successes, trials, prior)
    chance[:, contexts.cells] = (successes + strength * prior + _SPARE_ROWS) / (
        trials + strength + 2 * _SPARE_ROWS
    )
    chance = chance.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    # The choices come rarest first, and what none of them takes is left to rank 0.
    ones = np.ones((1, chance.shape[1]))
    taken = np.vstack([chance, ones]) * np.vstack([ones, np.cumprod(1 - chance, axis=0)])
    by_rank = taken[::-1].T.reshape(*shape, -1)
    table = by_rank[np.ix_(*(counter.rank_of_state[v] for v in (*parents, variable)))]
    return Conditional(variable, tuple(parents), table)


def _design(counter: Counter, parents: Sequence[int], cells: Indices) -> tuple[Floats, Indices]:
    """Return the features of each context, and the position of the parent that each belongs to."""
    columns, owner = [np.ones(len(cells), bool)], [-1]
    for position in reversed(range(len(parents))):
        size = counter.sizes[parents[position]]
        cells, rank = np.divmod(cells, size)
        for featured in range(1, min(size, _FEATURES_PER_PARENT + 1)):
            columns.append(rank == featured)
            owner.append(position)
    return np.array(columns, np.float64).T, np.array(owner)


def _regress(
    design: Floats, successes: Floats, trials: Floats, tolerance: float
) -> tuple[Floats, Floats, Floats]:
    """Return each choice's coefficients, their prior precisions, and the posterior's curvature.

    Newton's method goes on for each choice until a step gains less than `tolerance` nats.
    """
    count, features = len(successes), design.shape[1]
    products = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
    total = trials.sum(axis=1, keepdims=True) + 1
    overall = (successes.sum(axis=1, keepdims=True) + 0.5) / total
    # As in R's glm, the first step starts from each context's own frequency.
    chance = (successes + overall + 0.5 * trials / total) / (trials + 1 + trials / total)
    logits = np.log(chance / (1 - chance))
    slopes, curvature = np.zeros((count, features)), np.empty((count, features, features))
    precision = np.full((count, features), _FIRST_PRECISION)
    moving = np.arange(count)
    for step in range(_MAX_STEPS):
        precision[:, 0] = _INTERCEPT_PRECISION
        weight = trials * chance * (1 - chance)
        bend = (weight @ products).reshape(-1, features, features)
        bend += precision[moving, :, None] * np.eye(features)
        target = (weight * logits + successes - trials * chance) @ design
        change = np.linalg.solve(bend, target[:, :, None])[:, :, 0] - slopes[moving]
        going = np.ones(len(moving), bool)
        if step:
            going = np.einsum("ci,cij,cj->c", change, bend, change) / 2 > tolerance
            change /= np.maximum(1, abs(change).max(axis=1, keepdims=True) / _MAX_CHANGE)
        slopes[moving] += change
        curvature[moving] = bend
        if not going.any():
            break
        moving, successes, trials = moving[going], successes[going], trials[going]
        # A Cauchy prior: most coefficients are small, and a logical rule needs a huge one.
        precision[moving] = 2 / (1 + slopes[moving] ** 2)
        logits = slopes[moving] @ design.T
        chance = expit(logits)
    return slopes, precision, curvature


def _interaction(successes: Floats, trials: Floats, fit: Floats, features: int) -> Floats:
    """Return what the counts add to a regression's evidence: its deviance, beyond chance."""
    failures = trials - successes
    saturated = xlogy(successes, successes) + xlogy(failures, failures) - xlogy(trials, trials)
    deviance = 2 * (saturated.sum(axis=1) - fit)
    freedom = np.maximum(1, np.count_nonzero(trials, axis=1) - features)
    ratio = np.maximum(1, deviance / freedom)
    gain: Floats = freedom * (ratio - 1 - np.log(ratio)) / 2
    return np.maximum(0, gain - 1)


def _prior_rows(successes: Floats, trials: Floats, prior: Floats) -> Floats:
    """Return how many rows the regression is worth in each context, by empirical Bayes."""
    a, b = _PRIOR_ROWS[:, None, None] * prior, _PRIOR_ROWS[:, None, None] * (1 - prior)
    evidence = (betaln(a + successes, b + trials - successes) - betaln(a, b)).sum(axis=2)
    belief = np.exp(evidence - evidence.max(axis=0))
    strength: Floats = np.exp(np.log(_PRIOR_ROWS) @ belief / belief.sum(axis=0))
    return strength[:, None]
