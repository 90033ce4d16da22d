"""How many of some outcomes hold at once, as a network's softmax needs exactly one to."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from tinynesy.sdk.circuit.circuit import MISSING, Circuit, CircuitBuilder, Kind
from tinynesy.sdk.circuit.inference import log_probability, no_evidence, posteriors

Outcomes = Sequence[tuple[int, int]]
"""Pairs of variable and state."""


def at_most_one(circuit: Circuit, outcomes: Outcomes) -> bool:
    """Return whether each outcome rules out all the others."""
    variables, states = map(list, zip(*outcomes, strict=True))
    evidence = np.full((len(variables), len(circuit.variables)), MISSING, np.int8)
    evidence[np.arange(len(variables)), variables] = states
    together = posteriors(circuit, evidence)[1][:, indicators(circuit, outcomes)]
    np.fill_diagonal(together, 0)
    return not together.any()


def at_least_one(circuit: Circuit, outcomes: Outcomes) -> bool:
    denied = np.ones((1, circuit.first_indicator[-1]))
    denied[0, indicators(circuit, outcomes)] = 0
    return bool(np.isinf(log_probability(circuit, no_evidence(circuit), denied)[0]))


def indicators(circuit: Circuit, outcomes: Outcomes) -> list[int]:
    return [int(circuit.first_indicator[variable]) + state for variable, state in outcomes]


def with_count(circuit: Circuit, counted: Collection[int], count: int = 1) -> Circuit | None:
    """Keep the assignments in which `count`, 0 or 1, of these indicators hold. None if none does.

    The weights stay as they are, so what is removed counts as evidence.
    """
    builder = CircuitBuilder(circuit.variables)
    first, children = circuit.first_edge.tolist(), circuit.child.tolist()
    weights = circuit.weight.tolist()
    # For each node, its part in which none of them holds, and its part in which one does.
    parts: list[dict[int, int]] = []

    def times(left: dict[int, int], right: dict[int, int]) -> dict[int, int]:
        terms: dict[int, list[int]] = {}
        for total, a, b in ((i + j, a, b) for i, a in left.items() for j, b in right.items()):
            if total <= count:
                terms.setdefault(total, []).append(builder.product([a, b]))
        return {total: builder.mixture(own, [1.0] * len(own)) for total, own in terms.items()}

    for node, kind in enumerate(circuit.kind.tolist()):
        edges = [edge for edge in range(first[node], first[node + 1]) if weights[edge]]
        if kind == Kind.LEAF:
            indicator = int(circuit.indicator[node])
            variable = int(circuit.indicator_variable[indicator])
            leaf = builder.leaf(variable, indicator - int(circuit.first_indicator[variable]))
            part = {int(indicator in counted): leaf}
        elif kind == Kind.PRODUCT:
            factors = [parts[children[edge]] for edge in edges]
            plain = [factor[0] for factor in factors if factor.keys() == {0}]
            others = [factor for factor in factors if factor.keys() != {0}]
            part = others.pop() if others and not plain else {0: builder.product(plain)}
            for factor in reversed(others):
                part = times(factor, part)
        else:
            part = {}
            for total in range(count + 1):
                if own := [edge for edge in edges if total in parts[children[edge]]]:
                    terms = [parts[children[edge]][total] for edge in own]
                    part[total] = builder.mixture(terms, [weights[edge] for edge in own])
        parts.append(part)
    return builder.finish(parts[-1][count]) if count in parts[-1] else None
