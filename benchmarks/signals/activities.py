"""Rules over time against a moving average, on people whom neither the network nor the rules saw.

HAPT's licence forbids commercial use, so the network is trained here and is not kept.
"""

from __future__ import annotations

import csv
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

from benchmarks.common import finish, publish, reference_data, table
from tests.support.cli import sdk, sdk_json
from tinynesy import read_features
from tinynesy.harness.measure.changes import count_changes
from tinynesy.sdk.stack.stage import sequences

CLASSES = [
    *("walking", "upstairs", "downstairs", "sitting", "standing", "lying"),
    *("stand_to_sit", "sit_to_stand", "sit_to_lie", "lie_to_sit", "stand_to_lie", "lie_to_stand"),
]
CHANNELS = ["ax", "ay", "az", "gx", "gy", "gz"]
PEOPLE = {"test": (2, 4, 9, 10, 12), "held-out": (5, 11, 16, 22, 26, 30)}  # the others train
STD, COPIES, BATCH = 1000, 15, 64
LAG, PERIOD, AVERAGED = 3, 0.64, 7
FRONT_END = (
    f'[front_end]\nkind = "window"\nchannels = {CHANNELS}\nrate = 50\nwindow = 64\nhop = 32\n'
)
RULES = f"""\
{"; ".join(f"t(_,A)::doing({name})" for name in CLASSES)} :- was(A).
was(A) :- prev(doing(A)).
was(nothing) :- not started.
started :- prev(doing(_)).
"""


def write_recordings(folder: Path) -> None:
    """Each recording stays whole, with the stretches that its authors left unlabelled."""
    names = ["", *CLASSES]
    for name, recording in np.load(reference_data() / "hapt/recordings.npz").items():
        part = next((part for part, people in PEOPLE.items() if int(name[-2:]) in people), "train")
        (folder / part).mkdir(exist_ok=True)
        with (folder / part / f"{name}.csv").open("w", newline="") as file:
            rows = ([*values, names[label]] for *values, label in recording.tolist())
            csv.writer(file).writerows([[*CHANNELS, "label"], *rows])


def train(folder: Path) -> None:
    import keras

    data, rng = read_features(folder / "imu.toml", folder / "train"), np.random.default_rng(0)
    assert data.labels is not None
    known = np.tile(np.flatnonzero(data.labels != ""), COPIES)
    labels = np.array([CLASSES.index(name) for name in data.labels[known]])
    # No two people wear a phone at the same angle.
    turns = Rotation.from_rotvec(rng.normal(0, 0.15, (len(known), 3))).as_matrix()
    turns = np.float32(turns * rng.uniform(0.95, 1.05, (len(known), 1, 1)) / STD)
    windows = (data.values[known].reshape(len(known), -1, 3) @ turns).reshape(len(known), -1, 6)
    keras.utils.set_random_seed(0)
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input(windows.shape[1:]),
            *(layers.Conv1D(count, 5, 2, "same", activation="relu") for count in (24, 32, 48)),
            layers.GlobalAveragePooling1D(),
            layers.Dropout(0.3),
            layers.Dense(len(CLASSES), activation="softmax"),
        ]
    )
    rate = keras.optimizers.schedules.CosineDecay(0.004, len(known) // BATCH)
    model.compile(
        keras.optimizers.Adam(rate), "sparse_categorical_crossentropy", steps_per_execution=32
    )
    model.fit(windows, labels, batch_size=BATCH, verbose=0)
    model.save(folder / "activity.keras")


def deploy(folder: Path) -> list[dict[str, Any]]:
    flags = ["--front-end", "imu.toml", "--classes", ",".join(CLASSES), "--std", STD]
    sdk("quantize", "activity.keras", "held-out", *flags, cwd=folder)
    sdk("init", "wearable", "activity.tflite", "activity.lp", *flags, "--lag", LAG, cwd=folder)
    sdk("calibrate", "wearable", "held-out", cwd=folder)
    sdk("build", "wearable", "--board", "atom-s3", cwd=folder)
    return list(sdk_json("run", "--emulate", "--input", "test", cwd=folder)["results"])


def moving_average(scores: NDArray[Any], starts: tuple[int, ...]) -> NDArray[np.int64]:
    """Centred on each step, so that it looks as far ahead as the rules do."""
    parts = (np.pad(scores[rows], ((0, LAG), (0, 0))) for rows in sequences(starts, len(scores)))
    return np.concatenate(
        [lfilter(np.ones(AVERAGED), 1, part, axis=0)[LAG:].argmax(axis=1) for part in parts]
    )


def report(results: list[dict[str, Any]], starts: tuple[int, ...]) -> None:
    labels = np.array([result.get("label", -1) for result in results])
    methods = {
        "The network": (np.array([result["prediction"] for result in results]), 0),
        f"The mean of {AVERAGED} outputs": (
            moving_average(np.array([result["output"] for result in results]) + 128, starts),
            LAG,
        ),
        "The rules": (np.array([result["corrected"] for result in results]), LAG),
    }
    rows, errors, false = [], [], []
    for name, (decisions, lag) in methods.items():
        changes = count_changes(labels, decisions, starts, lag)
        wrong = (decisions != labels)[labels >= 0]
        errors.append(wrong.sum())
        false.append(changes.false)
        rows.append(
            (
                name,
                f"{lag * PERIOD:.2g} s",
                f"{1 - wrong.mean():.1%}",
                changes.false,
                changes.missed,
            )
        )
    fewer_errors, fewer_false = (1 - counts[-1] / counts[0] for counts in (errors, false))
    cost = {part: np.mean([r["cost"][part] for r in results]) for part in ("circuit", "network")}
    text = table(["Decided by", "Lag", "Windows right", "False changes", "Missed changes"], rows)
    text += (
        f"\n\nThat is over {len(wrong):,} labelled windows with {changes.true} changes. "
        f"The rules remove {fewer_errors:.0%} of the network's errors and {fewer_false:.0%} of its "
        f"false changes, for {cost['circuit']:,.0f} instructions a step on the S3, beside its "
        f"{cost['network']:,.0f}."
    )
    publish("sensor.md", "activities", text)
    finish(
        {
            "the rules remove at least 20% of the network's errors": fewer_errors >= 0.2,
            "and at least 80% of its false changes": fewer_false >= 0.8,
            "in at most 5,000 instructions a step": bool(cost["circuit"] <= 5_000),
        }
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "imu.toml").write_text(FRONT_END)
        (folder / "activity.lp").write_text(RULES)
        write_recordings(folder)
        train(folder)
        report(deploy(folder), read_features(folder / "imu.toml", folder / "test").starts)


if __name__ == "__main__":
    main()
