"""Rules over time with many states: python -m benchmarks.states"""

from __future__ import annotations

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.common import ROOT, finish, publish, table
from tinynesy import Connection, open_build, run
from tinynesy.sdk.stack.model_files import bundled_models

DIGITS = ROOT / "models" / "digit-sum" / "digits.tflite"
ADDRESS_SPACE = 4 << 30
WHEELS, MOST, READINGS, SEEDS = 5, 20, 600, 4
CODE = f"""
program = "rules.lp"
networks.digit = {{ file = "{DIGITS.as_posix()}", std = 255 }}
queries.digits = {{ kind = "posterior", outcomes = "digit({{index}})" }}
"""
MODULO_97 = r"""
1 { digit(0..9) } 1.
place(P + 1) :- prev(place(P)), P < 18.
inside :- prev(place(P)), P < 18.
place(1) :- not inside.
total(D) :- digit(D), not inside.
total((10 * T + D) \ 97) :- digit(D), inside, prev(total(T)).
:- place(18), not total(1).
#show digit/1.
"""
METER = f"""
program = "rules.lp"
networks.wheel = {{ file = "{DIGITS.as_posix()}", std = 255, repeat = {WHEELS} }}
feeds.variables = "wheel({{item}},{{index}})"
queries.digit = {{ kind = "posterior", outcomes = "wheel({{item}},*)" }}
"""
WHEEL_RULES = r"""
w(0..4).
started :- prev(wheel(0,_)).
1 { wheel(I,0..9) } 1 :- w(I), not started.
1 { add(0,0..20) } 1.
wheel(I,(D+A)\10) :- prev(wheel(I,D)), add(I,A).
add(I+1,(D+A)/10) :- prev(wheel(I,D)), add(I,A), w(I+1).
#show wheel/2.
"""


def timed_build(model: str | Path, output: Path) -> tuple[float, float]:
    """Return the seconds and the megabytes of a build, or infinity if it fails in 4 GiB."""

    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))

    command = [sys.executable, "-m", "tinynesy", "build", model, "-b", "atom-m5", "-o", output]
    began, cold = time.perf_counter(), os.environ | {"NESY_CACHE": f"{output}-cache"}
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=cold, preexec_fn=limit)
    _, status, usage = os.wait4(child.pid, 0)
    return (np.inf, np.inf) if status else (time.perf_counter() - began, usage.ru_maxrss / 1e3)


def builds(folder: Path) -> dict[str, bool]:
    luhn = (ROOT / "models" / "spoken-code" / "luhn.lp").read_text("utf-8").replace("8", "13")
    models = {
        "Luhn's check on 13 digits": ("122", luhn, CODE + "stream.lag = 12", 8, 300),
        "18 digits, modulo 97": ("1,564", MODULO_97, CODE + "stream.lag = 17", 30, np.inf),
        "Five wheels": ("100,000, of which 32 are kept", WHEEL_RULES, METER, 30, np.inf),
    }
    rows, targets = [], {}
    for name, (states, rules, project, most_seconds, most_memory) in models.items():
        (folder / "rules.lp").write_text(rules)
        (folder / "nesy.toml").write_text(project)
        seconds, memory = timed_build(folder, folder / name)
        rows.append((name, states, f"{seconds:.1f} s", f"{memory:.0f} MB"))
        targets[f"{name} builds in {most_seconds} s"] = seconds <= most_seconds
        targets[f"{name} builds in {min(most_memory, 4000)} MB"] = memory < most_memory
    publish("rules-results.md", "many-states", table(("Rules", "States", "Build", "Memory"), rows))
    for name in bundled_models():
        targets[f"{name} builds in 4 GiB"] = timed_build(name, folder / name)[0] < np.inf
    return targets


def exact_readings(outputs: NDArray[Any]) -> NDArray[Any]:
    """Return each wheel's likeliest digit, from `[step, wheel, digit]` in int8."""
    belief, found = np.ones(10**WHEELS), []
    for wheels in np.maximum(outputs + 128, 0.5):
        belief = np.convolve(np.append(belief[-MOST:], belief), np.ones(MOST + 1), "valid")
        joint = belief.reshape([10] * WHEELS) * np.einsum("e,d,c,b,a->abcde", *wheels)
        belief = joint.ravel() / joint.sum()
        found.append(
            [np.moveaxis(joint, at, 0).reshape(10, -1).sum(1).argmax() for at in range(WHEELS)]
        )
    return np.array(found)[:, ::-1]


def meter(folder: Path) -> dict[str, bool]:
    built, rows, gaps, worst = open_build(folder / "Five wheels"), [], [], 0.0
    digits = np.load(ROOT / "models" / "written-code" / "test.npz")
    of_digit = [digits["images"][digits["labels"] == digit] for digit in range(10)]
    for seed in range(SEEDS):
        rng = np.random.default_rng(seed)
        readings = rng.integers(10**WHEELS) + rng.integers(0, MOST + 1, READINGS).cumsum()
        true = readings[:, None] // 10 ** np.arange(WHEELS) % 10
        clean = np.array([[rng.choice(of_digit[digit]) for digit in row] for row in true])
        noisy = (clean + rng.normal(0, 50, clean.shape)).clip(0, 255).round().astype(np.uint8)
        np.savez(folder / "data.npz", wheel=noisy)
        results = run(built, folder / "data.npz", connection=Connection(emulate=True))
        outputs = np.array([[own[0] for own in r["outputs"].values()] for r in results])
        kept = np.array([[int(own["best"]) for own in r["queries"].values()] for r in results])
        found = outputs.argmax(axis=2), exact_readings(outputs), kept
        alone, exact, device = ((each == true).all(axis=1).mean() for each in found)
        costs = [result["cost"]["circuit"] for result in results]
        shares = (f"{share:.1%}" for share in (alone, exact, device))
        rows.append((seed, *shares, f"{np.mean(costs):,.0f}", f"{max(costs):,.0f}"))
        gaps.append(exact - device)
        worst = max(worst, *costs)
    state = built.deployment.state_dtype.itemsize
    columns = ("Seed", "Right: the network", "The exact filter", "The device")
    text = table((*columns, "Instructions for the rules: mean", "Worst"), rows)
    publish("rules-results.md", "meter", f"{text}\n\nThe state is {state:,} bytes.")
    return {
        "the meter is within half a point of the exact filter": max(gaps) <= 0.005,
        "a step of its rules takes at most 1 M instructions": worst <= 1e6,
        "its state is within 4 KiB": state <= 4096,
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        finish(builds(Path(name)) | meter(Path(name)))
