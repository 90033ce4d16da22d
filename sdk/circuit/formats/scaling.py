"""Changes of weights that multiply a circuit's output by one constant, whatever the evidence."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tinynesy.sdk.circuit.arrays import Floats, log
from tinynesy.sdk.circuit.circuit import Circuit, Kind
from tinynesy.sdk.support.errors import InputError


@dataclass(frozen=True)
class Scaled:
    circuit: Circuit
    log_factor: float = 0.0
    """The logarithm of the new output over the old."""


def scale_uniformly(circuit: Circuit, log_factor: float) -> Scaled:
    """Multiply every weight by c, and so the output by c^k, which is exp(`log_factor`).

    k is the most weights on one path: for a Bayesian network, its number of variables. A term
    with fewer weights than its siblings takes a higher power of c.
    """
    degree = _heaviest_path(circuit, np.ones(len(circuit.weight)))
    return _shift(circuit, degree * log_factor / max(degree[-1], 1))


def cap_weights(circuit: Circuit) -> Scaled:
    """Move whatever a weight has above 1 towards the root, and out of the circuit."""
    if not (circuit.weight > 1).any():
        return Scaled(circuit)
    return _shift(circuit, -_heaviest_path(circuit, log(circuit.weight)))


def _heaviest_path(circuit: Circuit, lengths: Floats) -> Floats:
    """Add lengths along a path and across a product. A sum takes its longest term, or 0."""
    children, length = circuit.child.tolist(), lengths.tolist()
    edges = pairwise(circuit.first_edge.tolist())
    total: list[float] = []
    for kind, (start, stop) in zip(circuit.kind.tolist(), edges, strict=True):
        if kind == Kind.SUM:
            total.append(max([0, *(length[e] + total[children[e]] for e in range(start, stop))]))
        else:
            total.append(sum(total[child] for child in children[start:stop]))
    return np.array(total, np.float64)


def _shift(circuit: Circuit, shift: Floats) -> Scaled:
    """Multiply each node's value by exp(shift). A product's shift is the sum of its children's."""
    parent = np.repeat(np.arange(len(shift)), np.diff(circuit.first_edge))
    change = np.where(circuit.kind[parent] == Kind.SUM, shift[parent] - shift[circuit.child], 0)
    logs = log(circuit.weight) + change
    if (np.abs(logs[circuit.weight > 0]) > -math.log(np.finfo(np.float64).tiny)).any():
        raise InputError("its scaled weights leave float64's range")
    return Scaled(circuit.with_weights(np.exp(logs)), float(shift[-1]))
