"""What the Python API returns."""

from __future__ import annotations

from dataclasses import dataclass

from tinynesy.sdk.circuit.beam.relation import Relation
from tinynesy.sdk.circuit.circuit import Circuit
from tinynesy.sdk.circuit.temporal.chains import Chain


@dataclass(frozen=True)
class ProgramCircuit:
    circuit: Circuit
    queries: tuple[tuple[int, int], ...] = ()
    """The program's own queries of one literal, as pairs of variable and state."""
    evidence: tuple[tuple[int, int], ...] = ()
    chains: tuple[Chain, ...] = ()
    """For rules over time, what a step does from each state."""
    settled: tuple[int, ...] = ()
    """The variables that follow from the others, with no chance of their own."""
    relations: tuple[Relation, ...] = ()
    """In place of the chains, where there are too many states for all to be carried."""


@dataclass(frozen=True)
class StableModel:
    literals: tuple[str, ...]
    probability: float


@dataclass(frozen=True)
class EventClass:
    core: tuple[tuple[str, ...], ...]
    """The stable models that lie inside its events, or contain them."""
    size: int
    weight: float
    """μ of the class."""
    probability: float
    """P(E ∈ class)."""
    consistent: bool = True

    @property
    def event_probability(self) -> float:
        """P(E = e), for each event of the class."""
        return self.probability / self.size


@dataclass(frozen=True)
class Events:
    stable_models: tuple[StableModel, ...]
    theta: tuple[tuple[str, float], ...]
    """Each parameter's condition, as a #theta statement has it, and its value."""
    classes: tuple[EventClass, ...]
    z: float
    lost_probability: float


@dataclass(frozen=True)
class Score:
    mean_log_likelihood: float | None
    """In nats, over the rows that are possible. None if there are none."""
    rows: int
    impossible_rows: int


@dataclass(frozen=True)
class Fit:
    text: str
    """The program, with its numbers filled in."""
    score: Score
    stable_models: tuple[StableModel, ...] | None
    """None where they are too many to list."""
    error: float | None
    """The slides' squared error, summed over events. None where events cannot be listed."""
    error_by_class: float | None
