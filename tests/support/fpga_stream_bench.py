"""cocotb tests of the accelerator's buses. The simulator imports this; pytest does not."""

import itertools
import json
import os
import random
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, with_timeout
from cocotbext.axi import AxiLiteBus, AxiLiteMaster, AxiStreamBus, AxiStreamSink, AxiStreamSource

CASE = json.loads(Path(os.environ["STREAM_CASE"]).read_text())
SAMPLES, RESULTS = CASE["samples"], CASE["results"]
PERIOD = 10
PATIENCE = PERIOD * 20 * (CASE["latency"] + len(SAMPLES) * CASE["interval"])

# The register map, as the manual gives it.
MAGIC, DESIGN, STATUS, CONTROL, COUNT, BATCH_CYCLES, CLOCK = 0, 4, 0xC, 0x10, 0x14, 0x18, 0x20


class Bench:
    def __init__(self, dut):
        self.dut = dut
        dut.aresetn.value = 0
        Clock(dut.aclk, PERIOD, "step").start(start_high=False)
        timing = dut.aclk, dut.aresetn, False
        self.source = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis"), *timing)
        self.sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis"), *timing)
        self.registers = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi"), *timing)

    async def reset(self, cycles=4):
        self.dut.aresetn.value = 0
        await ClockCycles(self.dut.aclk, cycles)
        self.dut.aresetn.value = 1
        await ClockCycles(self.dut.aclk, 1)
        return self

    def send(self, rows):
        words = (word for row in rows for word in SAMPLES[row])
        self.source.send_nowait(b"".join(word.to_bytes(8, "little") for word in words))

    async def receive(self):
        """A frame ends at TLAST, so its length says where TLAST was."""
        data = (await with_timeout(self.sink.recv(), PATIENCE, "step")).tdata
        return [int.from_bytes(data[i : i + 8], "little") for i in range(0, len(data), 8)]

    async def check(self, rows):
        self.send(rows)
        assert await self.receive() == [RESULTS[row] for row in rows]


def pauses(seed, longest):
    rng = random.Random(seed)
    while True:
        yield from itertools.repeat(rng.random() < 0.5, rng.choice([1, 1, 1, 2, 5, longest]))


@cocotb.test()
async def answers_at_the_stated_rate(dut):
    bench = await Bench(dut).reset()
    await bench.check([0])
    alone = await bench.registers.read_dword(BATCH_CYCLES)
    await bench.check(range(len(SAMPLES)))
    together = await bench.registers.read_dword(BATCH_CYCLES)
    assert together - alone == (len(SAMPLES) - 1) * CASE["interval"]
    assert alone == CASE["latency"] + len(SAMPLES[0]) + 3
    assert await bench.registers.read_dword(COUNT) == len(SAMPLES) + 1


@cocotb.test()
async def survives_back_pressure(dut):
    bench = await Bench(dut).reset()
    bench.source.set_pause_generator(pauses(1, 8))
    bench.sink.set_pause_generator(pauses(2, CASE["latency"] + 10 * CASE["interval"]))
    cuts = [0, 1, 2, 5, len(SAMPLES) - 1, len(SAMPLES)]
    batches = [range(*ends) for ends in itertools.pairwise(cuts)]
    for rows in batches:
        bench.send(rows)
    for rows in batches:
        assert await bench.receive() == [RESULTS[row] for row in rows]


@cocotb.test()
async def forgets_a_batch_at_reset(dut):
    bench = await Bench(dut).reset()
    for cycles in (2, CASE["latency"] // 2 + 3, CASE["latency"] + 6):
        bench.send(range(len(SAMPLES)))
        await ClockCycles(dut.aclk, cycles)
        await bench.reset(cycles=1)
        assert bench.sink.empty()
        await bench.check([5, 3, 4])


@cocotb.test()
async def empties_on_a_write_to_control(dut):
    bench = await Bench(dut).reset()
    bench.sink.pause = True
    bench.send([0])
    await ClockCycles(dut.aclk, CASE["latency"] + len(SAMPLES[0]) + 8)
    await bench.registers.write_dword(STATUS, 1)
    await ClockCycles(dut.aclk, 3)
    assert dut.m_axis_tvalid.value
    await bench.registers.write_dword(CONTROL, 1)
    await ClockCycles(dut.aclk, 3)
    bench.sink.pause = False
    await bench.check([2, 1])


@cocotb.test()
async def flags_a_sample_that_is_cut_short(dut):
    bench = await Bench(dut).reset()
    bench.source.send_nowait(bytes(8))
    assert len(await bench.receive()) == 1
    assert await bench.registers.read_dword(STATUS) >> 1 == (len(SAMPLES[0]) > 1)
    await bench.check([1, 2])


@cocotb.test()
async def identifies_itself_and_counts_cycles(dut):
    bench = await Bench(dut).reset()
    read, write = bench.registers.read_if, bench.registers.write_if
    channels = read.ar_channel, read.r_channel, write.aw_channel, write.w_channel, write.b_channel
    for seed, channel in enumerate(channels):
        channel.set_pause_generator(pauses(seed, 6))
    await with_timeout(bench.registers.write_dwords(MAGIC, [0, 0, 0]), 500 * PERIOD, "step")
    assert await bench.registers.read_dword(MAGIC) == int.from_bytes(b"NESY", "big")
    assert await bench.registers.read_qword(DESIGN) == int(CASE["design_id"], 16)
    assert await bench.registers.read_dword(STATUS) == 1
    before = await bench.registers.read_qword(CLOCK)
    await ClockCycles(dut.aclk, 100)
    assert 100 < await bench.registers.read_qword(CLOCK) - before < 200
