"""Files as version 1 stored them. The samples never change, and every release opens them."""

import math
import tarfile
from pathlib import Path

import pytest

from tests.support.cli import sdk
from tinynesy import BuildOptions, Connection, build, open_build, run

SAMPLES = Path(__file__).parent / "formats" / "v1"


def check_answers(built):
    results = run(built, built.stack.project.test_data, connection=Connection(emulate=True))
    assert [result["true_class"] for result in results] == ["cat", "bird", "fish", "bird"]
    for result in results:
        agrees = (result["class"] == "bird") == (result["true_class"] == "bird")
        expected = math.log(0.6 / 3 * (0.9 if agrees else 0.1))
        assert result["log_likelihood"] == pytest.approx(expected, abs=1e-3)
        assert result["consistent"] == agrees
        assert result["queries"].keys() == {"likelihood", "pet", "best"}


def test_a_project_builds_for_a_board_file(tmp_path):
    built = build(SAMPLES / "project", SAMPLES / "board.toml", BuildOptions(), tmp_path / "out")
    assert built.manifest.resources["flash"].available == 2 << 20
    check_answers(built)


@pytest.mark.parametrize("board", ["atom-m5", "kv260"])
def test_a_build_folder_runs_and_passes_the_suite(board, tmp_path):
    with tarfile.open(SAMPLES / "builds.tar.xz") as archive:
        for member in (member for member in archive if member.isfile()):
            (tmp_path / member.name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / member.name).write_bytes(archive.extractfile(member).read())
    check_answers(open_build(tmp_path / board))
    sdk("test", board, "--emulate", cwd=tmp_path)
