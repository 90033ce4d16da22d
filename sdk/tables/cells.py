"""What the text of a table's cell means, however it was spelt."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable
from decimal import Decimal

_TRUTH = {
    **dict.fromkeys(("true", "t", "yes", "y", "on"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off"), False),
}
_INVISIBLE = re.compile(r"[\s\u00ad\u200b-\u200f\u2060\ufeff]|\x1b\[[\d;]*m|(?<=\w)\.\s*$")
_UNIT = re.compile(r"(?<=.)[(\[{].{0,30}[)\]}]$")
_MISSING = frozenset(("", "?", "na", "n/a", "#n/a", "<na>", "nan", "null"))
# "1,000" and "1.000" may be one or a thousand, so a comma before three digits makes no number.
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*|,(?!\d{3}$)\d+)?|\.\d+)(e[+-]?\d{1,3})?", re.ASCII)


def fold(text: str) -> str:
    """Return text without its case, spaces, Unicode form, terminal colours or final full stop."""
    return _INVISIBLE.sub("", unicodedata.normalize("NFKC", text).casefold())


def name_matcher(known: Iterable[str]) -> Callable[[str], str | None]:
    """Return a function that finds the known name equal to a text, or the only one like it."""
    exact = set(known)
    alike: dict[str, str | None] = {}
    for name in exact:
        key = fold(name)
        alike[key] = None if key in alike else name
    return lambda text: text if text in exact else alike.get(fold(text))


def match_name(name: str, known: Iterable[str]) -> str | None:
    return name_matcher(known)(name)


def without_unit(name: str) -> str:
    """Return a column's name without a unit in brackets at its end: `x (g)` gives `x`."""
    return _UNIT.sub("", name).rstrip()


def is_missing(text: str) -> bool:
    return fold(text) in _MISSING


def as_number(text: str) -> Decimal | None:
    """Return a number that is written with a decimal point or a decimal comma."""
    text = unicodedata.normalize("NFKC", text).strip().lower().replace("\N{MINUS SIGN}", "-")
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def as_truth(text: str) -> bool | None:
    if (number := as_number(text)) is not None:
        return bool(number) if number in (0, 1) else None
    return _TRUTH.get(fold(text))
