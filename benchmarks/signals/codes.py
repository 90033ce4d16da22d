"""The bundled readers of codes, in noise: python -m benchmarks.signals.codes [written | spoken]"""

from __future__ import annotations

import csv
import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.io import wavfile

from benchmarks.common import finish, publish, reference_data, table
from tinynesy import Connection, build, run
from tinynesy.sdk.build.decided import decided_units
from tinynesy.sdk.build.folder import Build
from tinynesy.sdk.data.samples import read_samples
from tinynesy.sdk.stack.project import read_project
from tinynesy.sdk.train.risk import Judged, bounding_threshold

CODES, PLACES, RATE = 200, 8, 8000
TARGET_DB = 10
RUNS = ((TARGET_DB, "atom-m5"), (3, "host"), (0, "host"))
WRITTEN_CODES, THRESHOLD_CODES, INVALID_EVERY = 2000, 5000, 10
TARGET_NOISE, RISK, LEAST_GAIN = 30, 0.01, 0.05
WRITTEN_RUNS = ((TARGET_NOISE, "atom-m5"), (0, "host"), (40, "host"))


def check_digits(codes: NDArray[np.int64]) -> NDArray[np.int64]:
    doubled = 2 * codes[:, :-1:2]
    return np.asarray(-((doubled % 10 + doubled // 10).sum(1) + codes[:, 1:-1:2].sum(1)) % 10)


def valid_codes(rng: np.random.Generator, count: int = CODES) -> NDArray[np.int64]:
    codes = rng.integers(10, size=(count, PLACES))
    codes[:, -1] = check_digits(codes)
    return codes


def write_codes(path: Path, half: int, count: int, noise: int) -> NDArray[np.int64]:
    """Save codes made of every other test image. A miswritten code has one wrong digit."""
    rng, digits = (
        np.random.default_rng([half, noise]),
        np.load(read_project("written-code").test_data or ""),
    )
    images, labels = digits["images"][half::2], digits["labels"][half::2]
    codes, invalid = valid_codes(rng, count), np.arange(0, count, INVALID_EVERY)
    codes[invalid, rng.integers(PLACES, size=len(invalid))] += rng.integers(1, 10, len(invalid))
    codes %= 10
    clean = images[[rng.choice(np.flatnonzero(labels == digit)) for digit in codes.flat]]
    noisy = (clean + rng.normal(0, noise, clean.shape)).clip(0, 255).round().astype(np.uint8)
    np.savez(path, images=noisy, labels=codes.ravel(), sequence=np.arange(codes.size) // PLACES)
    return codes


def least_threshold(built: Build, path: Path) -> float:
    """Return the threshold that bounds the wrong answers on the half that is not measured."""
    write_codes(path, 0, THRESHOLD_CODES, TARGET_NOISE)
    samples = read_samples(built.stack, path)
    outputs = built.deployment.evaluate(samples.records, samples.starts)
    units = decided_units(built.stack, samples, outputs)
    judged = Judged(units.confidence, units.right == 0, units.sequence)
    return float(bounding_threshold(judged, RISK) or 1)


def written() -> dict[str, bool]:
    rows, targets = [], {}
    for noise, board in WRITTEN_RUNS:
        with tempfile.TemporaryDirectory() as name:
            built, data = (
                build("written-code", board, output=Path(name, "build")),
                Path(name, "codes.npz"),
            )
            least = least_threshold(built, data) if noise == TARGET_NOISE else None
            codes = write_codes(data, 1, WRITTEN_CODES, noise)
            results = run(built, data, connection=Connection(emulate=board != "host"))
        read = np.reshape([result["prediction"] for result in results], codes.shape)
        decided = np.array([r.get("decision", [-1] * PLACES) for r in results[::PLACES]], int)
        valid, scores = check_digits(codes) == codes[:, -1], []
        for answers, given in (
            (read, check_digits(read) == read[:, -1]),
            (decided, decided[:, 0] >= 0),
        ):
            served = given & valid & (answers == codes).all(axis=1)
            scores += (1 - served.sum() / given.sum(), served.sum() / valid.sum())
        rows.append((noise, f"`{board}`", *(f"{score:.1%}" for score in scores)))
        if least is not None and built.stack.decision:
            threshold = built.stack.decision.threshold
            _, by_checksum, wrong, by_rules = scores
            targets = {
                f"the other images allow the threshold: {least:.4f}": threshold >= least,
                f"at most {RISK:.0%} of the answers are wrong or invalid": wrong <= RISK,
                "it serves 5 points more of the valid codes than a checksum": by_rules
                >= by_checksum + LEAST_GAIN,
            }
    columns = (
        "Noise, in grey levels",
        "Board",
        "Checksum: wrong answers",
        "Valid codes served",
        "Device: wrong answers",
        "Valid codes served",
    )
    publish("models.md", "written-code", table(columns, rows))
    return targets


def write_calls(folder: Path, codes: NDArray[np.int64], decibels: int) -> Path:
    """One speaker says each code. The noise is set against the power of each recording."""
    rng, takes = (
        np.random.default_rng(decibels),
        dict(np.load(reference_data() / "speech/fsdd-test.npz")),
    )
    speakers = sorted({name.split("_")[1] for name in takes})
    rows = [("audio", "label", "sequence")]
    for index, code in enumerate(codes):
        speaker = rng.choice(speakers)
        for digit in code:
            sound = takes[
                rng.choice([name for name in takes if name.startswith(f"{digit}_{speaker}_")])
            ]
            noisy = sound + rng.normal(0, sound.std() * 10 ** (-decibels / 20), len(sound))
            rows.append((f"{len(rows)}.wav", digit, str(index)))
            wavfile.write(folder / rows[-1][0], RATE, np.int16(noisy.clip(-32768, 32767)))
    with (folder / "calls.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder / "calls.csv"


def spoken() -> dict[str, bool]:
    """The voices are FSDD's test takes."""
    codes, rows, targets, cost = valid_codes(np.random.default_rng(0)), [], {}, ""
    for decibels, board in RUNS:
        with tempfile.TemporaryDirectory() as name:
            built = build("spoken-code", board, output=Path(name, "build"))
            calls = write_calls(Path(name), codes, decibels)
            results = run(built, calls, connection=Connection(emulate=board != "host"))
        heard, mended = (
            np.reshape([result[key] for result in results], codes.shape) == codes
            for key in ("prediction", "corrected")
        )
        wrong, still = ~heard.all(axis=1), ~mended.all(axis=1)
        shares = (f"{share:.1%}" for share in (heard.mean(), 1 - wrong.mean(), 1 - still.mean()))
        rows.append(
            (f"{decibels} dB", f"`{board}`", *shares, f"{(wrong & still).sum()} of {wrong.sum()}")
        )
        if decibels == TARGET_DB:
            targets["at least 95% of codes are right at 10 dB"] = still.mean() <= 0.05
            targets["at most a quarter of the wrong codes stay wrong"] = (
                4 * (wrong & still).sum() <= wrong.sum()
            )
            front_end, network, circuit = (
                max(result["cost"][part] for result in results)
                for part in ("front_end", "network", "circuit")
            )
            cost = (
                f"A digit costs at most {front_end:,.0f} instructions in the front end, "
                f"{network:,.0f} in the network and {circuit:,.0f} in the rules."
            )
    columns = [
        "SNR",
        "Board",
        "Digits right",
        "Codes right",
        "With the rules",
        "Wrong codes that stay wrong",
    ]
    publish("models.md", "spoken-code", f"{table(columns, rows)}\n\n{cost}")
    return targets


if __name__ == "__main__":
    parts = {"written": written, "spoken": spoken}
    finish({text: met for name in sys.argv[1:] or parts for text, met in parts[name]().items()})
