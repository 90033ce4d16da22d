"""CIFAR-10 (Krizhevsky, Nair and Hinton, 2009), split the same way for training and for fitting."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
HELD_OUT = 5_000
"""The last training images, which the network never sees. The program is fitted on them."""


@dataclass(frozen=True)
class Split:
    images: NDArray[np.uint8]
    labels: NDArray[np.int64]


def load(folder: Path | None) -> tuple[Split, Split, Split]:
    """Return the training, held-out and test images, from a local copy or by Keras's download.

    A local copy is the binary version (`data_batch_1.bin` ...), or `train/` and `test/` folders of
    pictures named `<index>_<class>.png`.
    """
    if folder is None:
        train, test = _download()
    elif (folder / "test_batch.bin").exists():
        train = _read_batches(sorted(folder.glob("data_batch_*.bin")))
        test = _read_batches([folder / "test_batch.bin"])
    else:
        train, test = _read_pictures(folder / "train"), _read_pictures(folder / "test")
    return (
        Split(train.images[:-HELD_OUT], train.labels[:-HELD_OUT]),
        Split(train.images[-HELD_OUT:], train.labels[-HELD_OUT:]),
        test,
    )


def _download() -> tuple[Split, Split]:
    import keras

    train, test = (
        Split(images, labels.ravel().astype(np.int64))
        for images, labels in keras.datasets.cifar10.load_data()
    )
    return train, test


def _read_batches(files: list[Path]) -> Split:
    # A record is one label byte, then the red, green and blue planes.
    records = np.concatenate([np.fromfile(file, np.uint8) for file in files]).reshape(-1, 3073)
    images = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return Split(images, records[:, 0].astype(np.int64))


def _read_pictures(folder: Path) -> Split:
    files = sorted(folder.glob("*_*.png"), key=lambda file: int(file.stem.split("_")[0]))
    if not files:
        raise SystemExit(f"error: {folder} holds no pictures named <index>_<class>.png")
    images = np.stack([np.asarray(Image.open(file).convert("RGB")) for file in files])
    return Split(images, np.array([CLASSES.index(file.stem.split("_")[1]) for file in files]))
