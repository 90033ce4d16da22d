"""A small project, devices that misbehave, and ready-made results, for the harness's tests."""

import dataclasses
import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
from elftools.elf.elffile import ELFFile

from tests.support.tflite_builder import ModelBuilder, small_cnn
from tinynesy.harness.results import BoardResults, Case, Metric, Provenance, Results
from tinynesy.harness.verdict import verdict_of
from tinynesy.sdk.build.folder import Build
from tinynesy.sdk.circuit.circuit import CircuitBuilder, Variable
from tinynesy.sdk.circuit.io.files import write_circuit
from tinynesy.sdk.network.reader import read_tflite
from tinynesy.sdk.network.reference import evaluate

CLASSES = ["<script>alert(1)</script>", "=1+1", "$a$ & [red]\x1b[2J"]
SAMPLES = 60
MISTAKES = 15

PROJECT = """
name = "<b>gate</b>"
circuit = "checker.pc.json"
inputs = "big"
fpga.networks = "processor"

[networks.cnn]
file = "cnn.tflite"
mean = 128
std = 128
classes = {classes}

[[feeds]]
network = "cnn"
variables = "sees{{index}}"

[queries.likelihood]
kind = "likelihood"

[queries.posterior]
kind = "posterior"
outcomes = "sees{{index}}"

[data.inputs_by_label]
{first} = ["big"]
{second} = []
{third} = []
"""


def write_project(folder):
    """A CNN of three classes, of which only the first is big, with `data.npz` beside it.

    The labels are the CNN's own predictions, but for the first MISTAKES samples.
    """
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "cnn.tflite").write_bytes(small_cnn(seed=3, classes=3))
    names = dict(zip(("first", "second", "third"), map(json.dumps, CLASSES), strict=True))
    (folder / "nesy.toml").write_text(PROJECT.format(classes=json.dumps(CLASSES), **names))

    atoms = ("sees0", "sees1", "sees2", "big")
    builder = CircuitBuilder([Variable(name, ("false", "true")) for name in atoms])
    worlds = []
    for seen, big in enumerate((0.9, 0.1, 0.2)):
        leaves = [builder.leaf(variable, int(variable == seen)) for variable in range(3)]
        size = builder.sum([builder.leaf(3, 0), builder.leaf(3, 1)], [1 - big, big])
        worlds.append(builder.product([*leaves, size]))
    write_circuit(builder.finish(builder.sum(worlds, [0.5, 0.3, 0.2])), folder / "checker.pc.json")

    rng = np.random.default_rng(0)
    images = rng.integers(0, 200, (SAMPLES, 1, 1, 3)) + rng.integers(0, 56, (SAMPLES, 8, 8, 3))
    raw = (images - 128).astype(np.int8)[:, None]
    labels = evaluate(read_tflite(folder / "cnn.tflite"), [raw])[0].reshape(SAMPLES, 3).argmax(1)
    labels[:MISTAKES] = (labels[:MISTAKES] + 1) % 3
    np.savez(folder / "data.npz", images=images.astype(np.uint8), labels=labels)
    return folder


STICKY = """
started :- prev(is(_)).
0.34::is(sit); 0.33::is(walk); 0.33::is(run) :- not started.
0.9::is(sit); 0.05::is(walk); 0.05::is(run) :- prev(is(sit)).
0.05::is(sit); 0.9::is(walk); 0.05::is(run) :- prev(is(walk)).
0.05::is(sit); 0.05::is(walk); 0.9::is(run) :- prev(is(run)).
"""
STREAM = """
name = "gait"
program = "rules.lp"
stream = { lag = 2, period = 0.5 }
feeds = [{ variables = "is({class})" }]
networks.net = { file = "net.tflite", classes = ["sit", "walk", "run"] }
queries.now = { kind = "posterior", outcomes = "is({class})" }
data.test = "steps.npz"
"""
STEPS = 54
GLITCHES = (2, 14, 21, 39)


def write_stream_project(folder):
    """A network that says what it is given, and rules by which an activity tends to last.

    There are three sequences, in each of which the label changes twice. The network is right but
    for the single steps GLITCHES, which lie inside a stretch, so that the rules can mend them.
    """
    folder.mkdir(parents=True, exist_ok=True)
    m = ModelBuilder(1)
    (folder / "net.tflite").write_bytes(m.build(m.softmax(m.input((1, 3), scale=0.1))))
    (folder / "rules.lp").write_text(STICKY)
    (folder / "nesy.toml").write_text(STREAM)
    labels = np.arange(STEPS) // 6 % 3
    said = (labels + np.isin(np.arange(STEPS), GLITCHES)) % 3
    logits = 2 * np.eye(3, dtype=np.float32)[said]
    np.savez(folder / "steps.npz", images=logits, labels=labels, sequence=np.arange(STEPS) // 18)
    return folder


def variant(project, folder, text="", replace=("", "")):
    shutil.copytree(project, folder, ignore=shutil.ignore_patterns("build"))
    file = folder / "nesy.toml"
    file.write_text(file.read_text().replace(*replace) + text)
    return folder


def alter_devices(monkeypatch, **methods):
    """Replace methods of every device that is opened. Each is given the true one first."""
    true_open = Build.open

    def open_altered(build, connection=None):
        device = true_open(build, connection)
        device.log = connection.log
        for name, method in methods.items():
            if name == "info":
                device.info = dataclasses.replace(device.info, **method)
            else:
                true = getattr(device, name)
                setattr(device, name, lambda *args, m=method, true=true: m(true, *args))
        return device

    monkeypatch.setattr(Build, "open", open_altered)


def constant(path, part_of_name):
    """Return the bytes of the largest table in an ELF file that has this in its name."""
    with path.open("rb") as file:
        elf = ELFFile(file)
        symbols = elf.get_section_by_name(".symtab").iter_symbols()
        symbol = max((s for s in symbols if part_of_name in s.name), key=lambda s: s["st_size"])
        section = elf.get_section(symbol["st_shndx"])
        start = symbol["st_value"] - section["sh_addr"]
        return section.data()[start : start + symbol["st_size"]]


def metric(value, unit="instructions", origin="emulator", better="lower", **others):
    return Metric(value=value, unit=unit, origin=origin, better=better, **others)


def results(metrics=None, outcomes=("passed",), board="atom-m5", complete=True, **details):
    tests = [
        Case(id=f"t.py::test_{n}[{board}]", name=f"test_{n}", board=board, outcome=outcome)
        for n, outcome in enumerate(outcomes)
    ]
    facts = dict.fromkeys(("generator", "command", "host", "platform", "python"), "-")
    return Results(
        verdict=verdict_of(tests, complete),
        complete=complete,
        provenance=Provenance(started="2026-01-02T03:04:05+00:00", **facts),
        boards={board: BoardResults(metrics=metrics or {}, **details)},
        tests=tests,
    )


def start_pytest(folder, *arguments, plugins=(), env=None):
    """Start pytest in a user's repository, with the plugins that matter and no others."""
    names = ["tinynesy.harness.plugin", "pytest_metadata.plugin", "pytest_html.plugin", *plugins]
    alone = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": ",".join(names)}
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST_")}
    return subprocess.Popen(
        [sys.executable, "-m", "pytest", "-pno:cacheprovider", *map(str, arguments)],
        cwd=folder,
        env=inherited | alone | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process, status=0):
    try:
        output = process.communicate(timeout=600)[0]
    finally:
        process.kill()
    assert process.returncode == status, output
    return output


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came to hold"
        time.sleep(0.05)
    return value
