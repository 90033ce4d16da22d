"""A small project whose circuit is a Bayesian network, so that its answers are easy to redo."""

import json

import numpy as np

from tests.support.tflite_builder import ModelBuilder, small_cnn
from tinynesy.sdk.build.folder import file_digest

CLASSES = ["cat", "bird", "fish"]
PRIOR = np.array([0.5, 0.3, 0.2])
WINGS = np.array([0.05, 0.9, 0.1])  # P(wings | class)
HOME = np.array([[0.8, 0.15, 0.05], [0.3, 0.6, 0.1], [0.0, 0.0, 1.0]])  # P(home | class)

BIF = """\
network pets {}
variable Pet { type discrete [ 3 ] { cat, bird, fish }; }
variable wings { type discrete [ 2 ] { yes, no }; }
variable home { type discrete [ 3 ] { land, air, water }; }
probability ( Pet ) { table 0.5, 0.3, 0.2; }
probability ( wings | Pet ) { (cat) 0.05, 0.95; (bird) 0.9, 0.1; (fish) 0.1, 0.9; }
probability ( home | Pet ) { (cat) 0.8, 0.15, 0.05; (bird) 0.3, 0.6, 0.1; (fish) 0, 0, 1; }
"""

PROJECT = """\
name = "pets"
circuit = "pets.bif"

[networks.cnn]
file = "cnn.tflite"
classes = ["cat", "bird", "fish"]

[[feeds]]
variables = "Pet"

[queries.likelihood]
kind = "likelihood"
threshold = -3.0

[queries.class]
kind = "posterior"
outcomes = "Pet"

[data.inputs_by_label]
cat = ["home=land"]
bird = ["wings", "home=air"]
fish = ["home=water"]
"""


ON_PROCESSOR = '[fpga]\nnetworks = "processor"\n'
"""For a test on an FPGA board that is not about the network engine, which is slow to simulate."""


def write_pets(folder, project=PROJECT, network=None):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "cnn.tflite").write_bytes(network or small_cnn(1, classes=3))
    (folder / "pets.bif").write_text(BIF)
    (folder / "nesy.toml").write_text(project, "utf-8")
    return folder


def pictures(count, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, 8, 8, 3), np.uint8)


def snapshot(folder):
    """Every file under a folder, hidden ones included."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def heads(*endings, size=3):
    """A network with an output for each ending, all of the same logits: its input, in tenths."""
    m = ModelBuilder()
    logits = m.input((1, size), scale=0.1, zero_point=0)

    def head(ending):
        x = logits
        for step in ending.split():
            if step == "softmax":
                x = m.softmax(x)
            elif step == "sigmoid":
                x = m.operator("LOGISTIC", [x], (1, size), scale=1 / 256, zero_point=-128)
            elif step == "float":
                x = m.operator("DEQUANTIZE", [x], (1, size), type="float32")
            elif step == "uint8":
                x = m.operator("QUANTIZE", [x], (1, size), type="uint8", scale=0.1, zero_point=128)
            else:
                x = m.binary("ADD", x, m.constant([0] * size, "int8", **m.like(x)), **m.like(x))
        return x

    return m.build(*map(head, endings))


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def reseal(folder):
    """Record a build's files as they are now, as if a faulty compiler had made them so."""
    manifest = json.loads((folder / "build.json").read_text())
    manifest["files"] = {name: file_digest(folder / name) for name in manifest["files"]}
    (folder / "build.json").write_text(json.dumps(manifest))
    return folder
