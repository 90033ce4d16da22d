"""A proof that the terms of every sum exclude each other.

Terms that force different states of one variable are told apart in bulk, which settles compiled
Bayesian networks and decision diagrams. The remaining pairs go to an exact search for a common
assignment, which is polynomial where both follow one vtree, as in an SDD.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator, Iterator
from itertools import combinations, pairwise
from typing import Any, TypeAlias

from tinynesy.sdk.circuit.circuit import Circuit, Kind
from tinynesy.sdk.circuit.supports import FALSE, Formulas, intersection, union

MAX_PROOF_STEPS = 10_000_000

Conjunction: TypeAlias = tuple[int, ...]
"""Formulas over separate variables."""
Pair: TypeAlias = tuple[Conjunction, Conjunction]
Search: TypeAlias = Generator[Pair, bool, bool]
"""Finds whether a pair has a common model. It yields smaller pairs, and is sent their answers."""


class _OutOfStepsError(Exception):
    pass


def why_not_deterministic(circuit: Circuit) -> str:
    """Return an empty string if a smooth, decomposable circuit is proved deterministic."""
    formulas = Formulas(circuit)
    prover = _Prover(formulas)
    children, weights = circuit.child.tolist(), circuit.weight.tolist()
    kinds, indicators = circuit.kind.tolist(), circuit.indicator.tolist()
    proved: set[tuple[int, ...]] = set()
    support: list[int] = []
    covered: list[int] = []
    for node, (start, stop) in enumerate(pairwise(circuit.first_edge.tolist())):
        if kinds[node] == Kind.LEAF:
            covered.append(1)
            support.append(formulas.literal(indicators[node]))
        elif kinds[node] == Kind.PRODUCT:
            covered.append(sum(covered[child] for child in children[start:stop]))
            support.append(formulas.both([support[child] for child in children[start:stop]]))
        else:
            parts = (support[children[edge]] for edge in range(start, stop) if weights[edge])
            terms = tuple(sorted(part for part in parts if part != FALSE))
            try:
                if terms not in proved and not prover.exclusive(terms):
                    return f"two children of sum {node} can hold together"
            except _OutOfStepsError:
                return f"no proof was found within {MAX_PROOF_STEPS:,} steps (at sum {node})"
            proved.add(terms)
            covered.append(covered[children[start]] if terms else 0)
            support.append(formulas.either(terms, covered[-1]))
    return ""


class _Prover:
    def __init__(self, formulas: Formulas) -> None:
        self._formulas = formulas
        self._overlap: dict[Pair, bool] = {}
        self._steps = 0

    def exclusive(self, terms: tuple[int, ...]) -> bool:
        return not any(self._solve(one, other) for one, other in self._suspects(terms))

    def _suspects(self, terms: tuple[int, ...]) -> Iterator[tuple[int, int]]:
        """Yield the pairs of terms that force no variable to different states."""
        excluded = self._formulas.excluded
        groups = [list(terms)]
        while groups:
            group = groups.pop()
            if len(group) > 8 and (split := self._split(group)):
                groups += split
                continue
            self._spend(len(group) ** 2 // 32)
            for one, other in combinations(group, 2):
                if not self._formulas.contradictory(excluded[one] | excluded[other]):
                    yield one, other

    def _split(self, group: list[int]) -> list[list[int]]:
        """Divide terms by a variable on which any two agree or clash, if there is one."""
        excluded = self._formulas.excluded
        differing = union(excluded, group) & ~intersection(excluded, group)
        while differing:
            states = self._formulas.last_variable(differing)
            differing &= ~states
            parts: dict[int, list[int]] = defaultdict(list)
            for term in group:
                parts[excluded[term] & states].append(term)
                if 0 in parts:
                    break
            self._spend(1 + sum(map(len, parts.values())) // 16)
            if 0 not in parts and all(a | b == states for a, b in combinations(parts, 2)):
                return list(parts.values())
        return []

    def _solve(self, one: int, other: int) -> bool:
        """Run the search on a stack of its own, since circuits are deeper than Python's."""
        first: Pair = (one,), (other,)
        stack = [(first, self._compatible(*first))]
        answer: Any = None
        while stack:
            try:
                pair = stack[-1][1].send(answer)
            except StopIteration as done:
                answer = self._overlap[stack.pop()[0]] = done.value
            else:
                answer = None
                stack.append((pair, self._branch(*pair)))
        return bool(answer)

    def _branch(self, left: Conjunction, right: Conjunction) -> Search:
        """Try each term of the highest disjunction."""
        formulas = self._formulas
        highest = max(left + right, key=formulas.height.__getitem__)
        if highest not in left:
            left, right = right, left
        rest = tuple(factor for factor in left if factor != highest)
        against = union(formulas.excluded, right)
        for term in formulas.parts[highest]:
            if not formulas.contradictory(formulas.excluded[term] | against) and (
                yield from self._compatible((term, *rest), right)
            ):
                return True
        return False

    def _compatible(self, left: Conjunction, right: Conjunction) -> Search:
        """Solve each independent part. No variable is forced to clash: callers have seen to it."""
        pairs = self._independent_pairs(self._factors(left), self._factors(right))
        if any(self._overlap.get(pair) is False for pair in pairs):
            return False
        for pair in pairs:
            if pair not in self._overlap and not (yield pair):
                return False
        return True

    def _factors(self, conjunction: Conjunction) -> list[int]:
        factors, pending = [], list(reversed(conjunction))
        while pending:
            formula = pending.pop()
            if self._formulas.kind[formula] is Kind.PRODUCT:
                pending += reversed(self._formulas.parts[formula])
            else:
                factors.append(formula)
        self._spend(1 + len(factors) // 4)
        return factors

    def _independent_pairs(self, left: list[int], right: list[int]) -> list[Pair]:
        """Group the factors that are linked by variables, but for groups that plainly hold."""
        scope, height = self._formulas.scope, self._formulas.height
        if shared := set(left).intersection(right):
            left = [factor for factor in left if factor not in shared]
            right = [factor for factor in right if factor not in shared]
        pairs: list[Pair] = []
        done = 0
        for seed in left + right:
            if not height[seed] or scope[seed] & done:
                continue
            linked, before = scope[seed], 0
            while linked != before:
                before = linked
                ours = [factor for factor in left if scope[factor] & linked]
                theirs = [factor for factor in right if scope[factor] & linked]
                linked = union(scope, ours + theirs)
                self._spend((len(left) + len(right)) // 32)
            done |= linked
            if ours and theirs:
                one, other = sorted((tuple(sorted(ours)), tuple(sorted(theirs))))
                pairs.append((one, other))
        return pairs

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_PROOF_STEPS:
            raise _OutOfStepsError
