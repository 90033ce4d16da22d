"""A table as evidence on a circuit's variables."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tinynesy.sdk.circuit.circuit import MISSING, States, Variable
from tinynesy.sdk.support.errors import InputError, Notice, suggest
from tinynesy.sdk.tables.cells import (
    as_number,
    as_truth,
    fold,
    is_missing,
    match_name,
    name_matcher,
)
from tinynesy.sdk.tables.table import Table, filled_width, read_table

__all__ = [
    "COUNT",
    "Observations",
    "match_name",
    "parse_count",
    "parse_state",
    "read_observations",
    "table_observations",
]

COUNT = "count"
MAX_COUNT = 10**12


@dataclass(frozen=True, eq=False)
class Observations:
    states: States
    counts: NDArray[np.int64]
    """How often each row was seen."""
    lines: list[int]
    notices: tuple[Notice, ...] = ()


def parse_state(variable: Variable, text: str) -> int:
    """Return the state that `text` names, or MISSING. Otherwise raise ValueError, saying why."""
    states = variable.states
    if (state := match_name(text, states)) is not None:
        return states.index(state)
    if is_missing(text):
        return MISSING
    meanings: list[Callable[[str], object]] = [as_number]
    if all(as_truth(state) is not None for state in states):
        meanings.append(as_truth)
    for meaning in meanings:
        if (value := meaning(text)) is not None:
            same = [index for index, state in enumerate(states) if meaning(state) == value]
            if len(same) == 1:
                return same[0]
    raise ValueError(f"{text!r:.80} is not a state of '{variable.name}': {suggest(text, states)}")


def read_observations(path: Path, variables: Sequence[Variable]) -> Observations:
    """Read columns by name, or by position where there is no header. Absent ones are MISSING."""
    visible = [variable for variable in variables if not variable.hidden]
    table = read_table(path, [*(variable.name for variable in visible), COUNT])
    if table.columns is not None and _are_states(table.columns, visible):
        table = read_table(path, headerless=True)
    return table_observations(table, variables)


def table_observations(table: Table, variables: Sequence[Variable]) -> Observations:
    visible = {v.name: index for index, v in enumerate(variables) if not v.hidden}
    if table.columns is None:
        columns, count_column = _by_position(table, list(visible)), None
    else:
        columns, count_column = _by_name(table, table.columns, list(visible))
    states = np.full((len(table.rows), len(variables)), MISSING, np.int8)
    cells = list(zip(*table.rows, strict=True))
    for name, column in columns.items():
        variable = variables[visible[name]]
        states[:, visible[name]] = _parse_column(
            table, column, cells[column], partial(parse_state, variable)
        )
    counts = np.ones(len(states), np.int64)
    if count_column is not None:
        counts[:] = _parse_column(table, count_column, cells[count_column], parse_count)
        if not counts.any():
            raise InputError(f"{table.path}: every count is 0")
    return Observations(states, counts, table.lines, table.notices)


def _are_states(header: Sequence[str], variables: Sequence[Variable]) -> bool:
    is_name = name_matcher(variable.name for variable in variables)
    return len(header) == len(variables) and all(
        match_name(cell, variable.states) and not is_name(cell)
        for cell, variable in zip(header, variables, strict=True)
    )


def _by_position(table: Table, names: list[str]) -> dict[str, int]:
    width = len(table.rows[0])
    if width < len(names) or filled_width(table.rows) > len(names):
        raise InputError(
            f"{table.path}:{table.lines[0]}: the table has no header and {width} "
            f"column{'s' * (width > 1)}, and the model has {len(names)} variables",
            hint="add a header that names each column",
        )
    return {name: column for column, name in enumerate(names)}


def _by_name(
    table: Table, header: tuple[str, ...], names: list[str]
) -> tuple[dict[str, int], int | None]:
    """Return the column of each variable that has one, and that of the counts."""
    match = name_matcher(names)
    columns: dict[str, int] = {}
    count_column = None
    for column, heading in enumerate(header):
        name = match(heading)
        if name is None and fold(heading) == COUNT and count_column is None:
            count_column = column
        elif name is None:
            raise InputError(
                f"{table.path}: column {column + 1}, {heading!r:.80}, is not in the model",
                hint=suggest(heading, [*names, COUNT]),
            )
        elif columns.setdefault(name, column) != column:
            raise InputError(
                f"{table.path}: columns {columns[name] + 1} and {column + 1} both name '{name}'"
            )
    return columns, count_column


def _parse_column(
    table: Table, column: int, cells: Sequence[str], parse: Callable[[str], int]
) -> NDArray[np.int64]:
    values = {}
    for cell in dict.fromkeys(cells):
        try:
            values[cell] = parse(cell)
        except ValueError as error:
            line = table.lines[cells.index(cell)]
            raise InputError(f"{table.path}:{line}: column {column + 1}: {error}") from None
    return np.fromiter(map(values.__getitem__, cells), np.int64, len(cells))


def parse_count(text: str) -> int:
    # Much of the world writes a thousand as 1.000.
    grouped = re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text)
    number = as_number(text)
    if grouped or number is None or not 0 <= number <= MAX_COUNT or number != int(number):
        raise ValueError(
            f"a count is a whole number from 0 to {MAX_COUNT}, without separators, not {text!r:.80}"
        )
    return int(number)
