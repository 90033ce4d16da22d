"""Runs a tinynesy build: its C on the processor, and its layers and likelihood in fabric.

    from driver import Model
    with Model() as model:
        outputs = model.run(images, attributes)

It needs root, pynq, numpy and a C compiler. `python3 driver.py` runs the self-test.
"""

from __future__ import annotations

import contextlib
import ctypes
import hashlib
import json
import os
import platform
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tinynesy.targets.fpga.runtime.accelerator import Accelerator, Array
from tinynesy.targets.fpga.runtime.engines import Circuit, Engine, pack, pointer
from tinynesy.targets.fpga.runtime.overlay import DriverError, default_cache

FORMAT_VERSION = 3
ENGINE_OPERATOR = "FABRIC"
OK, MISSING_INPUT, IMPOSSIBLE, BAD_STATE = range(4)

# The images' GCC vectorises only at -O3, and for armv7l it assumes no NEON. No float is affected.
NEON_FLAGS = {
    "armv7l": ["-O3", "-mfpu=neon", "-mtune=cortex-a9"],
    "aarch64": ["-O3", "-mtune=cortex-a53"],
}


class Model:
    """A build, loaded. `remote` is a board's address; the C then runs on this computer."""

    def __init__(
        self,
        folder: str | Path = Path(__file__).parent,
        remote: str | None = None,
        bitstream: str | Path | None = None,
        timeout: float = 10,
        cache: str | Path | None = None,
        alive: Callable[[], None] = lambda: None,
    ) -> None:
        folder = Path(folder)
        manifest = json.loads((folder / "build.json").read_text("utf-8"))
        if manifest["format_version"] > FORMAT_VERSION:
            raise DriverError(
                "input", f"{folder} is from a newer tinynesy", "use its own driver.py"
            )
        self.input_dtype = _dtype(manifest["input_layout"])
        self.output_dtype = _dtype(manifest["output_layout"])
        self._steps, self._alive = len(manifest["steps"]), alive
        self._design = manifest["target"].get("fabric")
        steps = manifest["steps"]
        self._query_steps = fabric_steps(steps, self._design)
        self._engine_steps = [i for i, s in enumerate(steps) if s["operator"] == ENGINE_OPERATOR]
        cache = Path(cache or default_cache())
        flags = manifest["target"]["c_flags"] + NEON_FLAGS.get(platform.machine(), [])
        self._library = _compile(folder / "arm", flags, cache / "arm")
        self._library.shim_arena_bytes.restype = ctypes.c_size_t
        memory = np.zeros(self._library.shim_arena_bytes() + 16, np.uint8)
        self._arena = memory[-memory.ctypes.data % 16 :]
        self._has_state = hasattr(self._library, "shim_reset")
        self.start_sequence()
        self.accelerator: Accelerator | None = None
        self._circuit: Circuit | None = None
        self._engine: Engine | None = None
        if design := self._design:
            bitstream = Path(bitstream or folder / design["bitstream"])
            self.accelerator = fabric = Accelerator(
                design, bitstream, remote, timeout, cache, alive
            )
            with contextlib.ExitStack() as on_failure:
                on_failure.callback(self.close)
                if design["queries"]:
                    self._circuit = Circuit(fabric, design)
                    self._circuit.self_test()
                if "networks" in design:
                    self._engine = Engine(fabric, design["networks"], folder)
                    self._test_stack()
                on_failure.pop_all()

    def run(self, *arrays: Array) -> Array:
        """Return an output record for each sample. Give a batch for each network input, and then
        one of the outside inputs, if there are any; or one array of `input_dtype`.

        For a stack with state the samples are steps, which go on from those of the last call.
        """
        return self.measure(self._records(arrays))[0]

    def start_sequence(self) -> None:
        """Forget the steps so far."""
        self._interrupted = False
        if self._has_state:
            self._library.shim_reset(pointer(self._arena))

    def flush(self) -> Array:
        """End a sequence under a lag: return a record with the oldest answers still held back."""
        if not self._has_state:
            raise DriverError("input", "this build has no state, and holds no answers back")
        self._check_sequence()
        output = np.zeros(1, self.output_dtype)
        self._library.shim_flush(pointer(output), pointer(self._arena))
        return output

    def measure(self, records: Array, checksums: Array | None = None) -> tuple[Array, Array, Array]:
        """Return the outputs, and nanoseconds and the fabric's cycles, each as `[sample, step]`.

        The nanoseconds add up to the call's wall time, with packing, transfers and Python itself.
        What a batch spends as a whole is shared evenly among its samples.
        """
        started = time.perf_counter_ns()
        self._check_sequence()
        self._interrupted = self._has_state
        outputs, in_c, cycles = self._measure(records, checksums)
        self._interrupted = False
        nanoseconds = in_c.astype(float)
        # Checksums take time between the steps, which is no part of an inference.
        if in_c.size and checksums is None:
            rest = time.perf_counter_ns() - started - nanoseconds.sum()
            step = [*self._query_steps, *self._engine_steps, -1][0]
            nanoseconds[:, step] += rest / len(records)
        return outputs, nanoseconds, cycles

    def self_test(self) -> None:
        self._test_stack()
        if self._circuit:
            self._circuit.self_test()

    def close(self) -> None:
        if self.accelerator:
            self.accelerator.close()

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _check_sequence(self) -> None:
        """Steps that were taken but never answered would be taken twice if they were sent again."""
        if self._interrupted:
            message = "an earlier error interrupted this sequence"
            raise DriverError("board", message, "start the sequence again")

    def _measure(self, records: Array, checksums: Array | None) -> tuple[Array, Array, Array]:
        records, outputs = np.ascontiguousarray(records), np.zeros(len(records), self.output_dtype)
        nanoseconds = np.zeros((len(records), self._steps), np.uint64)
        cycles = np.zeros(nanoseconds.shape)
        states = np.empty((len(records), len(self._design["states"]) if self._circuit else 0), "i1")
        for row in range(len(records)):
            given, answer = pointer(records[row:]), pointer(outputs[row:])
            timing = pointer(nanoseconds[row]), pointer(checksums)
            _, spent = self._call("shim_run", given, answer, pointer(self._arena), 1, *timing)
            if spent:
                cycles[row, self._engine_steps] = spent
            if self._circuit:
                self._library.shim_evidence(given, answer, pointer(states[row]))
            self._alive()
        if self._circuit and len(records):
            started, step = time.perf_counter_ns(), self._query_steps[0]
            cycles[:, step] = self._answer_in_fabric(self._circuit, states, outputs) / len(records)
            nanoseconds[:, step] += (time.perf_counter_ns() - started) // len(records)
        return outputs, nanoseconds, cycles

    def _answer_in_fabric(self, circuit: Circuit, states: Array, outputs: Array) -> int:
        # A sample has no code for a missing input. Such a row is sent as zeros, and gets a status.
        wrong = (states < -1) | (states >= np.array(self._design["states"]))
        status = np.select([wrong.any(1), (states < 0).any(1)], [BAD_STATE, MISSING_INPUT], OK)
        results, cycles = circuit.run(pack(states * (status == OK)[:, None], self._design))
        arguments = status.astype(np.int32), results, outputs
        self._library.fabric_answers(len(states), *map(pointer, arguments))
        return cycles

    def _test_stack(self) -> None:
        scratch = np.zeros(1, self.input_dtype), np.zeros(1, self.output_dtype), self._arena
        try:
            vector, _ = self._call("shim_self_test", *map(pointer, scratch))
        finally:
            self.start_sequence()
        if vector:
            whose = "network engine's or the processor's" if self._engine else "processor's"
            raise DriverError("design", f"the {whose} self-test failed on vector {vector}")

    def _call(self, function: str, *arguments: Any) -> tuple[int, list[int]]:
        if self._engine:
            return self._engine.call(self._library, function, *arguments)
        return getattr(self._library, function)(*arguments), []

    def _records(self, arrays: tuple[Array, ...]) -> Array:
        if len(arrays) == 1 and np.can_cast(np.asarray(arrays[0]).dtype, self.input_dtype, "equiv"):
            # numpy drops the padding of records that it joins.
            return np.atleast_1d(np.asarray(arrays[0], self.input_dtype))
        records = np.zeros(len(arrays[0]) if arrays else 0, self.input_dtype)
        fields = _fields(records)
        if len(arrays) != len(fields):
            raise DriverError("input", f"give one array for each of: {', '.join(fields)}")
        for (name, field), array in zip(fields.items(), map(np.asarray, arrays), strict=True):
            if (array.dtype, array.shape[:1], array.size) != (
                field.dtype,
                records.shape,
                field.size,
            ):
                wanted, given = f"{field.dtype} {field.shape}", f"{array.dtype} {array.shape}"
                raise DriverError("input", f"{name} must be {wanted}, and is {given}")
            field[:] = array.reshape(field.shape)
        return records


def fabric_steps(steps: list[dict[str, Any]], design: dict[str, Any] | None) -> list[int]:
    """Return the steps of the queries in fabric. They share a result, which the first pays for."""
    queries = design["queries"] if design else ()
    return [i for i, s in enumerate(steps) if s["part"] == "circuit" and s["owner"] in queries]


def _compile(sources: Path, flags: list[str], cache: Path) -> ctypes.CDLL:
    compiler = os.environ.get("NESY_CC", "cc")
    digest = hashlib.sha256(repr((platform.machine(), compiler, flags)).encode())
    for path in sorted(sources.glob("*.[ch]")):
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    library = cache / f"{digest.hexdigest()[:32]}.so"
    record = library.with_suffix(".sha256")
    if not (library.exists() and record.exists() and record.read_bytes() == _digest(library)):
        if not shutil.which(compiler):
            raise DriverError("tool", f"{compiler} was not found", "install gcc, or set NESY_CC")
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as folder:
            made = Path(folder, library.name)
            command = [compiler, *flags, *map(str, sorted(sources.glob("*.c"))), "-o", str(made)]
            done = subprocess.run(command, capture_output=True, text=True, errors="replace")
            if done.returncode:
                raise DriverError("tool", f"{compiler} failed on {sources}: {done.stderr[:800]}")
            record.write_bytes(_digest(made))
            made.replace(library)
    return ctypes.CDLL(str(library.absolute()))


def _digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).hexdigest().encode()


def _dtype(layout: list[dict[str, Any]]) -> np.dtype[Any]:
    struct: Any = {
        "names": [f["name"] for f in layout],
        "formats": [
            _dtype(f["fields"]) if "fields" in f else (f["type"], (*f["shape"],)) for f in layout
        ],
    }
    if all("span" in f for f in layout):  # Versions 1 and 2 have only their types' alignment.
        ends = np.cumsum([0, *(f["span"] for f in layout)]).tolist()
        *struct["offsets"], struct["itemsize"] = ends
    return np.dtype(struct, align=True)  # type: ignore[no-any-return]


def _fields(records: Array, name: str = "") -> dict[str, Array]:
    parts = [_fields(records[part], f"{name}.{part}") for part in records.dtype.names or ()]
    return {key: part[key] for part in parts for key in part} or {name[1:]: records}


if __name__ == "__main__":
    try:
        with Model(remote=os.environ.get("PYNQ_REMOTE_DEVICES")) as loaded:
            loaded.self_test()
    except (DriverError, ImportError, OSError) as failure:
        raise SystemExit(f"error: {failure}") from None
    print("The self-test passed.")
