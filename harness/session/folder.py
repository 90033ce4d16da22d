"""The results folder. It never shows an earlier run's verdict, and no run writes over a file that
is its own input or another tool's.
"""

from __future__ import annotations

import argparse
import contextlib
import hashlib
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

import filelock

from tinynesy.harness.results import RESULTS_FILE, SUPERSEDED_FILE, read_results, results_file
from tinynesy.sdk.build.folder import file_digest
from tinynesy.sdk.support.errors import InputError
from tinynesy.sdk.support.files import cache_folder, write_atomic

DEFAULT_FOLDER = Path("results")
JUNIT_FILE = "junit.xml"
HTML_FILE = "report.html"
RELEASE_FILE = "release.html"
BASELINE_COPY = "baseline.json"
_ELSEWHERE = "choose another folder with -o (under pytest, --results)"
JUNIT_MARK = "A test run of tinynesy"
_OUR_REPORT = re.compile(
    rb'<(main|div) class="nesy[" ]|>Test run on |name="tinynesy"|<property name="log" value="logs/|'
    + JUNIT_MARK.encode()
)
"""What our pages and JUnit files hold, in every release."""


def held(folder: Path) -> contextlib.ExitStack:
    """Keep other runs out of a results folder, where each could show the other's verdict."""
    key = hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:32]
    hold = contextlib.ExitStack()
    try:
        hold.enter_context(filelock.FileLock(cache_folder("locks") / f"{key}.results", timeout=0))
    except filelock.Timeout:
        raise InputError(f"another test run is writing to {folder}", hint=_ELSEWHERE) from None
    return hold


def withdraw_verdict(
    folder: Path,
    baseline: Path | None,
    inputs: Iterable[Path | str | None] = (),
    reports: Collection[Path] | None = None,
) -> Path | None:
    """Take the last run's verdict away, before anything can refuse this run.

    `reports` are what this run will write besides the results, by default both in the folder.
    Returns the baseline to read, which is a copy if this run would replace the one that was named.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and the results need a folder")
    results, superseded = folder / RESULTS_FILE, folder / SUPERSEDED_FILE
    baseline = results_file(baseline) if baseline else None
    if baseline and _is_among(baseline, (results, superseded)):
        baseline = _kept(baseline, folder)
    usual = [folder / JUNIT_FILE, folder / HTML_FILE]
    written = [results, *(usual if reports is None else reports)]
    read = [Path(path) for path in (baseline, *inputs) if path]
    for path in {*written, *usual, folder / RELEASE_FILE}:
        if not _is_ours(path) or _is_among(path, read):
            continue
        if path == results:
            path.replace(superseded)
        else:
            path.unlink()
    for path in read:
        if _is_among(path, written):
            raise InputError(
                f"{path} is read by this run, which would write over it", hint="move it"
            )
    # A report that the user sent somewhere else is theirs to write over.
    for path in (results, *usual):
        if path in written:
            check_replaceable(path)
    return baseline


def check_replaceable(path: Path) -> None:
    """Refuse to write over a file that no test run of ours made."""
    if path.exists() and path.stat().st_size and not _is_ours(path):
        raise InputError(
            f"{path} is not a file that this tinynesy wrote, and it would be replaced",
            hint=f"move it, or {_ELSEWHERE}",
        )


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    if path.name != RESULTS_FILE:
        return bool(_OUR_REPORT.search(path.read_bytes()))
    try:
        read_results(path)
    except InputError:
        return False
    return True


def _is_among(path: Path, others: Iterable[Path]) -> bool:
    return path.is_file() and any(other.is_file() and path.samefile(other) for other in others)


def _kept(baseline: Path, folder: Path) -> Path:
    read_results(baseline)
    digest, copy = file_digest(baseline), folder / BASELINE_COPY
    if copy.is_symlink() or (copy.exists() and file_digest(copy) != digest):
        copy = copy.with_stem(f"baseline-{digest[:8]}")
    write_atomic(copy, baseline.read_bytes())
    return copy


def withdraw_after_refusal(words: Iterable[str], *folder_flags: str) -> None:
    """Take the verdict away for a command line that could not be parsed."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument(*folder_flags, dest="folder", nargs="?", type=Path)
    parser.add_argument("--baseline", "--nesy-baseline", nargs="?", type=Path)
    known, others = parser.parse_known_args(list(words))
    inputs = [word.rpartition("=")[2] for word in others]
    folder = known.folder or DEFAULT_FOLDER
    # The user is told of the first fault, and not of any here.
    with contextlib.suppress(InputError, OSError), held(folder):
        withdraw_verdict(folder, known.baseline, inputs)
