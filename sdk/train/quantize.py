"""`sdk quantize`: check the arguments, have a worker convert the model, and write the result."""

from __future__ import annotations

import json
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from tinynesy.sdk.data.arrays import MAX_ARRAY_BYTES
from tinynesy.sdk.stack.front_end_file import declared_front_end
from tinynesy.sdk.support.errors import InputError, Notice, show_notices
from tinynesy.sdk.support.files import check_file, refuse_overwrite, write_atomic
from tinynesy.sdk.support.progress import progress
from tinynesy.sdk.support.tools import run_program
from tinynesy.sdk.train.conversion import Conversion, ConversionRequest
from tinynesy.sdk.train.float_files import read_float_model

_TIMEOUT_SECONDS = 3600


@dataclass(frozen=True)
class Quantized:
    """The int8 figures come from the integer reference, so they are what a device gives."""

    output: Path
    bytes: int
    macs: int
    calibration_samples: int
    test_samples: int
    float_accuracy: float | None
    """Top-1 of the first output, or None without labels."""
    int8_accuracy: float | None
    agreement: float
    """The share of test samples on which both models predict the same class."""
    max_error: float
    """The largest difference in any output, in real units."""


def quantize(
    model: str | Path,
    data: str | Path,
    output: str | Path | None = None,
    *,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    test: str | Path | None = None,
    samples: int = 500,
    classes: Sequence[str] | None = None,
    front_end: str | Path | None = None,
) -> Quantized:
    """Write a Keras, ONNX or float TFLite model as a full-int8 TFLite file, by default beside it.

    The model takes `(value - mean) / std`. Up to `samples` of `data` calibrate it, and accuracy is
    measured on `test`, or else on `data`. `classes` names the outputs, for labels that are names.
    With a file that declares a `front_end`, the data is recordings, and the values their features.
    """
    model, data, test = Path(model), Path(data), Path(test or data)
    ending = "_int8.tflite" if model.suffix.lower() == ".tflite" else ".tflite"
    output = Path(output) if output else model.parent / (model.stem + ending)
    if output.suffix.lower() != ".tflite" or output.is_dir():
        raise InputError(f"the output must be a .tflite file, not {output}")
    declared = declared_front_end(front_end) if front_end else None
    if declared:
        mean, std = declared.mean if mean is None else mean, declared.std if std is None else std
    means, stds = (None if n is None else np.ravel(n).astype(float).tolist() for n in (mean, std))
    finite = np.isfinite((means or []) + (stds or [])).all()
    if not (finite and min(stds or [1]) > 0 and samples > 0):
        raise InputError("mean must be finite, and std and the number of samples above 0")
    refuse_overwrite(output, [model, data, test])
    suffix, original = read_float_model(model)
    for path in (data, test):
        if not path.is_dir():
            check_file(path, MAX_ARRAY_BYTES)
    section = declared.front_end.model_dump(exclude_none=True) if declared else None
    settings = samples, means or None, stds or None, classes and list(classes), section
    with tempfile.TemporaryDirectory(prefix="tinynesy-") as name, progress(f"Converting {model}"):
        (checked := Path(name, f"model{suffix}")).write_bytes(original)
        request = ConversionRequest(str(checked), str(model), str(data), str(test), *settings)
        result = _in_worker(request, Path(name))
    write_atomic(output, result.content)
    show_notices(result.notices)
    return Quantized(output, **result.figures)


def _in_worker(request: ConversionRequest, folder: Path) -> Conversion:
    (folder / "request.json").write_text(json.dumps(asdict(request)), "utf-8")
    command = [sys.executable, "-m", f"{__package__}.worker", str(Path.cwd())]
    run_program(command, folder, _TIMEOUT_SECONDS, name=f"The conversion of {request.source}")
    reply = json.loads((folder / "reply.json").read_text("utf-8"))
    if "error" in reply:
        raise InputError(*reply["error"])
    notices = tuple(Notice(*each) for each in reply["notices"])
    return Conversion((folder / "model.tflite").read_bytes(), reply["figures"], notices)
