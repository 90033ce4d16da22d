"""A small project whose circuit is a Bayesian network, so that its answers are easy to redo."""

import numpy as np

from tests.support.tflite_builder import small_cnn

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
