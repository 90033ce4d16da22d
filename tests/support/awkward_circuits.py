"""Circuits that are hard on number formats and on the active-path evaluator."""

import itertools

import numpy as np

from tinynesy.sdk.circuit.circuit import CircuitBuilder, Kind, Variable


def unnormalised(circuit, seed, spread):
    """Return the same distribution with each sum's value scaled by up to e^spread either way."""
    rng = np.random.default_rng(seed)
    shift = np.zeros(len(circuit.kind))
    weights = circuit.weight.copy()
    for node, (start, stop) in enumerate(itertools.pairwise(circuit.first_edge)):
        below = shift[circuit.child[start:stop]]
        if circuit.kind[node] == Kind.SUM:
            shift[node] = below.mean() + rng.uniform(-spread, spread)
            weights[start:stop] *= np.exp(shift[node] - below)
        else:
            shift[node] = below.sum()
    builder = CircuitBuilder(circuit.variables)
    for node, (start, stop) in enumerate(itertools.pairwise(circuit.first_edge)):
        children = circuit.child[start:stop].tolist()
        builder._add(circuit.kind[node], children, weights[start:stop], circuit.indicator[node])
    return builder.finish(builder.sum([len(shift) - 1], [np.exp(-shift[-1])]))


def checksum_circuit(seed, variables, modulus=2, balanced=False):
    """Return an SDD whose primes are sums modulo `modulus`, which no single variable decides.

    The sum of all variables is never 0. Unless `balanced`, the vtree is a left-linear chain of
    pairs, so that primes nest as deep as there are pairs.
    """
    rng = np.random.default_rng(seed)
    states = tuple(map(str, range(modulus)))
    builder = CircuitBuilder([Variable(f"v{index}", states) for index in range(variables)])

    def mixed(children):
        return builder.sum(children, rng.dirichlet(np.ones(len(children))).tolist())

    parts = [[builder.leaf(v, state) for state in range(modulus)] for v in range(variables)]
    while len(parts) > 1:
        pairing = len(parts) > (variables + 1) // 2
        primes, subs = parts.pop(0), parts.pop(0)
        joined = [
            mixed([builder.product([primes[p], subs[total - p]]) for p in range(modulus)])
            for total in range(modulus)
        ]
        parts.insert(len(parts) if balanced or pairing else 0, joined)
    return builder.finish(mixed(parts[0][1:]))


def independent_circuit(probabilities):
    """Return independent Booleans, each true with its given probability."""
    builder = CircuitBuilder([Variable(f"v{index}") for index in range(len(probabilities))])
    factors = [
        builder.sum([builder.leaf(v, 0), builder.leaf(v, 1)], [1 - p, p])
        for v, p in enumerate(probabilities)
    ]
    return builder.finish(builder.product(factors))
