"""pytest's options, and the keys under which the plugin's parts meet. Only pytest is imported."""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from tinynesy.harness.session.request import Session
    from tinynesy.harness.session.trial import Trial

SESSION: pytest.StashKey[Session] = pytest.StashKey()
TRIAL: pytest.StashKey[Trial] = pytest.StashKey()

OPTIONS: dict[str, dict[str, Any]] = {
    "board": {"action": "append", "metavar": "BOARD", "help": "A name or a file. Repeatable."},
    "model": {"metavar": "MODEL", "help": "As for `sdk build`, or a build folder."},
    "lab": {"metavar": "FILE", "help": "Take boards from this lab file."},
    "port": {"action": "append", "metavar": "[BOARD=]PORT", "help": "Use the board on this port."},
    "emulate": {"action": "store_true", "help": "Use emulators in place of boards."},
    "data": {"metavar": "FILE", "help": "The samples to run."},
    "limit": {"metavar": "N", "help": "Use the first N samples."},
    "baseline": {"metavar": "FILE", "help": "Fail on regressions from these results."},
    "strict": {
        "action": argparse.BooleanOptionalAction,
        "help": "Fail if a budget or a comparison could not be applied, as by default.",
    },
    "results": {"metavar": "DIR", "help": "Where results, reports and logs go."},
    "option": {"action": "append", "metavar": "KEY=VALUE", "help": "A build option. Repeatable."},
}
SELECTING = ("board", "model", "lab", "port", "emulate")


def spaced_values(args: Sequence[str]) -> list[tuple[str, str]]:
    """Return those of our options that were typed as `--name value`, with their values."""
    valued = OPTIONS.keys() - {"emulate", "strict"}
    flags = {f"--{prefix}{name}" for name in valued for prefix in ("", "nesy-")}
    return [(flag, value) for flag, value in itertools.pairwise(args) if flag in flags]
