"""Make a meter's test data from written-code's, which the network did not train on.

python readings.py
"""

from __future__ import annotations

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

HERE = Path(__file__).parent
WHEELS, MOST, STEPS, NOISE = 5, 20, 100, 40


def wheels_of(readings: NDArray[np.int64], wheels: int = WHEELS) -> NDArray[np.int64]:
    """Return `[step, wheel]`, with the units first."""
    return np.asarray(readings[:, None] // 10 ** np.arange(wheels) % 10)


def pictures(
    digits: NDArray[np.int64], noise: float, rng: np.random.Generator
) -> NDArray[np.uint8]:
    """Return a picture of each of `[step, wheel]`, with noise of so many grey levels."""
    source = np.load(HERE.parent / "written-code/test.npz")
    of_digit = [source["images"][source["labels"] == digit] for digit in range(10)]
    clean = np.array([[rng.choice(of_digit[digit]) for digit in row] for row in digits])
    return np.asarray((clean + rng.normal(0, noise, clean.shape)).clip(0, 255).round(), np.uint8)


def main() -> None:
    rng = np.random.default_rng(0)
    rises = rng.integers(0, MOST + 1, STEPS)
    rises[STEPS // 2] = 2300
    digits = wheels_of(9700 + rises.cumsum())
    crops = pictures(digits, NOISE, rng)
    np.savez_compressed(HERE / "test.npz", crop=crops, labels=digits.astype(np.uint8))


if __name__ == "__main__":
    main()
