"""The FPGA half of the nth-root paper's Table I, from Yosys and Verilator.

Run with `python -m benchmarks.table1_fpga [dna] [bnetflix] [cifar10] [psdd]`; by default, all.
It rewrites the tables in docs/results/fpga-results.md.
"""

from __future__ import annotations

import math
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.common import finish, publish, reference_data, table
from tinynesy.sdk.build.builder import build
from tinynesy.sdk.build.device import Connection
from tinynesy.sdk.build.folder import Build
from tinynesy.sdk.build.options import BuildOptions
from tinynesy.sdk.circuit.circuit import States
from tinynesy.sdk.circuit.formats.analysis import rarest
from tinynesy.sdk.circuit.formats.plan import show_bound
from tinynesy.sdk.circuit.inference import log_probability, sample
from tinynesy.sdk.circuit.io.files import write_circuit
from tinynesy.sdk.circuit.learning.learn import learn
from tinynesy.sdk.stack.loading import load_circuit

PAGE = "fpga-results.md"
FORMATS = ("float64", "root16", "log16")
SAMPLED_ROWS = 1000

# Table I: LUTs and flip-flops, in double and in half precision.
PAPER = {
    "dna": {"lut": (113_972, 68_488), "ff": (237_919, 66_128)},
    "bnetflix": {"lut": (119_800, 57_837), "ff": (193_112, 51_807)},
    "cifar10": {"lut": (118_802, 56_353), "ff": (211_005, 37_272)},
}


@dataclass(frozen=True)
class Result:
    built: Build
    cycles: float
    """For each sample of the whole batch, through the stream."""
    error: float
    exact: bool

    def used(self, name: str) -> float:
        return self.built.manifest.resources[name].used

    def cells(self) -> dict[str, object]:
        fabric = self.built.manifest.target["fabric"]
        (plan,) = self.built.deployment.plans.values()
        names = {"LUT": "lut", "FF": "ff", "BRAM": "bram", "Logic depth": "logic_depth"}
        return {
            "Format": f"`{plan.format}`" + (f", n = {plan.root_index}" * (plan.root_index > 1)),
            **{label: f"{self.used(name):,}" for label, name in names.items()},
            "Core latency": f"{fabric['core_latency']:,}",
            "Cycles a sample, core": f"{fabric['core_interval']:,}",
            "Cycles a sample, stream": f"{self.cycles:,.2f}",
            "Largest error, nats": f"{self.error:.2g}",
        }


def measure(model: Path, rows: States, board: str, number_format: str, folder: Path) -> Result:
    print(f"{model.name} in {number_format} on {board}", file=sys.stderr)
    options = BuildOptions(format=number_format, synth=True)
    built = build(model, board, options, folder / f"{model.name}-{number_format}")
    records = np.zeros(len(rows), built.input_dtype)
    records["inputs"] = rows
    # The largest models simulate a few hundred cycles a second, so a first result takes a while.
    with built.open(Connection(emulate=True, timeout=120)) as device:
        batch = device.run(records)
    (plan,) = built.deployment.plans.values()
    logs = batch.outputs["queries"]["likelihood"]["log_probability"]
    return Result(
        built,
        batch.costs[0].circuit or 0,
        float(np.abs(logs - log_probability(plan.circuit, rows)).max()),
        batch.outputs.tobytes() == built.deployment.evaluate(records).tobytes(),
    )


def held_out_rows(name: str) -> States:
    return np.loadtxt(reference_data() / "density" / f"{name}.test.data", np.int8, delimiter=",")


def saving(before: float, after: float) -> float:
    return 1 - after / before


def results_table(results: list[Result]) -> str:
    return table(list(results[0].cells()), (list(result.cells().values()) for result in results))


def compare_formats(name: str, folder: Path) -> dict[str, bool]:
    if name == "cifar10":
        circuit = load_circuit("cifar10")
        rows = sample(circuit, SAMPLED_ROWS, np.random.default_rng(0))
    else:
        circuit = learn(reference_data() / "density" / f"{name}.train.data", treewidth=1).circuit
        rows = held_out_rows(name)
    write_circuit(circuit, model := folder / f"{name}.pc.json")
    double, half, log16 = results = [measure(model, rows, "vu9p", f, folder) for f in FORMATS]

    savings = [
        [
            label,
            f"{saving(double.used(key), half.used(key)):.1%}",
            f"{saving(double.used(key), log16.used(key)):.1%}",
            "{:.1%} ({:,} to {:,})".format(saving(*PAPER[name][key]), *PAPER[name][key]),
        ]
        for label, key in (("LUT", "lut"), ("FF", "ff"))
    ]
    columns = ("Saved against `float64`", "`root16`", "`log16`", "The paper's `root16`")
    heading = (
        f"{len(circuit.variables)} variables, {len(circuit.child):,} edges, log10 P_min = "
        f"{rarest(circuit).log_probability / math.log(10):.1f}; {len(rows):,} rows. "
        "Over all possible inputs, the error of `log16` is at most "
        f"{show_bound(log16.built.manifest.error_bounds['likelihood'])} nats."
    )
    publish(PAGE, name, "\n\n".join([heading, results_table(results), table(columns, savings)]))

    targets = {f"{name}: every format is bit-exact": all(result.exact for result in results)}
    if name == "dna":
        interval = log16.built.manifest.target["fabric"]["core_interval"]
        targets |= {
            "root16 saves 52.6% of LUTs": saving(double.used("lut"), half.used("lut")) >= 0.526,
            "root16 saves 72% of FFs": saving(double.used("ff"), half.used("ff")) >= 0.72,
            "log16 takes at most 6,000 LUTs": log16.used("lut") <= 6000,
            "log16 takes at most a fifth of root16's": 5 * log16.used("lut") <= half.used("lut"),
            "log16 is within 0.01 nats on every test row": log16.error < 0.01,
            "log16's core takes a sample every cycle": interval == 1,
        }
    return targets


def published_psdd(folder: Path) -> dict[str, bool]:
    """The build itself fails if Yosys's figures do not fit the board."""
    model = reference_data() / "psdd" / "bnetflix.psdd"
    result = measure(model, held_out_rows("bnetflix"), "pynq-z2", "log16", folder)
    publish(PAGE, "psdd", results_table([result]))
    multiplexed = result.built.manifest.target["fabric"]["engine"] == "multiplexed"
    return {"bnetflix.psdd is bit-exact on a multiplexed pynq-z2": result.exact and multiplexed}


def main() -> None:
    known = [*PAPER, "psdd"]
    if not set(names := sys.argv[1:] or known) <= set(known):
        raise SystemExit(f"error: choose from {', '.join(known)}")
    targets: dict[str, bool] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            folder = Path(scratch)
            targets |= published_psdd(folder) if name == "psdd" else compare_formats(name, folder)
    finish(targets)


if __name__ == "__main__":
    main()
