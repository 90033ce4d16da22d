"""The cost of an inference by MLPerf Tiny's method: the median of five windows, after warm-up."""

from __future__ import annotations

import dataclasses
import math
import statistics
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinynesy.harness.report.figures import listed
from tinynesy.harness.results import StepCost
from tinynesy.harness.session.trial import Trial
from tinynesy.sdk.build.device import Connection, Cost, Device, DeviceInfo, StepProfile
from tinynesy.sdk.build.manifest import Step
from tinynesy.sdk.data.samples import seeded_samples
from tinynesy.sdk.stack.stack import Stack
from tinynesy.sdk.stack.stage import PARTS
from tinynesy.sdk.support.errors import CheckError, NesyError

COSTS = ("latency_ms", "cycles", "instructions")
ESTIMATES = {"estimated_ms": "ms", "estimated_cycles": "cycles"}
WINDOWS = 5
WINDOW_SECONDS = {"hardware": 1.0, "host": 0.05}
"""Emulators and simulators count, and do not time, so one inference fills their window."""
MAX_REPEATS = 10_000
STEPS_IN_WINDOW = {"hardware": 4, "host": 50}
"""For a model with state."""


def measure(trial: Trial) -> None:
    device, build = trial.device, trial.bench.build
    # Always the same input: a circuit's cost depends on it, and must not change with --data.
    record = seeded_samples(build.stack, 1).records[0]
    windows = _windows(device, build.stack, record)
    profiles = [device.profile(record) for _ in range(WINDOWS)]
    info = device.info
    steps = trial.details["steps"] = _step_costs(build.manifest.steps, profiles, info)

    parts = [part for part in PARTS if all(part in window.parts for window in windows)]
    timed = {f".{part}": [window.parts[part] for window in windows] for part in parts}
    if not timed:
        trial.skip("the device times nothing", *COSTS, "load", *ESTIMATES)
    total = [sum(window) for window in zip(*timed.values(), strict=True)]
    # Beside a simulated or remote FPGA, the C runs on this computer and is no part of the cost.
    apart = {step.owner for step in steps if step.origin != info.origin}
    on_device = [
        f"{step.owner}'s layers in fabric" if step.owner in apart else step.owner
        for step in steps
        if step.origin == info.origin
    ]
    covers = f"{listed(on_device)} alone" if len(on_device) < len(steps) else None
    scales = _scales(windows[0].unit, info)
    for (name, unit), scale in scales.items():
        for suffix, values in {"": total, **({} if covers or len(timed) == 1 else timed)}.items():
            trial.metrics.record(
                name + suffix,
                statistics.median(values) * scale,
                unit,
                better="lower",
                interval=(min(values) * scale, max(values) * scale),
                covers=covers,
            )
    if in_fabric := [w.fabric_cycles for w in windows if w.fabric_cycles is not None]:
        spread = min(in_fabric), max(in_fabric)
        cycles = statistics.median(in_fabric)
        trial.metrics.record("fabric_cycles", cycles, "cycles", better="lower", interval=spread)
    reason = f"costs from the {info.origin} are in {windows[0].unit}"
    trial.skipped.update({name: reason for name in COSTS if name not in trial.metrics.recorded})
    _record_estimates(trial, record, windows, profiles[0])
    shortfall = _record_load(trial, "load", "latency_ms")
    estimated = _record_load(trial, "estimated_load", "estimated_ms")
    if error := shortfall if "load" in trial.metrics.recorded else estimated:
        raise error


def _record_estimates(
    trial: Trial, record: np.void, windows: list[Cost], profile: list[StepProfile]
) -> None:
    """A real board's estimate comes from the emulator, so that the measurement can test it."""
    build = trial.bench.build
    reason = f"the {trial.device.info.origin} gives no estimate of cycles"
    if trial.device.info.origin == "hardware" and build.board.family == "esp32":
        try:
            with build.open(Connection(emulate=True)) as emulator:
                windows, profile = _windows(emulator, build.stack, record), emulator.profile(record)
            reason = "the emulator gives no estimate of cycles"
        except NesyError as error:
            reason = f"the emulator could not run the build: {error.message}"
    if windows[0].estimated_cycles is None:
        trial.skipped |= dict.fromkeys(ESTIMATES, reason)
        return
    error_text = windows[0].estimate_error
    for name, unit in ESTIMATES.items():
        value = statistics.median(getattr(window, name) for window in windows)
        trial.metrics.record(
            name, value, unit, better="lower", origin="estimate", remark=error_text
        )
    trial.details["estimated_steps"] = [
        StepCost(**step.model_dump(), cost=ran.estimated_cycles, unit="cycles", origin="estimate")
        for step, ran in zip(build.manifest.steps, profile, strict=True)
        if ran.estimated_cycles is not None
    ]
    if measured := trial.metrics.recorded.get("cycles"):
        ratio = measured.value / trial.metrics.recorded["estimated_cycles"].value
        trial.metrics.record(
            "estimate_ratio", ratio, "ratio", remark="measured over estimated cycles"
        )


def _record_load(trial: Trial, name: str, time_name: str) -> CheckError | None:
    """Record the share of the sensor's period that a step takes, and object if it is past 1."""
    period, step = trial.bench.build.stack.period, trial.metrics.recorded.get(time_name)
    if not period or not step:
        absent = "the model gives no time between its steps"
        trial.skipped[name] = trial.skipped[time_name] if period else absent
        return None
    period *= 1e3
    low, high = step.interval or (step.value, step.value)
    trial.metrics.record(
        name,
        step.value / period,
        "ratio",
        better="lower",
        origin=step.origin,
        interval=(low / period, high / period),
        covers=step.covers,
        remark="; ".join(filter(None, (f"a step every {period:g} ms", step.remark))),
    )
    limited = name in trial.bench.limits
    # This computer's speed says nothing of another board's.
    stand_in = step.origin == "host" and trial.bench.board.family != "host"
    if step.value > period and not stand_in and not limited:
        return CheckError(
            f"a step takes {step.value:.4g} ms ({step.origin}), and the sensor gives one every "
            f"{period:g} ms, so the model does not keep up",
            [step.remark] if step.remark else [],
            hint=f"use a longer hop or a smaller network; max_{name} in [budgets] allows more",
        )
    return None


def _windows(device: Device, stack: Stack, record: np.void) -> list[Cost]:
    if not stack.has_state:
        repeats = _warm_up(device, record)
        return [device.time(record, repeats) for _ in range(WINDOWS)]
    # A sequence's first steps are not typical: a window is being filled, and a lag holds answers.
    steps = STEPS_IN_WINDOW.get(device.info.origin, 1)
    with device.own_sequence():
        device.run(np.full(stack.lag + 1, record))
        return [_mean(device.run(np.full(steps, record)).costs) for _ in range(WINDOWS)]


def _mean(costs: Sequence[Cost]) -> Cost:
    amounts = [name for name, value in vars(costs[0]).items() if isinstance(value, int | float)]
    means: dict[str, Any] = {
        name: statistics.fmean(getattr(cost, name) for cost in costs) for name in amounts
    }
    parts = {part: statistics.fmean(cost.parts[part] for cost in costs) for part in costs[0].parts}
    return dataclasses.replace(costs[0], parts=parts, **means)


def _scales(unit: str, info: DeviceInfo) -> dict[tuple[str, str], float]:
    """Return the metrics, with their units, that a cost gives. Only a real clock gives time."""
    if unit == "ns":
        return {("latency_ms", "ms"): 1e-6}
    if unit == "cycles" and info.origin == "hardware" and info.clock_hz:
        return {("latency_ms", "ms"): 1e3 / info.clock_hz, (unit, unit): 1}
    return {(unit, unit): 1}


def _warm_up(device: Device, record: np.void) -> int:
    """Run ever longer windows, and return the repeats that fill one."""
    wanted = WINDOW_SECONDS.get(device.info.origin, 0)
    repeats = 1
    while True:
        start = time.perf_counter()
        device.time(record, repeats)
        elapsed = time.perf_counter() - start
        if elapsed >= wanted or repeats == MAX_REPEATS:
            return repeats
        repeats = min(MAX_REPEATS, math.ceil(repeats * min(10, 1.2 * wanted / elapsed)))


def _step_costs(
    steps: Sequence[Step], profiles: list[list[StepProfile]], info: DeviceInfo
) -> list[StepCost]:
    costs = []
    for step, *runs in zip(steps, *profiles, strict=True):
        if measured := [run.cost for run in runs if run.cost is not None]:
            costs.append(
                StepCost(
                    **step.model_dump(),
                    cost=statistics.median(measured),
                    unit=runs[0].unit or info.unit,
                    origin=runs[0].origin or info.origin,
                )
            )
    return costs
