"""From an engine to Verilog files."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

from amaranth.back import verilog
from amaranth.lib import wiring

from tinynesy.sdk.templates import render
from tinynesy.targets.fpga.arithmetic import Floating
from tinynesy.targets.fpga.datapath import Datapath
from tinynesy.targets.fpga.engine import Engine
from tinynesy.targets.fpga.lookups import Lookups
from tinynesy.targets.fpga.rtl.float_core import FloatCore
from tinynesy.targets.fpga.rtl.lookup_core import LookupCore
from tinynesy.targets.fpga.rtl.multiplexed_core import MultiplexedCore
from tinynesy.targets.fpga.rtl.operators import Adder, Multiplier, Operator
from tinynesy.targets.fpga.rtl.pipeline import Core
from tinynesy.targets.fpga.rtl.shell import REGISTER_PORTS, STREAM_PORTS, Shell

PACKAGE = "tinynesy.targets.fpga"


@dataclass(frozen=True)
class Rtl:
    files: dict[str, str]
    design_id: str
    """16 hexadecimal digits, which the accelerator also holds in two registers."""
    latency: int
    interval: int


def generate_rtl(engine: Engine) -> Rtl:
    core = _core(engine)
    files = {"nesy_shell.v": _convert(Shell(core), "nesy_shell")}
    if isinstance(number := engine.flow.number, Floating):
        for operator in (Multiplier, Adder):
            if operator.module in files["nesy_shell.v"]:
                files[f"{operator.module}.v"] = operator_verilog(operator(number))
    design_id = hashlib.sha256("".join(files.values()).encode()).hexdigest()[:16]
    ports = [
        (name, "input" if port.flow == wiring.In else "output", port.shape)
        for name, port in (STREAM_PORTS | REGISTER_PORTS).items()
    ]
    files["nesy_accelerator.v"] = render(
        PACKAGE, "accelerator.v.j2", ports=ports, design_id=design_id
    )
    return Rtl(files, design_id, core.latency, core.interval)


def operator_verilog(operator: Operator) -> str:
    return _convert(operator, operator.module)


def _core(engine: Engine) -> Core:
    if isinstance(engine, Lookups):
        return LookupCore(engine)
    return FloatCore(engine) if isinstance(engine, Datapath) else MultiplexedCore(engine)


def _convert(component: wiring.Component, name: str) -> str:
    text = verilog.convert(component, name, emit_src=False, strip_internal_attrs=True)
    return render(PACKAGE, "module.v.j2", text=text)
