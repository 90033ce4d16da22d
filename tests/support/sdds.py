"""Smoothed SDDs as circuits. PySDD guarantees that their primes exclude each other."""

from functools import cache

import numpy as np
from pysdd.sdd import SddManager, Vtree

from tinynesy.sdk.circuit.circuit import CircuitBuilder, Variable


def gate_circuit(seed, inputs, gates, vtree="balanced", projected=()):
    """Return the support of random logic gates, each a function of three earlier variables.

    Variables are numbered inputs first. Those in `projected` are left out of the circuit, which
    stays deterministic if they are gates. Weights are all 1.
    """
    rng = np.random.default_rng(seed)
    count = inputs + gates
    order = (rng.permutation(count) + 1).tolist()
    manager = SddManager.from_vtree(Vtree(count, order, vtree))
    formula = manager.true()
    for gate in range(inputs + 1, count + 1):
        read = (rng.choice(gate - 1, 3, replace=False) + 1) * rng.choice([-1, 1], 3)
        a, b, c = map(manager.literal, read.tolist())
        formula &= manager.literal(gate).equiv((a & b) | (~a & c))
    return smoothed_circuit(manager, formula, projected)


def parity_circuit(seed, count, clauses, vtree="balanced"):
    """Return the support of an even parity and random clauses, whose primes force no literal."""
    rng = np.random.default_rng(seed)
    manager = SddManager.from_vtree(Vtree(count, list(range(1, count + 1)), vtree))
    formula = manager.true()
    for number in range(1, count + 1):
        formula = formula.equiv(~manager.literal(number))
    for _ in range(clauses):
        literals = (rng.choice(count, 4, replace=False) + 1) * rng.choice([-1, 1], 4)
        a, b, c, d = map(manager.literal, literals.tolist())
        formula &= a | b | c | d
    return smoothed_circuit(manager, formula)


def smoothed_circuit(manager, formula, projected=()):
    kept = [number for number in range(1, manager.var_count() + 1) if number - 1 not in projected]
    builder = CircuitBuilder([Variable(f"v{number}") for number in kept])
    trees, nodes = {}, {}

    def smoothed(node, tree):
        trees[tree.position()], nodes[node.id] = tree, node
        return convert(node.id, tree.position())

    @cache
    def convert(node_id, position):
        node, tree = nodes[node_id], trees[position]
        if tree.is_leaf():
            if tree.var() not in kept:
                return builder.product([])
            states = (0, 1) if node.is_true() else (int(node.literal > 0),)
            terms = [builder.leaf(kept.index(tree.var()), state) for state in states]
            return builder.mixture(terms, [1.0] * len(terms))
        if not node.is_true() and node.vtree().position() == position:
            elements = [(prime, sub) for prime, sub in node.elements() if not sub.is_false()]
        elif not node.is_true() and node.vtree().position() < position:
            elements = [(node, manager.true())]
        else:
            elements = [(manager.true(), node)]
        terms = [
            builder.product([smoothed(prime, tree.left()), smoothed(sub, tree.right())])
            for prime, sub in elements
        ]
        return builder.mixture(terms, [1.0] * len(terms))

    return builder.finish(smoothed(formula, manager.vtree()))
