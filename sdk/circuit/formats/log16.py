"""`log16`: weights as 16-bit costs, -log θ in fixed point. Products add, and sums select."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinynesy.sdk.circuit.arrays import Floats
from tinynesy.sdk.circuit.circuit import Circuit
from tinynesy.sdk.circuit.evaluators.sweep import Values
from tinynesy.sdk.circuit.formats import logarithm
from tinynesy.sdk.circuit.formats.analysis import Computation
from tinynesy.sdk.circuit.formats.number_format import NumberFormat
from tinynesy.sdk.circuit.formats.scaling import Scaled, cap_weights

ZERO_WEIGHT = 0xFFFF
"""The stored form of a weight of zero."""
MAX_FRACTION_BITS = 16
MAX_COST = 1 << 30
"""Rounded costs then stay under 2^31, so that two can be added in 32 bits."""


@dataclass(frozen=True)
class Log16(NumberFormat):
    name = "log16"
    header = "nesy_log16.h"
    rounding = 0.0
    in_fabric = True

    fraction_bits: int = MAX_FRACTION_BITS
    accumulator_bits: int = 31

    @property
    def zero_marker(self) -> int:
        """The cost that stands for probability zero. Every true cost is less."""
        return (1 << self.accumulator_bits) - 1

    @classmethod
    def rescale(cls, circuit: Circuit) -> Scaled:
        return cap_weights(circuit)

    @classmethod
    def fit(cls, computation: Computation, on_fabric: bool = False) -> NumberFormat:
        """Take the finest step at which each weight fits 16 bits, and each path the accumulator."""
        weights = computation.tape.weights
        costliest = -np.log(weights).min(initial=0)
        bits = next(
            bits
            for bits in range(MAX_FRACTION_BITS, -1, -1)
            if costliest * 2**bits < ZERO_WEIGHT - 1 and -computation.span.low * 2**bits < MAX_COST
        )
        span = computation.span_of(-cls(fraction_bits=bits).encode(weights).astype(np.float64))
        return cls(fraction_bits=bits, accumulator_bits=(int(-span.low) + 1).bit_length())

    @property
    def zero(self) -> Values:
        return np.array(self.zero_marker, np.uint32)

    @property
    def one(self) -> Values:
        return np.array(0, np.uint32)

    def encode(self, weights: Floats) -> NDArray[Any]:
        with np.errstate(divide="ignore"):
            costs: Floats = np.rint(-np.log(weights) * 2**self.fraction_bits)
        return costs.clip(0, ZERO_WEIGHT).astype(np.uint16)

    def load(self, stored: NDArray[Any]) -> Values:
        return np.where(stored == ZERO_WEIGHT, self.zero, stored.astype(np.uint32))

    def stored_log(self, stored: NDArray[Any]) -> Floats:
        return np.ldexp(-stored.astype(np.float64), -self.fraction_bits)

    def multiply(self, left: Values, right: Values) -> Values:
        cost: Values = np.minimum(left + right, self.zero)
        return cost

    def rank(self, values: Values) -> NDArray[Any]:
        return -values.astype(np.int64)

    def fixed_log(self, values: Values) -> NDArray[np.int64]:
        return -(values.astype(np.int64) << (logarithm.FRACTION_BITS - self.fraction_bits))

    def macros(self) -> dict[str, int]:
        return {"NESY_FRACTION_BITS": self.fraction_bits, "NESY_ZERO_COST": self.zero_marker}
