"""Locks on boards. They hold across processes and users, and end when their holder dies."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shlex
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import filelock

from tinynesy.sdk.support.errors import LabError, Notice, show_notices
from tinynesy.sdk.support.files import write_atomic

POLL_SECONDS = 0.05
THIS_MACHINE = "this machine"
"""The address of a board that the SDK itself runs on."""

_mine: weakref.WeakValueDictionary[tuple[int, Path], filelock.BaseFileLock]
_mine = weakref.WeakValueDictionary()
"""The locks that are held, by thread and file."""


def canonical(port: str) -> str:
    """Return one spelling for all names of a port: links followed, user and options dropped."""
    if os.path.lexists(port) and not Path(port).is_dir():
        return str(Path(port).resolve())
    address = port.rpartition("://")[2].partition("?")[0].rstrip("/").casefold()
    if port.casefold().startswith("ssh://"):
        address = address.rpartition("@")[2].removesuffix(":22")
    host, colon, number = address.removeprefix("\\\\.\\").partition(":")
    return ("127.0.0.1" if host == "localhost" else host) + colon + number


def hold(address: str | None, seconds: float) -> contextlib.ExitStack:
    """Wait for the board at an address, unless this thread has it already, as a test does."""
    key = canonical(address) if address else None
    if key is None or (threading.get_ident(), _path(key, ".lock")) in _mine:
        return contextlib.ExitStack()
    holder = shlex.join([Path(sys.argv[0]).name, *sys.argv[1:2]])
    if held := try_lock([key], holder):
        return held
    busy = f"{address} is in use by {last_holder([key])}"
    if seconds:
        # Said at once, since the wait is what it is about.
        show_notices([Notice(f"{busy}; waiting for it, up to {seconds:g} s")])
    if found := wait_for_one({key: lambda: [key]}, [key], holder, seconds):
        return found[1]
    raise LabError(
        f"{address} is in use by {last_holder([key])}", hint="try again when that has ended"
    )


def wait_for_one(
    boards: Mapping[str, Callable[[], list[str]]], queue: list[str], holder: str, seconds: float
) -> tuple[str, contextlib.ExitStack] | None:
    """Lock the first of `boards` to come free. Each gives the keys that it has at that moment."""
    deadline = time.monotonic() + seconds
    # One waiter of a queue at a time watches the boards. A process that frees a board finds that
    # place taken, so it cannot take the board straight back and starve the others.
    place = "queue " + " ".join(sorted(queue))
    with contextlib.ExitStack() as waiting:
        turn = None
        while True:
            late = time.monotonic() >= deadline
            if turn is None and (turn := try_lock([place], holder)):
                waiting.enter_context(turn)
            for name, keys in boards.items() if turn or late else ():
                if held := try_lock(keys(), holder):
                    return name, held
            if late:
                return None
            time.sleep(POLL_SECONDS)


def lock_folder() -> Path:
    # Not TMPDIR or the user's cache: CI jobs each have their own, and must still meet here.
    shared = Path("/tmp" if os.name == "posix" else tempfile.gettempdir()) / "tinynesy-locks"
    folder = Path(os.environ.get("NESY_LOCKS") or shared)
    if not folder.is_dir():
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(PermissionError):  # Another user made it first.
            folder.chmod(0o777)
    return folder


def _path(key: str, suffix: str) -> Path:
    return lock_folder() / (hashlib.sha256(key.encode()).hexdigest()[:24] + suffix)


def try_lock(keys: Iterable[str], holder: str) -> contextlib.ExitStack | None:
    """Take every lock or none, without waiting. Closing the result frees them."""
    with contextlib.ExitStack() as held:
        for key in sorted(set(keys)):
            try:
                lock = filelock.FileLock(_path(key, ".lock"), mode=0o666, thread_local=False)
                lock.acquire(blocking=False)
                held.callback(lock.release)
                _mine[mine := (threading.get_ident(), _path(key, ".lock"))] = lock
                held.callback(_mine.pop, mine, None)
                write_atomic(_path(key, ".holder"), f"process {os.getpid()}: {holder}")
            except filelock.Timeout:
                return None
            except OSError as error:
                raise LabError(
                    f"{error.filename}: cannot lock a board: {error.strerror}",
                    hint="set NESY_LOCKS to a folder that every job on this machine can write to",
                ) from None
        return held.pop_all()


def last_holder(keys: Iterable[str]) -> str:
    """Say who took one of these locks last, which for a busy board is who has it."""
    try:
        notes = [path for key in keys if (path := _path(key, ".holder")).exists()]
        return max(notes, key=lambda path: path.stat().st_mtime_ns).read_text("utf-8")
    except (OSError, ValueError):
        return "another process"
