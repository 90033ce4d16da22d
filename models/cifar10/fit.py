"""Fit rules.lp and the threshold on the training images that train.py held out.

python -m tinynesy.models.cifar10.fit [--data FOLDER]
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import numpy as np

from tinynesy import calibrate

from .cifar10_data import load


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a local copy of CIFAR-10 (default: download)")
    parser.add_argument("--project", type=Path, default=Path(__file__).parent)
    options = parser.parse_args()

    _, held_out, _ = load(options.data)
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "held-out.npz")
        np.savez(data, images=held_out.images, labels=held_out.labels)
        print(calibrate(options.project, data))


if __name__ == "__main__":
    main()
