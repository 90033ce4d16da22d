"""Time and memory limits. clingo and the SDD library cannot be stopped, so a child runs them."""

from __future__ import annotations

import ctypes
import gc
import math
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

import psutil

from tinynesy.sdk.support.errors import InputError, NesyError, ToolError
from tinynesy.sdk.support.files import MIB, show_bytes
from tinynesy.sdk.support.progress import progress, still_working

SECONDS = 60
MEMORY_MIB = 2048

_POLL_SECONDS = 0.05
_QUIET_SECONDS = 5
"""Of processor time, between two reports of what a long compilation is doing."""
_PR_SET_PDEATHSIG = 1
_OBJECTS_PER_COLLECTION = 200_000
_STACK_BYTES = 255 * MIB  # Windows refuses 256.
"""Both libraries recurse once for each variable. Only the pages that they touch are allocated."""

T = TypeVar("T")
_parent: Connection | None = None


def announce(stage: str, suspects: Callable[[], Sequence[str]]) -> None:
    """Say what is about to be done, and which rules to blame if it has to be stopped."""
    if _parent is not None:
        _parent.send(("stage", (stage, list(suspects()))))


def report_progress(steps: float) -> None:
    """Advance the bar of a search. The time limit starts again, for the next program."""
    if _parent is not None:
        _parent.send(("progress", steps))
        _end_if_orphaned()


def guarded(name: str, work: Callable[..., T], *arguments: Any, steps: int | None = None) -> T:
    """Return `work(*arguments)`, or refuse the program called `name` when it passes a limit."""
    seconds = _setting("NESY_LOGIC_SECONDS", SECONDS)
    memory = _setting("NESY_LOGIC_MEMORY_MIB", MEMORY_MIB) * MIB
    # A forked child has the libraries loaded already, which saves most of a small query's time.
    method = "fork" if "fork" in multiprocessing.get_all_start_methods() else "spawn"
    context: Any = multiprocessing.get_context(method)
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_serve, args=(receiver, sender, work, arguments), daemon=True)
    inherited = psutil.Process().memory_info().rss if method == "fork" else 0
    _start(child)
    sender.close()
    try:
        with progress("Searching" if steps else f"Compiling {name}", steps) as advance:
            result = _watch(name, receiver, child.pid, seconds, memory, inherited, advance)
    finally:
        child.kill()
        child.join()
        receiver.close()
    if isinstance(result, Exception):
        raise result
    return result  # type: ignore[no-any-return]


def _start(child: BaseProcess) -> None:
    # A pool's worker is a daemon, which Python allows no child for fear of orphans. This child
    # ends with its parent, or when its time is up.
    current = multiprocessing.current_process()
    is_daemon, current.daemon = current.daemon, False
    try:
        with warnings.catch_warnings():
            # Python warns of forking beside threads. The child uses no lock that one could hold.
            warnings.simplefilter("ignore", DeprecationWarning)
            child.start()
    finally:
        current.daemon = is_daemon


def _setting(variable: str, default: float) -> float:
    with suppress(ValueError):
        if 0 < (value := float(os.environ.get(variable) or default)) < 1e9:
            return value
    raise InputError(f"{variable} must be a positive number, not '{os.environ[variable]}'")


def _watch(
    name: str,
    receiver: Connection,
    pid: int,
    seconds: float,
    memory: float,
    inherited: int,
    advance: Callable[[float], None],
) -> Any:
    stage, spent, told = "reading", 0.0, 0.0
    suspects: list[str] = []
    child = psutil.Process(pid)
    while True:
        if receiver.poll(_POLL_SECONDS):
            try:
                kind, content = receiver.recv()
            except EOFError:
                raise ToolError(
                    f"{name}: {stage} stopped abruptly, probably for lack of memory", suspects
                ) from None
            if kind == "done":
                return content
            if kind == "stage":
                stage, suspects = content
            else:
                advance(content)
                with suppress(psutil.NoSuchProcess):
                    spent = sum(child.cpu_times()[:2])
        with suppress(psutil.NoSuchProcess):
            # Processor time, so that a busy machine refuses no more than an idle one.
            used = sum(child.cpu_times()[:2])
            if used - max(told, spent) > _QUIET_SECONDS:
                told = used
                still_working(f"{name}: {stage}, after {used:.0f} s")
            if used - spent > seconds:
                limit, variable = f"{seconds:g} s", "NESY_LOGIC_SECONDS"
            elif child.memory_info().rss - inherited > memory:
                limit, variable = show_bytes(memory), "NESY_LOGIC_MEMORY_MIB"
            else:
                continue
            raise InputError(
                f"{name}: {stage} needs more than {limit}, which is the limit",
                suspects,
                hint=f"make the program smaller, or raise {variable}",
            )


def _end_if_orphaned() -> None:
    """Have the system stop the child a little after its parent would, in case that was killed."""
    with suppress(ImportError, ValueError):
        import resource

        end = math.ceil(time.process_time() + _setting("NESY_LOGIC_SECONDS", SECONDS)) + 10
        resource.setrlimit(resource.RLIMIT_CPU, (end, resource.getrlimit(resource.RLIMIT_CPU)[1]))


def _serve(
    receiver: Connection,
    sender: Connection,
    work: Callable[..., object],
    arguments: Sequence[object],
) -> None:
    global _parent
    _parent = sender
    receiver.close()  # Or an orphan would wait for ever to send a long answer.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        # The watch below cannot run while the SDD library holds the interpreter's lock.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    _end_if_orphaned()

    def run() -> None:
        try:
            result = work(*arguments)
        except (NesyError, OSError) as error:
            result = error
        except MemoryError:
            return
        except Exception:
            result = RuntimeError(traceback.format_exc())
        with suppress(BrokenPipeError):
            sender.send(("done", result))

    # Compiling makes millions of small objects and few cycles, so a search for them seldom pays.
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    sys.setrecursionlimit(_STACK_BYTES // 4096)
    threading.stack_size(_STACK_BYTES)
    worker = threading.Thread(target=run)
    worker.start()
    parent = multiprocessing.parent_process()
    assert parent
    while worker.is_alive():
        if not parent.is_alive():
            os._exit(1)
        worker.join(_POLL_SECONDS)
