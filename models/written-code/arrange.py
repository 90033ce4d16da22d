"""Arrange digit-sum's test images into codes, using each at most once.

Every tenth code is miswritten, and fails Luhn's check.

python arrange.py
"""

from __future__ import annotations

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

HERE = Path(__file__).parent
PLACES = 8
MISWRITTEN_EVERY = 10


def check_digit(digits: list[int]) -> int:
    doubled = (sum(divmod(2 * digit, 10)) for digit in digits[::2])
    return -(sum(doubled) + sum(digits[1::2])) % 10


def main() -> None:
    pairs, source = np.load(HERE.parent / "digit-sum/test.npz"), load_digits()
    images = np.concatenate([pairs["left"], pairs["right"]])
    # The pairs are labelled with their sums, so each image's own label is looked up.
    scaled = np.rint(source.images * 255 / 16).astype(np.uint8)
    known = {
        image.tobytes(): int(digit) for image, digit in zip(scaled, source.target, strict=True)
    }
    labels = [known[image.tobytes()] for image in images]

    unused, rows = list(range(len(images))), list[int]()
    while len(unused) >= PLACES:
        code, unused = unused[: PLACES - 1], unused[PLACES - 1 :]
        wanted = check_digit([labels[row] for row in code])
        valid = (len(rows) // PLACES + 1) % MISWRITTEN_EVERY != 0
        if checks := [row for row in unused if (labels[row] == wanted) == valid]:
            unused.remove(checks[0])
            rows += [*code, checks[0]]
    np.savez_compressed(
        HERE / "test.npz",
        images=images[rows],
        labels=np.array(labels, np.uint8)[rows],
        sequence=np.arange(len(rows), dtype=np.uint16) // PLACES,
    )


if __name__ == "__main__":
    main()
