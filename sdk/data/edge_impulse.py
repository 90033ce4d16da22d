"""Edge Impulse's JSON samples, and the files that hold their labels."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tinynesy.sdk.support.errors import InputError
from tinynesy.sdk.support.files import read_text
from tinynesy.sdk.tables.table import MAX_TABLE_BYTES

LABEL_FILES = ("structured_labels.labels", "info.labels")
Spans: TypeAlias = tuple[tuple[int, int, str], ...]
"""The first sample, the last sample and the label of each part of a recording."""


def is_sample(path: Path) -> bool:
    """Tell a sample from the other JSON files that a folder of data may hold."""
    with path.open("rb") as file:
        return b'"interval_ms"' in file.read(MAX_TABLE_BYTES)


def read_sample(path: Path) -> dict[str, NDArray[Any]]:
    """Return each sensor's values, and their times."""
    with _document(path, "sample") as document:
        payload = document.get("payload", document)
        names = [str(sensor["name"]) for sensor in payload["sensors"]]
        rows = [row if isinstance(row, list) else [row] for row in payload["values"]]
        if odd := [index for index, row in enumerate(rows) if len(row) != len(names)]:
            raise ValueError(f"values[{odd[0]}] does not have one value for each sensor")
        if len(set(names)) < len(names):
            raise ValueError("two sensors have the same name")
        if not (interval := float(payload["interval_ms"])) > 0 or not rows:
            raise ValueError("it has no values, or no time between them")
        values = np.array(rows, np.float64).reshape(len(rows), -1)
    # A microphone's values are counts, whereas floats would run from -1 to 1.
    counts = abs(values).max() < 2**31 and (values == np.rint(values)).all()
    arrays = dict(zip(names, (values.astype(int) if counts else values).T, strict=True))
    return {"time (ms)": np.arange(len(rows)) * interval} | arrays


def label_files(path: Path) -> list[Path]:
    """Return the files of labels in a folder, at any depth, or beside one sample."""
    found = path.rglob("*.labels") if path.is_dir() else path.parent.glob("*.labels")
    files = (file for file in found if file.name in LABEL_FILES)
    return sorted(files, key=lambda file: (LABEL_FILES.index(file.name), file))


def listed_labels(path: Path) -> dict[str, str | Spans]:
    """Return the label of each file that is listed, by its name within the folder. "" is none."""
    labels: dict[str, str | Spans] = {}
    for file in label_files(path):
        with _document(file, "file of labels") as document:
            if "structuredLabels" in document:
                entries = {k: {"labels": v} for k, v in document["structuredLabels"].items()}
            else:
                entries = {entry["path"]: entry.get("label") or {} for entry in document["files"]}
            base = file.parent.relative_to(path if path.is_dir() else path.parent).as_posix()
            for name, entry in entries.items():
                spans = tuple(
                    (int(span["startIndex"]), int(span["endIndex"]), str(span["label"]))
                    for span in entry.get("labels", ())
                )
                key = posixpath.normpath(posixpath.join(base, name.replace("\\", "/")))
                labels[key] = spans or str(entry.get("label", ""))
    return labels


def span_labels(spans: Spans, count: int) -> NDArray[np.str_]:
    """Return the label of each of `count` samples."""
    labels = np.full(count, "", np.array([label for _, _, label in spans]).dtype)
    for first, last, label in spans:
        labels[first : last + 1] = label
    return labels


@contextmanager
def _document(path: Path, what: str) -> Iterator[Any]:
    try:
        yield json.loads(read_text(path, MAX_TABLE_BYTES))
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} cannot be read as an Edge Impulse {what}: {cause}") from None
