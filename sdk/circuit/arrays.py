"""Array types and helpers that the circuit modules share."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]


def distinct_rows(rows: NDArray[Any]) -> tuple[Indices, Indices]:
    """Return where each distinct row first comes, and which of them each row is.

    Rows are compared as bytes, which is many times faster than `np.unique(axis=0)`.
    """
    packed = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    _, first, same = np.unique(packed, return_index=True, return_inverse=True)
    return first, same


def log(values: Floats) -> Floats:
    """Return natural logarithms, -inf for 0, without a warning."""
    with np.errstate(divide="ignore"):
        return np.log(values)
