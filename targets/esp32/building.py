"""The two steps of a build: writing the sources, and compiling them."""

from __future__ import annotations

from dataclasses import replace

from tinynesy.sdk.errors import InputError
from tinynesy.sdk.target import Job, Product
from tinynesy.targets.c.network.kernels import PORTABLE, KernelSet
from tinynesy.targets.esp32 import image, linking, memory, sources
from tinynesy.targets.esp32.settings import settings_of
from tinynesy.targets.esp32.sources import estimate


def generate(job: Job) -> Product:
    settings = settings_of(job.board)
    if job.options.cores > settings.cores:
        raise InputError(f"the board {job.board.name} has one core", hint="leave out --cores 2")
    code = sources.model_code(job, _kernels(job))
    needs = sources.memory_needs(job, code)
    placement = memory.place(needs, settings, job.options.weights)
    sources.write_firmware(job, code, placement, job.folder / linking.SOURCES)

    in_ram = needs.firmware + needs.records + needs.arena + placement.ram_bytes
    tables = placement.ram_bytes + placement.flash_bytes
    resources = {
        "flash": estimate(tables + memory.CODE_ESTIMATE, memory.flash_capacity(settings)),
        "dram": estimate(in_ram, memory.DRAM_BYTES),
        "arena": estimate(code.arena_bytes),
        "tables": estimate(tables),
        "mapped": estimate(placement.flash_bytes),
    }
    where = {"ram": {**placement.low, **placement.high}, "flash": dict(placement.flash)}
    return Product(code.steps, resources, notes=[placement.describe()], target={"tables": where})


def compile_firmware(job: Job, generated: Product) -> Product:
    settings = settings_of(job.board)
    title = f"{job.deployment.stack.name} does not fit {job.board.name}"
    usage = linking.make_firmware(job.folder, settings, title)
    linked = {
        "flash": estimate(usage.flash, memory.flash_capacity(settings)),
        "image": estimate(usage.flash),
        "iram": estimate(usage.iram, memory.IRAM_BYTES),
        "dram": estimate(usage.dram, memory.DRAM_BYTES),
        "stack": estimate(memory.STACK_BYTES, memory.STACK_BYTES),
    }
    return replace(
        generated, resources=linked | {**generated.resources, **linked}, firmware=image.FILE
    )


def _kernels(job: Job) -> KernelSet:
    if job.options.kernels == "portable":
        return PORTABLE
    from tinynesy.targets.esp32.kernels.kernel_set import tuned_kernels

    return tuned_kernels(job.options.cores)
