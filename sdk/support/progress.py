"""Progress of long work, shown on standard error by the `sdk` command and silent in a library."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from tinynesy.sdk.support.text import plain

if TYPE_CHECKING:
    from rich.progress import Progress

_enabled = ContextVar("enabled", default=False)
_display: ContextVar[Progress | None] = ContextVar("display", default=None)


def show_progress() -> None:
    _enabled.set(True)


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar. Without a total the bar only shows the time spent."""
    if not _enabled.get():
        yield lambda _steps: None
        return
    from rich.markup import escape

    with _shared_display() as display:
        task = display.add_task(escape(description), total=total)
        try:
            yield lambda steps: display.advance(task, steps)
        finally:
            display.remove_task(task)


def still_working(text: str) -> None:
    """Say what long work has come to. A terminal shows it on the newest bar, a log as a line."""
    if (display := _display.get()) is None:
        return
    if display.disable:
        print(plain(text), file=sys.stderr, flush=True)
    else:
        from rich.markup import escape

        display.update(display.task_ids[-1], description=escape(text))


@contextmanager
def _shared_display() -> Iterator[Progress]:
    """Nested bars share one display, since a terminal has room for only one."""
    if (outer := _display.get()) is not None:
        yield outer
        return
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    console = Console(stderr=True)
    with Progress(
        *Progress.get_default_columns()[:3],
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as display:
        token = _display.set(display)
        try:
            yield display
        finally:
            _display.reset(token)
