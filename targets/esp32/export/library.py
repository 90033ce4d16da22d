"""The stack as one folder that is an ESP-IDF component and an Arduino and PlatformIO library."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tinynesy.sdk.build.target import Job
from tinynesy.sdk.stack.decision_stage import DECISION
from tinynesy.sdk.stack.front_end_stage import FrontEndStage
from tinynesy.sdk.stack.stack import Stack
from tinynesy.sdk.support.files import show_bytes
from tinynesy.sdk.support.templates import render
from tinynesy.targets.c.code import c_comment, c_type
from tinynesy.targets.c.stack.emitter import StackCode
from tinynesy.targets.c.stack.names import members
from tinynesy.targets.esp32.chips.registry import CHIPS
from tinynesy.targets.esp32.firmware.memory import CORE1_STACK_BYTES
from tinynesy.targets.esp32.firmware.sources import record_bytes, write_files
from tinynesy.targets.esp32.settings import settings_of

PACKAGE = "tinynesy.targets.esp32.export"
FOLDER = "library"
PORTABLE = "portable"
"""The folder of the sources for a chip with no kernels of its own."""
MAIN_STACK_BYTES = 8192
LEAST_SLEEP = 5.0
"""With steps so many seconds apart, the ESP-IDF example sleeps deeply, and so boots for each."""
MOST_KEPT_BYTES = 4096
"""Of a state that it keeps meanwhile. That is half of the least RTC memory of any chip."""

_BLOCK_VALUES = 256
_WORKER_BYTES = CORE1_STACK_BYTES + 640
"""Its stack, and FreeRTOS's records of a task and two semaphores."""
_MANIFESTS = (
    "CMakeLists.txt",
    "Kconfig",
    "linker.lf",
    "idf_component.yml",
    "library.properties",
    "library.json",
)
_OWN_SOURCES = ("select.h", "heap.h", "worker.h", "worker.c")
_SHARED_HEADERS = ("nesy_types.h", "nesy_crc32.h")


def static_bytes(job: Job, code: StackCode) -> int:
    """Return the DRAM that an application gives the library. The tables stay in flash."""
    worker = _WORKER_BYTES if job.options.cores == 2 else 0
    return code.arena_bytes + record_bytes(job, code) + worker


def memory_notes(job: Job, code: StackCode) -> list[str]:
    """Say where the library's examples will not find the memory that the test firmware has."""
    room, static = settings_of(job.board).chip.frameworks, static_bytes(job, code)
    notes = []
    if static > room.idf_static:
        notes.append(
            f"The library needs {show_bytes(static)} of RAM, more than ESP-IDF allows as static "
            "data. Its example takes the arena from the heap."
        )
    if code.arena_bytes > room.arduino_block:
        notes.append(
            f"The library's arena of {show_bytes(code.arena_bytes)} is more than Arduino's largest "
            f"free block, about {show_bytes(room.arduino_block)}. There it needs PSRAM, on a chip "
            "other than an ESP32 before revision 3.0."
        )
    if (records := static - code.arena_bytes) > room.arduino_static:
        notes.append(
            f"The library's records of {show_bytes(records)} are more than Arduino allows as "
            f"static data, about {show_bytes(room.arduino_static)}. Take them from the heap."
        )
    return notes


def write_library(job: Job, portable: StackCode, tuned: Mapping[str, StackCode]) -> None:
    """`tuned` has, by the chip's name, the code that it compiles in place of the portable."""
    prefix, stack = job.options.prefix, job.deployment.stack
    folder = job.folder / FOLDER / prefix
    tuned = {name: code for name, code in tuned.items() if code.files != portable.files}
    values: dict[str, Any] = {
        "p": prefix,
        "P": prefix.upper(),
        "tuned": list(tuned),
        "chips": list(CHIPS),
        "summary": f"{c_comment(stack.name)}, compiled by tinynesy (build {job.build_id}).",
        "has_state": bool(portable.state_bytes),
        "arena_bytes": f"{prefix.upper()}_{'STEP_' if portable.state_bytes else ''}ARENA_BYTES",
        "cores": job.options.cores,
        "worker_stack": CORE1_STACK_BYTES,
        "static_arena": all(
            static_bytes(job, tuned.get(name, portable)) <= chip.frameworks.idf_static
            for name, chip in CHIPS.items()
        ),
        "networks": members(stack.networks).values(),
        "queries": members(stack.queries).values(),
        "decision": members(stack.queries).get(stack.corrector or ""),
        "sensors": [_sensor(prefix, stack, stage) for stage in stack.front_ends],
        "decided": _decided_values(job),
        "sleep_us": _sleep_us(stack, portable),
        "has_given": stack.input_dtype.names != ("front_ends",),
    }

    def fill(template: str, **more: Any) -> str:
        return render(PACKAGE, f"library/{template}.j2", **values, **more)

    write_files(folder, {name: fill(name) for name in _MANIFESTS})
    sources = {name: portable.files[name] for name in _SHARED_HEADERS}
    sources |= {f"{prefix}_{name}": fill(name) for name in _OWN_SOURCES}
    sources |= {
        name: fill("public.h", name=name) for name in (f"{prefix}.h", f"{prefix}_self_test.h")
    }
    write_files(folder / "src", sources)
    for variant, part in {PORTABLE: portable, **tuned}.items():
        guarded = {
            name: fill("unit", variant=variant, is_c=name.endswith(".c"), text=text)
            for name, text in part.files.items()
            if name.endswith((".c", ".S"))
        }
        write_files(folder / "src" / variant, {**part.files, **guarded})

    example = folder / "examples" / "idf"
    write_idf_project(job, example, "../..", test_firmware=False)
    write_files(example / "main", {"main.c": fill("main.c")})
    write_files(folder / "examples" / "Infer", {"Infer.ino": fill("sketch.ino")})


def _decided_values(job: Job) -> int:
    output = job.deployment.output_dtype
    return output[DECISION]["values"].shape[0] if DECISION in (output.names or ()) else 0


def _sleep_us(stack: Stack, code: StackCode) -> int:
    """Return how long the ESP-IDF example sleeps between steps, or 0 if it stays awake."""
    period, fits = stack.period or 0, 0 < code.state_bytes <= MOST_KEPT_BYTES
    return round(1e6 * period) if fits and period >= LEAST_SLEEP and not stack.front_ends else 0


def _sensor(prefix: str, stack: Stack, stage: FrontEndStage) -> dict[str, Any]:
    """What the examples need to read a front end's sensor, a block of samples at a time."""
    front_end, stem = stage.front_end, members(stack.networks)[stage.network.name].rstrip("_")
    block = max(1, min(front_end.stride, _BLOCK_VALUES // front_end.width))
    return {
        "stem": stem,
        "macro": f"{prefix}_{stem}".upper(),
        "sample": c_type(front_end.sample_type),
        "layout": c_comment(front_end.sample_text),
        "block": block,
        "milliseconds": max(1, round(1000 * (front_end.period or 1) * block / front_end.stride)),
    }


def write_idf_project(job: Job, folder: Path, library: str, test_firmware: bool) -> None:
    """Write all of an ESP-IDF project but the sources in `main/`."""
    values = {
        "p": job.options.prefix,
        "name": "firmware" if test_firmware else "example",
        "library": library,
        "test_firmware": test_firmware,
        "settings": settings_of(job.board),
        "stack": MAIN_STACK_BYTES,
    }
    names = ("CMakeLists.txt", "sdkconfig.defaults", "partitions.csv")
    write_files(folder, {name: render(PACKAGE, f"idf/{name}.j2", **values) for name in names})
    for chip in CHIPS.values():
        text = render(PACKAGE, "idf/sdkconfig.defaults.chip.j2", **values, chip=chip)
        write_files(folder, {f"sdkconfig.defaults.{chip.name}": text})
    main = render(PACKAGE, "idf/main.CMakeLists.txt.j2", **values)
    write_files(folder / "main", {"CMakeLists.txt": main})
