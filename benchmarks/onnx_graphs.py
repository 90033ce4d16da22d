"""Seeded random ONNX graphs through `sdk quantize`, against ONNX Runtime on the same data file.

Usage: python -m benchmarks.onnx_graphs [COUNT]
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import finish, publish, table
from tests.support.onnx_graphs import agrees, errors, random_graph
from tinynesy import InputError


def main(count: int = 500) -> None:
    largest, refused, wrong = [], 0, 0
    for seed in range(count):
        with tempfile.TemporaryDirectory() as folder:
            try:
                steps = errors(Path(folder), *random_graph(seed))
            except InputError as error:
                print(f"seed {seed}: {error}")
                refused += 1
                continue
        largest.append(max(y.max() for y in steps))
        if not agrees(steps):
            print(f"seed {seed}: off by up to {largest[-1]:.0f} steps")
            wrong += 1
    columns = ["Graphs", "Agree", "Refused", "Disagree", "Largest error: median", "Worst"]
    figures = [f"{steps:.1f} steps" for steps in (np.median(largest), max(largest))]
    row = [count, len(largest) - wrong, refused, wrong, *figures]
    publish("networks.md", "onnx", table(columns, [row]))
    finish({"each graph agrees or is refused": not wrong, "90% convert": refused <= count / 10})


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
