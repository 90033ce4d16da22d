"""The column `sequence`, which says where a sequence of steps begins."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinynesy.sdk.support.errors import InputError
from tinynesy.sdk.tables.cells import fold


def sequence_starts(marks: NDArray[Any], place: Callable[[int], str]) -> tuple[int, ...]:
    """Return the first row, and each whose mark differs from the last in more than its spelling."""
    marks = marks.reshape(len(marks), -1)
    changes = np.flatnonzero((marks[1:] != marks[:-1]).any(axis=1)) + 1
    starts: list[int] = []
    seen, last = set(), None
    for row in [0, *changes.tolist()]:
        name = tuple(fold(str(value)) for value in marks[row])
        if name in (("",), ("nan",)):
            raise InputError(f"{place(row)} is empty", hint="name the sequence on every row")
        if name == last:
            continue
        if name in seen:
            raise InputError(
                f"{place(row)}: '{marks[row, 0]}' comes back, and may go on or start afresh",
                hint="keep the rows of a sequence together, or give this stretch a name of its own",
            )
        starts.append(row)
        seen.add(last := name)
    return tuple(starts)
