"""The support of a circuit's nodes as formulas, with equal parts merged and tautologies dropped."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tinynesy.sdk.circuit.circuit import Circuit, Kind

FALSE, TRUE = 0, 1


class Formulas:
    """Numbered, decomposable formulas, each built once. All but FALSE are satisfiable.

    A set of states is the bits of an integer. After the bits of a variable's states comes a spare
    one, so that a single addition finds the variables that have all their states in a set.
    """

    def __init__(self, circuit: Circuit) -> None:
        self._first: list[int] = circuit.first_indicator.tolist()
        self._variable: list[int] = circuit.indicator_variable.tolist()
        starts = [first + variable for variable, first in enumerate(self._first)]
        self._lowest_bits = sum(1 << start for start in starts[:-1])
        self._spare_bits = sum(1 << (start - 1) for start in starts[1:])
        self._numbers: dict[tuple[Kind, tuple[int, ...]], int] = {}
        self.kind = [Kind.SUM, Kind.PRODUCT]
        self.parts: list[tuple[int, ...]] = [(), ()]
        self.scope = [0, 0]
        """The variables that a formula mentions, as bits."""
        self.excluded = [0, 0]
        """The states that no model of a formula has."""
        self.height = [0, 0]
        """For a disjunction of several variables, how many its sum node covers; otherwise 0."""

    def literal(self, indicator: int) -> int:
        variable = self._variable[indicator]
        first, end = self._first[variable : variable + 2]
        if end - first == 1:
            return TRUE
        others = ((1 << (end - first)) - 1) ^ (1 << (indicator - first))
        return self._add(Kind.LEAF, (indicator,), 1 << variable, others << (first + variable))

    def both(self, parts: Sequence[int]) -> int:
        if FALSE in parts:
            return FALSE
        factors = tuple(part for part in parts if part != TRUE)
        if len(factors) < 2:
            return factors[0] if factors else TRUE
        return self._add(
            Kind.PRODUCT, factors, union(self.scope, factors), union(self.excluded, factors)
        )

    def either(self, terms: tuple[int, ...], height: int) -> int:
        """The terms are sorted, and none is FALSE."""
        if len(terms) < 2:
            return terms[0] if terms else FALSE
        if known := self._numbers.get((Kind.SUM, terms)):
            self.height[known] = min(self.height[known], height)
            return known
        scope, excluded = union(self.scope, terms), intersection(self.excluded, terms)
        if scope.bit_count() > 1:
            return self._add(Kind.SUM, terms, scope, excluded, height)
        return self._add(Kind.SUM, terms, scope, excluded) if excluded else TRUE

    def contradictory(self, excluded: int) -> bool:
        """Say whether a set holds every state of some variable."""
        return bool((excluded + self._lowest_bits) & self._spare_bits)

    def last_variable(self, states: int) -> int:
        """Return all the states of the last variable that a set mentions."""
        top = states.bit_length()
        start = (self._lowest_bits & ((1 << top) - 1)).bit_length() - 1
        above = self._spare_bits >> top
        return ((above & -above) << top) - (1 << start)

    def _add(
        self, kind: Kind, parts: tuple[int, ...], scope: int, excluded: int, height: int = 0
    ) -> int:
        number = self._numbers.setdefault((kind, parts), len(self.kind))
        if number == len(self.kind):
            self.kind.append(kind)
            self.parts.append(parts)
            self.scope.append(scope)
            self.excluded.append(excluded)
            self.height.append(height)
        return number


def union(sets: list[int], members: Iterable[int]) -> int:
    result = 0
    for member in members:
        result |= sets[member]
    return result


def intersection(sets: list[int], members: Iterable[int]) -> int:
    result = -1
    for member in members:
        result &= sets[member]
    return result
