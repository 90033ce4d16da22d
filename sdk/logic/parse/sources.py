"""What can be said of a program's files without grounding it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tinynesy.sdk.logic.parse.parser import parse, read_source
from tinynesy.sdk.logic.parse.syntax import Syntax
from tinynesy.sdk.logic.parse.tokens import Source, joined, text_of
from tinynesy.sdk.support.errors import InputError


def program_files(path: Path) -> list[Path]:
    """Return the program, then every file that it includes."""
    return [
        path,
        *(Path(source.name) for _, sources in read_syntax(path).includes for source in sources),
    ]


def needs_fitting(path: Path) -> bool:
    annotations = read_syntax(path).annotations
    return any(p.learned for annotation in annotations for p in annotation.probabilities)


def changes_dialect(source: Source, name: str) -> bool:
    """Whether the same text would give other rules under another file name."""
    renamed = replace(source, name=name)
    if renamed.is_prolog == source.is_prolog:
        return False

    def rules(each: Source) -> list[list[str]]:
        parts = ([*r.head, *joined(b.pieces for b in r.body)] for r in parse(each).rules)
        return [[text_of(piece) for piece in pieces] for pieces in parts]

    before = rules(source)
    with suppress(InputError):
        return before != rules(renamed)
    return True


def read_syntax(path: Path) -> Syntax:
    return parse(read_source(path))
