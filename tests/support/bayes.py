"""Generated Bayesian networks, as objects and as BIF, and their joint distribution."""

import numpy as np

from tests.support.circuits import random_variables
from tinynesy.sdk.circuit.bayes.network import BayesianNetwork, Conditional


def network_of(parents, seed=0, max_states=2, zeros=0.0):
    """Return a network with random tables, in which variable i has the parents `parents[i]`."""
    rng = np.random.default_rng(seed)
    variables = random_variables(rng, len(parents), max_states)
    conditionals = []
    for variable, given in enumerate(parents):
        table = rng.gamma(0.7, size=[len(variables[v].states) for v in (*given, variable)]) + 0.02
        table[(rng.random(table.shape) < zeros) & (table < table.max(-1, keepdims=True))] = 0
        conditionals.append(Conditional(variable, tuple(given), table / table.sum(-1)[..., None]))
    return BayesianNetwork(tuple(variables), tuple(conditionals))


def random_network(seed, variables=7, max_parents=3, **options):
    rng = np.random.default_rng(seed)
    parents = [rng.permutation(v)[: rng.integers(max_parents + 1)] for v in range(variables)]
    return network_of([given.tolist() for given in parents], seed, **options)


def network_probability(network, states):
    factors = [c.table[tuple(states[:, v] for v in c.family)] for c in network.conditionals]
    return np.prod(factors, axis=0)


def bif_text(network):
    lines = ["network generated {", "}"]
    for variable in network.variables:
        listed = f"[ {len(variable.states)} ] {{ {', '.join(variable.states)} }}"
        lines += [f"variable {variable.name} {{", f"  type discrete {listed};", "}"]
    for conditional in reversed(network.conditionals):
        *parents, child = (network.variables[v] for v in conditional.family)
        given = " | " + ", ".join(parent.name for parent in parents) if parents else ""
        lines.append(f"probability ( {child.name}{given} ) {{")
        for at in np.ndindex(conditional.table.shape[:-1]):
            row = ", ".join(parent.states[s] for parent, s in zip(parents, at, strict=True))
            numbers = ", ".join(map(str, conditional.table[at].tolist()))
            lines.append(f"  ({row}) {numbers};" if parents else f"  table {numbers};")
        lines.append("}")
    return "\n".join(lines) + "\n"
