"""Random circuits, and brute force to judge queries on them."""

import itertools
import math

import numpy as np

from tinynesy.sdk.circuit.circuit import BOOLEAN, MISSING, CircuitBuilder, Kind, Variable


def random_variables(rng, count, max_states=3):
    sizes = rng.integers(2, max_states + 1, count)
    return [
        Variable(f"v{index}", BOOLEAN if size == 2 else tuple(f"s{s}" for s in range(size)))
        for index, size in enumerate(sizes)
    ]


def random_circuit(seed, variables=6, max_states=3, deterministic=True, skew=1.0, zeros=0.15):
    """Return a smooth, decomposable, normalised circuit with shared nodes and no fixed vtree.

    Log weights spread by `skew`, so 30 gives very small probabilities. A share `zeros` of the
    branches is left out, which makes some assignments impossible. Unless `deterministic`, some
    sums mix children that overlap.
    """
    rng = np.random.default_rng(seed)
    builder = CircuitBuilder(random_variables(rng, variables, max_states))
    made = {}

    def weighted(children):
        weights = np.exp(-skew * rng.exponential(size=len(children)).clip(max=600 / max(skew, 1)))
        return builder.sum(children, (weights / weights.sum()).tolist())

    def decision(scope):
        variable = scope[rng.integers(len(scope)) if len(scope) < 7 else 0]
        rest = tuple(other for other in scope if other != variable)
        states = range(len(builder.variables[variable].states))
        kept = [state for state in states if rng.random() >= zeros] or [0]
        below = [[node(rest)] if rest else [] for _ in kept]
        return weighted(
            [
                builder.product([builder.leaf(variable, s), *b])
                for s, b in zip(kept, below, strict=True)
            ]
        )

    def node(scope):
        earlier = made.setdefault(scope, [])
        if len(earlier) >= 3 or (earlier and rng.random() < 0.3):
            return earlier[rng.integers(len(earlier))]
        if len(scope) > 1 and rng.random() < 0.3:
            cuts = sorted({0, len(scope), *rng.integers(1, len(scope), 2).tolist()})
            earlier.append(builder.product([node(scope[a:b]) for a, b in itertools.pairwise(cuts)]))
        elif not deterministic and rng.random() < 0.5:
            earlier.append(weighted([decision(scope), decision(scope)]))
        else:
            earlier.append(decision(scope))
        return earlier[-1]

    return builder.finish(node(tuple(rng.permutation(variables).tolist())))


def chain_circuit(length, stay=0.9):
    """Return a Markov chain of Boolean variables that starts evenly, as deep as it is long."""
    builder = CircuitBuilder([Variable(f"v{index}") for index in range(length)])
    below = [[], []]
    for variable in reversed(range(length)):
        terms = [builder.product([builder.leaf(variable, s), *below[s]]) for s in (0, 1)]
        below = [[builder.sum(terms, row)] for row in ([stay, 1 - stay], [1 - stay, stay])]
    return builder.finish(builder.sum(terms, [0.5, 0.5]))


def all_assignments(variables):
    sizes = [range(len(variable.states)) for variable in variables]
    return np.array(list(itertools.product(*sizes)), np.int8)


def random_evidence(rng, variables, rows, missing=0.4):
    states = rng.integers(0, [len(v.states) for v in variables], (rows, len(variables)))
    return np.where(rng.random(states.shape) < missing, MISSING, states).astype(np.int8)


def node_values(circuit, assignments):
    """Return the value of each node on complete assignments, by the definition."""
    on = assignments + circuit.first_indicator[:-1]
    ones = np.ones(len(assignments))
    values = []
    for node, (start, stop) in enumerate(itertools.pairwise(circuit.first_edge)):
        terms = [circuit.weight[e] * values[circuit.child[e]] for e in range(start, stop)]
        if circuit.kind[node] == Kind.LEAF:
            values.append((on == circuit.indicator[node]).any(axis=1) * ones)
        elif circuit.kind[node] == Kind.SUM:
            values.append(sum(terms, 0 * ones))
        else:
            values.append(math.prod(terms, start=ones))
    return np.array(values)


def joint_table(circuit, states=None, soft=None):
    """Return every assignment, and its probability times one row of hard and soft evidence."""
    assignments = all_assignments(circuit.variables)
    joint = node_values(circuit, assignments)[-1]
    if states is not None:
        joint = joint * ((assignments == states) | (states == MISSING)).all(axis=1)
    if soft is not None:
        joint = joint * soft[assignments + circuit.first_indicator[:-1]].prod(axis=1, dtype=float)
    return assignments, joint
