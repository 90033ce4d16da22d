"""Smoothness, decomposability and determinism, worked out from the circuit itself."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np

from tinynesy.sdk.circuit.circuit import Circuit, Kind
from tinynesy.sdk.circuit.determinism import why_not_deterministic


@dataclass(frozen=True)
class Properties:
    smooth: bool
    """The children of each sum cover the same variables, and the root covers them all."""
    decomposable: bool
    """The children of each product share no variable."""
    deterministic: bool
    """Proved: under a complete assignment, each sum has at most one term that is not zero.

    The proof is only tried on a smooth, decomposable circuit.
    """
    reason: str = field(default="", compare=False)
    """What fails first, as a clause for a message."""


_checked: WeakKeyDictionary[Circuit, Properties] = WeakKeyDictionary()


def check(circuit: Circuit) -> Properties:
    if circuit not in _checked:
        not_smooth, not_decomposable = scope_faults(circuit)
        reason = not_decomposable or not_smooth or why_not_deterministic(circuit)
        _checked[circuit] = Properties(not not_smooth, not not_decomposable, not reason, reason)
    return _checked[circuit]


def scope_faults(circuit: Circuit) -> tuple[str, str]:
    """Return why the circuit is not smooth and why it is not decomposable, or empty strings."""

    def one_of(scope: int) -> str:
        return f"'{circuit.variables[scope.bit_length() - 1].name}'"

    not_smooth = not_decomposable = ""
    children, kinds = circuit.child.tolist(), circuit.kind.tolist()
    variable_of = np.append(circuit.indicator_variable, -1)[circuit.indicator].tolist()
    # A scope is a set of bits. Nodes with the same scope share one copy of it, which is keyed by
    # its size too because Python hashes runs of bits to a mere handful of values.
    shared: dict[tuple[int, int, int], int] = {}
    scopes: list[int] = []
    for node, (start, stop) in enumerate(pairwise(circuit.first_edge.tolist())):
        if kinds[node] == Kind.LEAF:
            scope = 1 << variable_of[node]
        else:
            scope = scopes[children[start]] if stop > start else 0
        is_sum = kinds[node] == Kind.SUM
        for child in children[start + 1 : stop]:
            other = scopes[child]
            if is_sum and other is scope:
                continue
            if is_sum and not not_smooth:
                not_smooth = f"only some children of sum {node} cover {one_of(scope ^ other)}"
            if not is_sum and scope & other and not not_decomposable:
                not_decomposable = f"two children of product {node} share {one_of(scope & other)}"
            scope |= other
        scopes.append(shared.setdefault((scope.bit_length(), scope.bit_count(), scope), scope))
    if absent := scopes[-1] ^ ((1 << len(circuit.variables)) - 1):
        not_smooth = not_smooth or f"the root does not cover {one_of(absent)}"
    return not_smooth, not_decomposable
