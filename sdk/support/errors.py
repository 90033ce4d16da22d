"""Expected failures. Each gives the place, the cause and the way out, and has an exit status."""

from __future__ import annotations

import difflib
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")


class NesyError(Exception):
    """The base of every error that the SDK raises on purpose."""

    exit_status = 2

    def __init__(self, message: str, details: Iterable[str] = (), hint: str | None = None) -> None:
        self.message = message
        self.details = tuple(details)
        self.hint = hint
        super().__init__(message, self.details, hint)

    def __str__(self) -> str:
        hint = [f"hint: {self.hint}"] if self.hint else []
        return "\n  ".join([self.message, *self.details, *hint])


class InputError(NesyError):
    """A file or an argument is wrong, or past a limit."""


class FitError(InputError):
    """A model is too large for a board, or for any device."""


class CheckError(NesyError):
    """The thing under test is at fault: a failed self-test, a firmware crash, a missed budget."""

    exit_status = 1


class ToolError(NesyError):
    """A compiler, an emulator or another program is missing or failed."""

    exit_status = 3


class LabError(ToolError):
    """A board cannot be reached, flashed or reserved. It says nothing about the model."""


class NesyWarning(UserWarning):
    """Something that the user should know, and that does not stop the work."""


@dataclass(frozen=True)
class Notice:
    """Something to tell the user about a result that is right. A wrong one is an error.

    Work returns its notices with its result. Only a command or a public function shows them.
    """

    message: str
    hint: str | None = None

    def __str__(self) -> str:
        return self.message + (f"\n  hint: {self.hint}" if self.hint else "")


@dataclass(frozen=True)
class Noted(Generic[T]):
    """A result that has no place of its own for its notices."""

    value: T
    notices: tuple[Notice, ...] = ()

    def after(self, earlier: Iterable[Notice]) -> Noted[T]:
        return Noted(self.value, (*earlier, *self.notices))

    def shown(self) -> T:
        show_notices(self.notices)
        return self.value


def show_notices(notices: Iterable[Notice]) -> None:
    for notice in dict.fromkeys(notices):
        warnings.warn(str(notice), NesyWarning, stacklevel=1)


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a hint for an unknown name: the nearest known one, or else the first few."""
    names = list(known)
    by_case = {candidate.casefold(): candidate for candidate in names}
    if near := difflib.get_close_matches(name.casefold(), by_case, n=1):
        return f"did you mean '{by_case[near[0]]}'?"
    if not names:
        return "there are none to choose from"
    return "choose from " + ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
