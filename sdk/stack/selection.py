"""How a project file names a circuit's variables: one by one, or by a pattern."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tinynesy.sdk.circuit.circuit import Variable
from tinynesy.sdk.circuit.observations import parse_state
from tinynesy.sdk.support.errors import InputError, suggest
from tinynesy.sdk.tables.cells import name_matcher


@dataclass(frozen=True)
class Selected:
    label: str
    """The part of the name that a pattern filled in, or else the whole name."""
    variable: int
    state: int | None = None
    """Given by `VARIABLE=STATE`."""


class Selector:
    def __init__(self, variables: Sequence[Variable]) -> None:
        self._variables = variables
        self._index = {v.name: i for i, v in enumerate(variables) if not v.hidden}
        self._match = name_matcher(self._index)

    def select(
        self, place: str, patterns: Sequence[str], classes: Sequence[str] = ()
    ) -> list[Selected]:
        """Expand `{class}` and `{index}` over `classes`, and `*` over the circuit's variables."""
        selected = [item for text in patterns for item in self._expand(place, text, classes)]
        seen = set()
        for item in selected:
            if (item.variable, item.state) in seen:
                raise InputError(f"{place} names '{self._variables[item.variable].name}' twice")
            seen.add((item.variable, item.state))
        if len({item.label for item in selected}) < len(selected):
            # As with door(*) and window(*), which both have a `back`.
            return [replace(item, label=self._whole_name(item)) for item in selected]
        return selected

    def _whole_name(self, item: Selected) -> str:
        variable = self._variables[item.variable]
        return variable.name + ("" if item.state is None else f"={variable.states[item.state]}")

    def whole_variables(self, place: str, patterns: Sequence[str]) -> list[Selected]:
        selected = self.select(place, patterns)
        if any(item.state is not None for item in selected):
            raise InputError(f"{place} takes variables, not VARIABLE=STATE")
        return selected

    def outcomes(
        self, place: str, patterns: Sequence[str], classes: Sequence[str] = ()
    ) -> list[tuple[str, int, int]]:
        """Return labels, variables and states. An atom stands for its being true, and any other
        variable for each of its states.
        """
        selected = self.select(place, patterns, classes)
        outcomes = []
        for item in selected:
            variable = self._variables[item.variable]
            if item.state is not None:
                outcomes.append((item.label, item.variable, item.state))
            elif (true := true_state(variable)) is not None:
                outcomes.append((item.label, item.variable, true))
            else:
                prefix = "" if len(selected) == 1 else f"{item.label}="
                outcomes += [(prefix + s, item.variable, i) for i, s in enumerate(variable.states)]
        return outcomes

    def one(self, place: str, text: str, label: str | None = None) -> Selected:
        if (name := self._match(text)) is not None:
            return Selected(label or name, self._index[name])
        text_before, _, state = text.rpartition("=")
        if (name := self._match(text_before)) is None:
            raise InputError(
                f"{place}: the circuit has no variable '{text_before or text}'",
                hint=suggest(text_before or text, self._index),
            )
        try:
            index = parse_state(self._variables[self._index[name]], state)
        except ValueError as error:
            raise InputError(f"{place}: {error}") from None
        if index < 0:
            raise InputError(f"{place}: '{text}' names no state")
        return Selected(label or text, self._index[name], index)

    def _expand(self, place: str, text: str, classes: Sequence[str]) -> Iterator[Selected]:
        if text in self._index:
            yield Selected(text, self._index[text])
        elif "{class}" in text or "{index}" in text:
            if not classes:
                raise InputError(f"{place}: there are no classes to put in '{text}'")
            for index, name in enumerate(classes):
                filled = text.replace("{index}", str(index)).replace("{class}", name)
                yield self.one(place, filled, name)
        elif "*" in text:
            yield from self._glob(place, text)
        else:
            yield self.one(place, text)

    def _glob(self, place: str, text: str) -> list[Selected]:
        if text.count("*") > 1:
            raise InputError(f"{place}: '{text}' has more than one *")
        pattern = re.compile("(.*)".join(map(re.escape, text.replace(" ", "").split("*"))))
        matches = ((pattern.fullmatch(name.replace(" ", "")), i) for name, i in self._index.items())
        if found := [Selected(match[1], index) for match, index in matches if match]:
            return found
        raise InputError(f"{place}: no variable matches '{text}'", hint=suggest(text, self._index))


def true_state(variable: Variable) -> int | None:
    """Return the state that means true, if the variable is a Boolean in any spelling."""
    try:
        return parse_state(variable, "true") if len(variable.states) == 2 else None
    except ValueError:
        return None


def refuse_repeats(place: str, names: Sequence[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{place}: the name '{name}' is used {count} times")
