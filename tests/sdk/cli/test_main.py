import subprocess
import sys

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from tests.support.cli import sdk, sdk_json
from tinynesy.sdk.cli.main import application


def command_lines(group=None, words=()):
    for name, command in (group or get_command(application())).commands.items():
        yield (*words, name)
        if hasattr(command, "commands"):
            yield from command_lines(command, (*words, name))


@pytest.mark.parametrize("words", command_lines(), ids=" ".join)
def test_every_commands_help_has_an_example(words):
    shown = " ".join(CliRunner().invoke(application(), [*words, "--help"]).output.split())
    assert f"sdk {' '.join(words)}" in shown.partition("Example:")[2]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "tinynesy", "--help"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "typer" in imported
    assert not imported & {"numpy", "pydantic", "clingo", "jinja2", "pytest", "scipy"}


def test_a_misspelt_command_suggests_the_right_one():
    assert "build" in sdk("biuld", status=2).stderr


def test_boards_lists_every_family():
    boards = {board["name"]: board["family"] for board in sdk_json("boards")["boards"]}
    assert boards.items() >= {"atom-m5": "esp32", "kv260": "fpga", "host": "host"}.items()


def test_doctor_says_what_is_missing_and_how_to_get_it():
    assert "MISSING" not in sdk("doctor", "--board", "atom-m5").stdout
    done = sdk("doctor", "--board", "host", env={"NESY_CC": "no-such-compiler"}, status=3)
    assert "MISSING" in done.stdout
    assert "apt-get install gcc" in done.stderr
