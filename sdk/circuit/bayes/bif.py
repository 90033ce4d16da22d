"""Bayesian networks in the Bayesian Interchange Format."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tinynesy.sdk.circuit.bayes.bif_syntax import Piece, parse_blocks, split_names
from tinynesy.sdk.circuit.bayes.network import MAX_TABLE_ENTRIES, BayesianNetwork, Conditional
from tinynesy.sdk.circuit.circuit import MAX_STATES, MAX_VARIABLES, Variable
from tinynesy.sdk.support.errors import InputError, Notice, suggest
from tinynesy.sdk.support.files import MIB, read_text
from tinynesy.sdk.tables.cells import name_matcher

MAX_BIF_BYTES = 64 * MIB
ROW_TOLERANCE = 0.001
"""Files round their figures, so a row this near to 1 is scaled to it."""
MAX_ROUNDING = 0.05
"""A row further off is scaled with a notice, if its figures' last digits can explain that."""

_BLOCKS = ("network", "variable", "probability")
_KEYWORD = re.compile(r"(\w*)\s*(.*)", re.DOTALL)
_TYPE = re.compile(r"type\s+discrete\s*\[\s*(\d{1,9})\s*\]\s*=?", re.IGNORECASE)


class _LineError(Exception):
    def __init__(self, line: int, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.line, self.hint = line, hint


@dataclass(frozen=True)
class _Declared:
    index: int
    variable: Variable
    line: int
    match_state: Callable[[str], str | None]


def read_bif(path: Path) -> BayesianNetwork:
    text = read_text(path, MAX_BIF_BYTES)
    if text.lstrip().startswith("<"):
        raise InputError(f"{path} is XML, and only plain BIF is read", hint="export it as BIF")
    rounded: list[str] = []
    try:
        network = _network(parse_blocks(path, text), rounded)
    except _LineError as error:
        raise InputError(f"{path}:{error.line}: {error}", hint=error.hint) from None
    if rounded:
        more = f", as are rows of {len(rounded) - 1:,} more tables" if len(rounded) > 1 else ""
        cause = f"{path}:{rounded[0]}; they are taken to be rounded, and are normalised{more}"
        return replace(network, notices=(Notice(cause),))
    return network


def _network(pieces: list[Piece], rounded: list[str]) -> BayesianNetwork:
    blocks: dict[str, list[Piece]] = {kind: [] for kind in _BLOCKS}
    for piece in pieces:
        kind, rest = _keyword(piece)
        if kind not in blocks:
            raise _LineError(piece.line, f"unknown block {piece.text!r:.40}", suggest(kind, blocks))
        blocks[kind].append(Piece(piece.line, rest, piece.inside))
    declared = _variables(blocks["variable"])
    match = name_matcher(declared)
    conditionals: dict[int, Conditional] = {}
    room = MAX_TABLE_ENTRIES
    for block in blocks["probability"]:
        child, *parents = _family(block, declared, match)
        if child.index in conditionals:
            raise _LineError(block.line, f"'{child.variable.name}' has a second probability block")
        room -= math.prod(max(2, len(member.variable.states)) for member in (child, *parents))
        if room < 0:
            raise _LineError(
                block.line,
                f"with {len(parents)} parents for '{child.variable.name}', the treewidth is too "
                f"large: the tables pass {MAX_TABLE_ENTRIES:,} entries, which is the limit",
            )
        conditionals[child.index] = Conditional(
            child.index,
            tuple(p.index for p in parents),
            _table(block, child, parents, rounded),
            block.line,
        )
    for name, entry in declared.items():
        if entry.index not in conditionals:
            raise _LineError(entry.line, f"'{name}' has no probability block")
    variables = tuple(entry.variable for entry in declared.values())
    return BayesianNetwork(variables, _parents_first(variables, conditionals))


def _keyword(piece: Piece) -> tuple[str, str]:
    parts = _KEYWORD.fullmatch(piece.text)
    assert parts
    return parts[1].lower(), parts[2]


def _variables(blocks: list[Piece]) -> dict[str, _Declared]:
    if not blocks:
        raise _LineError(1, "the file declares no variable")
    if len(blocks) > MAX_VARIABLES:
        raise _LineError(blocks[MAX_VARIABLES].line, f"the limit is {MAX_VARIABLES:,} variables")
    declared: dict[str, _Declared] = {}
    for block in blocks:
        name = " ".join(split_names(block.text))
        if not name or name in declared:
            raise _LineError(block.line, f"'{name}' is declared twice" if name else "no name here")
        variable = Variable(name, _states(block, name))
        declared[name] = _Declared(
            len(declared), variable, block.line, name_matcher(variable.states)
        )
    return declared


def _states(block: Piece, name: str) -> tuple[str, ...]:
    first, *others = block.inside or [block]
    typed = _TYPE.fullmatch(first.text)
    if others or not typed or not first.inside:
        raise _LineError(
            (others[0] if others and typed else first).line,
            f"'{name}' needs one statement of the form: type discrete [ 2 ] {{ yes, no }};",
        )
    states = split_names(", ".join(piece.text for piece in first.inside), int(typed[1]))
    if len(states) != int(typed[1]):
        raise _LineError(first.line, f"'{name}' declares {typed[1]} states and lists {len(states)}")
    if not 1 <= len(states) <= MAX_STATES or "" in states:
        raise _LineError(first.line, f"'{name}' must have from 1 to {MAX_STATES} named states")
    state, count = Counter(states).most_common(1)[0]
    if count > 1:
        raise _LineError(first.line, f"'{name}' lists the state '{state}' twice")
    return tuple(states)


def _family(
    block: Piece, declared: dict[str, _Declared], match: Callable[[str], str | None]
) -> list[_Declared]:
    """Return the variable of a probability block, and then its parents."""
    text = block.text[1:-1] if block.text[:1] + block.text[-1:] == "()" else block.text
    family: list[_Declared] = []
    for side in text.split("|", 1):
        for name in [side.strip()] if match(side.strip()) else split_names(side):
            if (known := match(name)) is None:
                raise _LineError(block.line, f"unknown variable '{name}'", suggest(name, declared))
            family.append(declared[known])
    if not family:
        raise _LineError(block.line, "this probability block names no variable")
    name, count = Counter(member.variable.name for member in family).most_common(1)[0]
    if count > 1:
        fault = "its own parent, which is a cycle" if declared[name] is family[0] else "here twice"
        raise _LineError(block.line, f"'{name}' is {fault}")
    return family


def _table(
    block: Piece, child: _Declared, parents: list[_Declared], rounded: list[str]
) -> NDArray[np.float64]:
    """Add to `rounded` the line and the sum of the first row that is worth a notice."""
    name, size = child.variable.name, len(child.variable.states)
    shape = tuple(len(parent.variable.states) for parent in parents)
    table, lines = np.zeros((*shape, size)), np.zeros(shape, np.int64)

    def row_name(at: Iterable[int]) -> str:
        given = (
            f"{p.variable.name}={p.variable.states[s]}" for p, s in zip(parents, at, strict=True)
        )
        return f"'{name}'" + (" given " + ", ".join(given) if parents else "")

    defaults: list[tuple[list[float], int]] = []
    for piece in block.inside or ():
        keyword, rest = _keyword(piece)
        if keyword == "default" and not defaults:
            defaults.append((_numbers(piece.line, rest, size, name), piece.line))
        elif keyword == "table" and not lines.any():
            # The variable's own state changes slowest, and its last parent's fastest.
            numbers = _numbers(piece.line, rest, table.size, name)
            table[...], lines[...] = (
                np.reshape(numbers, (size, -1)).T.reshape(table.shape),
                piece.line,
            )
        elif piece.text.startswith("(") and ")" in piece.text:
            condition, _, rest = piece.text[1:].rpartition(")")
            at = _parent_states(piece.line, condition, parents)
            if lines[at]:
                raise _LineError(piece.line, f"{row_name(at)} is on line {lines[at]} too")
            table[at], lines[at] = _numbers(piece.line, rest, size, name), piece.line
        else:
            raise _LineError(
                piece.line,
                f"unexpected {piece.text!r:.40}",
                "a block has one 'table', or rows such as '(yes, no) 0.2, 0.8;' and one 'default'",
            )
    for numbers, line in defaults:
        table[lines == 0], lines[lines == 0] = numbers, line
    if not lines.all():
        raise _LineError(block.line, f"no probabilities for {row_name(np.argwhere(lines == 0)[0])}")
    totals = table.sum(axis=-1)
    errors = np.asarray(abs(totals - 1) - 1e-9)
    if (errors > ROW_TOLERANCE).any() and (wrong := errors > _rounding(table)).any():
        at = tuple(np.argwhere(wrong)[0])
        whole = parents and any(_keyword(piece)[0] == "table" for piece in block.inside or ())
        raise _LineError(
            int(lines[at]),
            f"the probabilities of {row_name(at)} sum to {totals[at]:.6g}, not 1",
            f"a table lists every case of the first state of '{name}' first" if whole else None,
        )
    if (errors > ROW_TOLERANCE).any():
        at = tuple(np.argwhere(errors > ROW_TOLERANCE)[0])
        rounded.append(f"{lines[at]}: the probabilities of {row_name(at)} sum to {totals[at]:.6g}")
    table /= totals[..., None]
    return table


def _rounding(table: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return how far from 1 each row may sum, for being cut to the decimals that it has."""
    unit = np.zeros(table.shape[:-1])
    for decimals in (4, 3, 2):
        unit[(np.round(table, decimals) == table).all(axis=-1)] = 10.0**-decimals
    return np.clip(unit * (table.shape[-1] - 1), ROW_TOLERANCE, MAX_ROUNDING)  # type: ignore[no-any-return]


def _parent_states(line: int, text: str, parents: list[_Declared]) -> tuple[int, ...]:
    names = split_names(text, len(parents))
    if len(names) != len(parents):
        raise _LineError(
            line,
            f"this row names {len(names)} states for {len(parents)} parents",
            "is a semicolon missing?" if ")" in text else None,
        )
    at = []
    for name, parent in zip(names, parents, strict=True):
        states = parent.variable.states
        if (state := parent.match_state(name)) is None:
            raise _LineError(
                line, f"'{name}' is not a state of '{parent.variable.name}'", suggest(name, states)
            )
        at.append(states.index(state))
    return tuple(at)


def _numbers(line: int, text: str, count: int, name: str) -> list[float]:
    numbers = []
    for word in text.replace(",", " ").split():
        try:
            numbers.append(float(word))
        except ValueError:
            raise _LineError(line, f"{word!r:.40} is not a number") from None
    if len(numbers) != count:
        raise _LineError(line, f"'{name}' needs {count} probabilities here, not {len(numbers)}")
    for number in numbers:
        if not 0 <= number <= 1 + ROW_TOLERANCE:
            raise _LineError(line, f"{number:g} is not a probability, which is from 0 to 1")
    return numbers


def _parents_first(
    variables: tuple[Variable, ...], conditionals: dict[int, Conditional]
) -> tuple[Conditional, ...]:
    graph = {index: conditionals[index].parents for index in range(len(variables))}
    try:
        return tuple(conditionals[index] for index in TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle: list[int] = error.args[1]
        names = [variables[index].name for index in cycle]
        shown = names if len(names) <= 12 else [*names[:10], "...", names[-1]]
        raise _LineError(
            max(conditionals[index].line or 0 for index in cycle),
            "the network has a cycle: " + " -> ".join(shown),
            "remove one of these arcs",
        ) from None
