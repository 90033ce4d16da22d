"""Finding a Python that can import pynq, whose pins rule out TensorFlow and labgrid."""

from __future__ import annotations

import importlib.util
import os
import shutil
import sys
from pathlib import Path

from tinynesy.sdk.support.cache import cached
from tinynesy.sdk.support.errors import ToolError
from tinynesy.sdk.support.progress import progress
from tinynesy.sdk.support.tools import Requirement, Tool, run_program

# pynq 4 cannot read the hand-off files of a PYNQ-Z2, and pynq 3 cannot use pycparser 3.
REQUIREMENTS = ("pynq==3.1.2", "pycparser<3")
NEWEST_PYTHON = (3, 12)
"""The last for which pynq's numpy and grpcio have wheels."""
INSTALL_SECONDS = 1200

CHOSEN = Tool((), "NESY_PYNQ_PYTHON", "to run pynq", "install pynq in an environment")


def pynq_python() -> str:
    """Return the interpreter that the user named, this one, or one made for the purpose."""
    if os.environ.get(CHOSEN.variable):
        return CHOSEN.path()
    if importlib.util.find_spec("pynq"):
        return sys.executable
    return str(
        cached("pynq", [*REQUIREMENTS, sys.base_prefix, sys.version], _create) / "bin/python"
    )


def pynq_requirement() -> Requirement:
    here = sys.executable if importlib.util.find_spec("pynq") else None
    return Requirement(
        "pynq",
        "to drive or simulate a PYNQ board",
        CHOSEN.locate() if os.environ.get(CHOSEN.variable) else here,
        f"none: the first use installs it in the cache, unless {CHOSEN.variable} names a Python",
        optional=True,
    )


def _create(folder: Path) -> None:
    python = folder / "bin/python"
    base = (
        sys.executable
        if sys.version_info[:2] <= NEWEST_PYTHON
        else "python{}.{}".format(*NEWEST_PYTHON)
    )
    commands: list[list[str | Path]]
    if uv := shutil.which("uv"):
        # Damage to a file that is a link into uv's own cache would outlive the environment.
        install = ["install", "--compile-bytecode", "--link-mode=copy"]
        commands = [
            [uv, "venv", "--no-project", "--python", base, folder],
            [uv, "pip", *install, "--python", python, *REQUIREMENTS],
        ]
    else:
        commands = [[base, "-m", "venv", folder], [python, "-m", "pip", "install", *REQUIREMENTS]]
    try:
        with progress(f"Installing {REQUIREMENTS[0]} in the cache, once"):
            for command in commands:
                run_program(command, folder, INSTALL_SECONDS)
    except ToolError as error:
        raise ToolError(
            f"pynq could not be installed: {error.message}",
            error.details,
            hint=f"install {' '.join(map(repr, REQUIREMENTS))} under Python 3.10 to 3.12, "
            f"and set {CHOSEN.variable} to that python",
        ) from None
