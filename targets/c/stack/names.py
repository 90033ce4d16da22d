"""Users' names as C identifiers, and records as C structs."""

from __future__ import annotations

import re
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from tinynesy.sdk.stack.stage import FieldPath, is_input_tensor
from tinynesy.targets.c.code import c_identifier, c_type

RESERVED = frozenset(Path(__file__).with_name("reserved.txt").read_text("ascii").split())
"""Keywords of C and C++, and the lower-case macros that compilers and Arduino define."""


def members(names: Iterable[str]) -> dict[str, str]:
    """Give each name its own lower-case identifier, as close to the name as C allows."""
    chosen: dict[str, str] = {}
    used: set[str] = set()
    for position, name in enumerate(names):
        identifier = _identifier(name)
        while identifier in used:
            identifier += f"_{position}"
        used.add(identifier)
        chosen[name] = identifier + "_" if identifier in RESERVED else identifier
    return chosen


def constants(names: Iterable[str], others: Iterable[str] = ()) -> dict[str, str]:
    """Give each name an upper-case identifier that none of the `others` could be taken for.

    Signs and letters that C lacks are spelt out. Names that are alike even then get a checksum
    each, so that no identifier depends on their order.
    """
    spelt = {name: _spelt(name) for name in names}
    owners = defaultdict(set)
    for name in (*spelt, *others):
        owners[_spelt(name)].add(name)
    return {
        name: text if len(owners[text]) == 1 else f"{text}_X{zlib.crc32(name.encode()):08X}"
        for name, text in spelt.items()
    }


def name_comment(name: str) -> str:
    """Return a name in its own script, without what could end, nest or continue a comment."""
    return re.sub(r"[^\w .,:;()=+<>\[\]'\"-]", "_", unicodedata.normalize("NFC", name))[:200]


def _identifier(name: str) -> str:
    identifier = c_identifier(name).lower()[:48].rstrip("_")
    return identifier if identifier[:1].isalpha() else "n" + identifier


def _spelt(name: str) -> str:
    text = re.sub(r"(?<![\w)])-(?=\w)", " minus ", unicodedata.normalize("NFC", name))
    foreign = {c for c in text if c.isalnum() and not c_identifier(c)}
    return _identifier("".join(f" u{ord(c):04x} " if c in foreign else c for c in text)).upper()


def member_path(dtype: np.dtype[np.void], path: Iterable[str]) -> str:
    """Return how C reaches a member of a record, such as `networks.cnn.input0`."""
    parts = []
    for name in path:
        parts.append(members(dtype.names or ())[name])
        dtype = dtype[name]
    return ".".join(parts)


def struct_members(dtype: np.dtype[np.void], path: FieldPath = ()) -> str:
    indent = "    " * (len(path) + 1)
    lines = []
    for name, member in members(dtype.names or ()).items():
        field, note = dtype[name], "" if member == name else f" /* {name_comment(name)} */"
        if field.names:
            inner = struct_members(field, (*path, name))
            lines.append(f"{indent}struct {{\n{inner}\n{indent}}} {member};{note}")
        else:
            lengths = "".join(f"[{length}]" for length in field.shape)
            alignment = "NESY_WORD_ALIGNED " * is_input_tensor((*path, name))
            lines.append(f"{indent}{alignment}{c_type(field.base)} {member}{lengths};{note}")
    return "\n".join(lines)
