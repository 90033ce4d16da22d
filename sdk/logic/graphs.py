"""The graph algorithms that programs need, without recursion, on any hashable nodes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

N = TypeVar("N", bound=Hashable)


def postorder(roots: Iterable[N], successors: Callable[[N], Iterable[N]]) -> list[N]:
    """Return what the roots reach, depth first, with each node after its successors."""
    order: list[N] = []
    seen: set[N] = set()
    stack: list[tuple[N | None, Iterator[N]]] = [(None, iter(roots))]
    while stack:
        for node in stack[-1][1]:
            if node not in seen:
                seen.add(node)
                stack.append((node, iter(successors(node))))
                break
        else:
            if (done := stack.pop()[0]) is not None:
                order.append(done)
    return order


def breadth_first(root: N, successors: Callable[[N], Iterable[N]]) -> list[N]:
    order, seen = [root], {root}
    for node in order:
        for following in successors(node):
            if following not in seen:
                seen.add(following)
                order.append(following)
    return order


def strong_components(roots: Iterable[N], successors: Callable[[N], Iterable[N]]) -> list[list[N]]:
    """Return the cycles and lone nodes that the roots reach, each after those that it reaches.

    This is Kosaraju's algorithm. A component starts with the node by which it was first entered.
    """
    order = postorder(roots, successors)
    predecessors: dict[N, list[N]] = {node: [] for node in order}
    for node in order:
        for following in successors(node):
            predecessors[following].append(node)
    components = []
    placed: set[N] = set()
    for first in reversed(order):
        if first not in placed:
            components.append(
                breadth_first(first, lambda n: (p for p in predecessors[n] if p not in placed))
            )
            placed.update(components[-1])
    return components[::-1]


def connected(groups: Iterable[Iterable[N]]) -> list[list[N]]:
    """Join the groups that share a member. Order follows first appearance."""
    parent: dict[N, N] = {}

    def root(node: N) -> N:
        parent.setdefault(node, node)
        while parent[node] != node:
            parent[node] = parent[parent[node]]
            node = parent[node]
        return node

    for group in groups:
        roots = [root(node) for node in group]
        for other in roots:
            parent[other] = roots[0]
    members: dict[N, list[N]] = {}
    for node in parent:
        members.setdefault(root(node), []).append(node)
    return list(members.values())
