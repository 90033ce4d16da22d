from __future__ import annotations

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from tinynesy.sdk.cli.options import FrontEndFile, Json, numbers
from tinynesy.sdk.cli.output import print_json
from tinynesy.sdk.support.files import show_bytes


def quantize(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="Keras, ONNX or a float .tflite.")],
    data: Annotated[
        Path,
        typer.Argument(
            metavar="DATA", help="Typical inputs: .npz, .npy, a table, a sound or a folder."
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Default: MODEL, ending in .tflite or _int8.tflite.",
        ),
    ] = None,
    mean: Annotated[
        str | None, typer.Option(metavar="M[,M,M]", help="The model takes (value - mean) / std.")
    ] = None,
    std: Annotated[str | None, typer.Option(metavar="S[,S,S]", help="See --mean.")] = None,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Measure accuracy on this, not on DATA.")
    ] = None,
    samples: Annotated[int, typer.Option(min=1, metavar="N", help="Calibrate on N samples.")] = 500,
    classes: Annotated[
        str | None,
        typer.Option(metavar="A,B,...", help="The outputs in order, if the labels are names."),
    ] = None,
    front_end: FrontEndFile = None,
    json: Json = False,
) -> None:
    """Turn a float model into a full-int8 TFLite file, and show accuracy before and after.

    Example: sdk quantize model.keras train.npz --std 255 --test test.npz
    """
    from tinynesy.sdk.train import quantize as quantizing

    means, stds = numbers("--mean", mean) or None, numbers("--std", std) or None
    names = [name.strip() for name in classes.split(",")] if classes else None
    result = quantizing.quantize(
        model,
        data,
        output,
        mean=means,
        std=stds,
        test=test,
        samples=samples,
        classes=names,
        front_end=front_end,
    )
    if json:
        figures = asdict(result) | {"output": str(result.output)}
        print_json({key: value for key, value in figures.items() if value is not None})
        return
    print(
        f"Wrote {result.output}: {show_bytes(result.bytes)}, {result.macs:,} MACs, "
        f"calibrated on {result.calibration_samples:,} samples"
    )
    print(f"On {result.test_samples:,} samples of {test or data}:")
    if result.float_accuracy is not None:
        print(f"  float accuracy   {result.float_accuracy:.2%}")
        print(f"  int8 accuracy    {result.int8_accuracy:.2%}")
    print(f"  same prediction  {result.agreement:.2%}")
    print(f"  largest error    {result.max_error:.3g}")
    given = {"classes": classes, "front-end": front_end}
    flags = [f"--{flag}={value}" for flag, value in given.items() if value]
    print("Next:", shlex.join(["sdk", "init", "DIR", str(result.output), *flags]))
