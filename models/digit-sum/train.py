"""Train a small CNN on scikit-learn's digits, and write it with labelled pairs that it never saw.

python train.py
"""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
from sklearn.datasets import load_digits

from tinynesy import quantize

HERE = Path(__file__).parent
HELD_OUT = 600


def network() -> Any:
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((8, 8, 1)),
            layers.Conv2D(16, 3, padding="same", activation="relu"),
            layers.MaxPooling2D(),
            layers.Conv2D(32, 3, padding="same", activation="relu"),
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dropout(0.3),
            layers.Dense(10, activation="softmax"),
        ]
    )


def main() -> None:
    keras.utils.set_random_seed(0)
    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    # From 17 grey levels to the 256 of a picture file.
    images = np.rint(digits.images[order, ..., None] * 255 / 16).astype(np.uint8)
    labels = digits.target[order]

    model = network()
    model.compile(keras.optimizers.Adam(0.004), "sparse_categorical_crossentropy")
    model.fit(images[HELD_OUT:] / 255, labels[HELD_OUT:], epochs=40, verbose=0)
    with tempfile.TemporaryDirectory() as name:
        saved, calibration = Path(name, "digits.keras"), Path(name, "calibration.npz")
        model.save(saved)
        np.savez(calibration, images=images[HELD_OUT:], labels=labels[HELD_OUT:])
        quantize(saved, calibration, HERE / "digits.tflite", std=255)

    pairs = images[:HELD_OUT].reshape(-1, 2, 8, 8, 1)
    sums = labels[:HELD_OUT].reshape(-1, 2).sum(axis=1).astype(np.uint8)
    np.savez_compressed(HERE / "test.npz", left=pairs[:, 0], right=pairs[:, 1], labels=sums)


if __name__ == "__main__":
    main()
