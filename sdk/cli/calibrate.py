from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Annotated

import typer

from tinynesy.sdk.cli import options
from tinynesy.sdk.cli.output import print_json


def calibrate(
    model: Annotated[Path, typer.Argument(metavar="PROJECT", help="A folder or its nesy.toml.")],
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="Samples that the networks did not train on.")
    ],
    false_alarms: Annotated[
        float, typer.Option(metavar="SHARE", help="The share of good samples that may be flagged.")
    ] = 0.05,
    as_json: options.Json = False,
) -> None:
    """Fit a project's rules to its networks' outputs, and set its consistency threshold.

    Over time, rows are steps, of which any may lack a label. Labels also set each feed's weight and
    class prior. A fit that decides worse than the project did is not kept.

    Example: sdk calibrate shapes held-out.npz --false-alarms 0.02
    """
    from tinynesy.sdk.train import calibration

    done = calibration.calibrate(model, data, false_alarms=false_alarms)
    if as_json:
        values = dataclasses.asdict(done) | {"program": done.program and str(done.program)}
        print_json({key: value for key, value in values.items() if value is not None})
        return
    if done.program:
        print(f"Fitted the rules to {done.samples:,} samples, and wrote {done.program}")
    for index, keys in enumerate(done.feeds or ()):
        prior = ", ".join(f"{share:g}" for share in keys["prior"][:12])
        print(f"Feed {index} has the weight {keys['weight']:g}, and the class prior {prior}")
    if done.threshold is not None:
        print(f"Set the threshold to {done.threshold:g} nats")
        print(f"It flags {done.false_alarms:.1%} of the good samples")
    if done.mistakes_flagged is not None:
        print(f"It flags {done.mistakes_flagged:.1%} of the wrong predictions")
