"""A piece of generated C, and how Python values and users' names are written into it."""

from __future__ import annotations

import re
import textwrap
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ARENA_ALIGNMENT = 16


@dataclass(frozen=True)
class Code:
    """Source files for one flat folder. Every external symbol starts with the name it was given."""

    files: Mapping[str, str]
    """Text by file name. Each `.c` and `.S` file is a translation unit."""
    arena_bytes: int
    """Working memory, aligned to ARENA_ALIGNMENT. It holds nothing from one run to the next."""
    constants: Mapping[str, int] = field(default_factory=dict)
    """The bytes of each `const` table, by symbol, so that a target can place it in RAM or flash."""
    parameter_bytes: int = 0
    """Of the structs that describe layers and tapes, on a 32-bit processor."""

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in self.files.items():
            (folder / name).write_bytes(text.encode())


def c_type(dtype: np.dtype[Any]) -> str:
    return {"float32": "float", "float64": "double"}.get(dtype.name, f"{dtype.name}_t")


def c_literal(value: np.generic) -> str:
    """Return a constant of exactly this value. Floats are hexadecimal, so nothing is rounded."""
    if isinstance(value, np.floating):
        digits = re.sub(r"\.?0*p", "p", float(value).hex())
        return digits + ("f" if value.dtype == np.float32 else "")
    if isinstance(value, np.signedinteger) and value.itemsize >= 4:
        # The literal 2147483648 alone would not be an int.
        return f"({value + 1} - 1)" if value == np.iinfo(value.dtype).min else str(value)
    return f"{value}u" if value.itemsize >= 4 else str(value)


def c_values(values: NDArray[Any]) -> str:
    """Return the inside of an array's initialiser, indented and wrapped."""
    flat = values.ravel()
    small = flat.dtype.kind in "iu" and flat.itemsize < 4
    items = list(map(str, flat.tolist())) if small else [c_literal(value) for value in flat]
    per_line = max(1, 96 // (max(map(len, items), default=1) + 2))
    lines = (", ".join(items[i : i + per_line]) + "," for i in range(0, len(items), per_line))
    return textwrap.indent("\n".join(lines), "    ")


def c_string(text: str) -> str:
    """Return a string literal. Octal escapes keep quotes, trigraphs and newlines harmless."""
    plain = re.compile(r"[A-Za-z0-9 _.,:;()=+<>\[\]{}!#%&'^|~-]")
    return (
        '"' + "".join(chr(b) if plain.match(chr(b)) else f"\\{b:03o}" for b in text.encode()) + '"'
    )


def c_comment(text: str) -> str:
    """Return text that cannot end, nest or continue the comment that it is put in."""
    return re.sub(r"[^A-Za-z0-9 _.,:;()=+<>\[\]-]", "_", _without_accents(text))[:120]


def c_identifier(text: str) -> str:
    """Return the letters and digits of a name, to follow a prefix. Two names may collide."""
    return re.sub(r"[^A-Za-z0-9]+", "_", _without_accents(text)).strip("_")


def _without_accents(text: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
