"""The unrolled floating-point engine, as in the paper: an operator for each node."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from enum import Enum, auto

from tinynesy.targets.fpga.arithmetic import Floating
from tinynesy.targets.fpga.dataflow import Constant, Dataflow, Indicator, Node, Product, operands
from tinynesy.targets.fpga.footprint import Footprint, adder_luts, multiplier_luts
from tinynesy.targets.fpga.latency import ADDER_LATENCY, multiplier_latency


class Unit(Enum):
    """What computes a node. An indicator is one bit, and multiplying by it takes no multiplier."""

    CONSTANT = auto()
    BIT = auto()
    """An indicator, or a product or a sum of bits."""
    CHOICE = auto()
    """One of several constants, chosen by bits."""
    GATE = auto()
    """A number times a bit."""
    MULTIPLIER = auto()
    ADDER = auto()


@dataclass(frozen=True)
class Datapath:
    flow: Dataflow
    number: Floating
    units: tuple[Unit, ...]
    starts: tuple[int, ...]
    """The cycle in which each node reads its operands."""
    finishes: tuple[int, ...]

    @property
    def footprint(self) -> Footprint:
        count = Counter(self.units)
        operators = count[Unit.MULTIPLIER] * multiplier_luts(self.number)
        operators += count[Unit.ADDER] * adder_luts(self.number)
        return Footprint(operators + 2 * len(self.units))


def schedule_datapath(flow: Dataflow, number: Floating) -> Datapath:
    """Start each operator as late as it can be, so that inputs wait and not wide numbers."""
    units: list[Unit] = []
    for node in flow.nodes:
        units.append(_unit(node, {units[child] for child in operands(node)}))
    slow = {Unit.MULTIPLIER: multiplier_latency(number), Unit.ADDER: ADDER_LATENCY}
    starts, finishes = [0] * len(units), [0] * len(units)
    for index, node in reversed(list(enumerate(flow.nodes))):
        starts[index] = finishes[index] - (slow.get(units[index], 1) if operands(node) else 0)
        for child in operands(node):
            finishes[child] = min(finishes[child], starts[index])
    first = min(starts)
    return Datapath(
        flow,
        number,
        tuple(units),
        tuple(cycle - first for cycle in starts),
        tuple(cycle - first for cycle in finishes),
    )


def _unit(node: Node, sides: set[Unit]) -> Unit:
    if isinstance(node, Constant):
        return Unit.CONSTANT
    if isinstance(node, Indicator) or sides == {Unit.BIT}:
        return Unit.BIT
    choosing = sides <= {Unit.CONSTANT, Unit.BIT, Unit.CHOICE}
    if not isinstance(node, Product):
        return Unit.CHOICE if choosing else Unit.ADDER
    if Unit.BIT in sides:
        return Unit.CHOICE if choosing else Unit.GATE
    return Unit.MULTIPLIER
