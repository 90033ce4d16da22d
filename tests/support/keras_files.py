"""The files that `keras_graphs` writes, made once a test run, by one process with TensorFlow."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock


def keras_files(tmp_path_factory):
    if importlib.util.find_spec("tensorflow") is None:
        pytest.skip("TensorFlow is not installed")
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "keras"
    folder.mkdir(exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "done").exists():
            command = [sys.executable, "-m", "tests.support.keras_graphs", folder]
            done = subprocess.run(
                command, cwd=Path(__file__).parents[2], capture_output=True, text=True
            )
            assert done.returncode == 0, done.stderr[-3000:]
            (folder / "done").touch()
    return folder
