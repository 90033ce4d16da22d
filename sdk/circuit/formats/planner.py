"""Choosing how a device answers a query: the number format, its parameters and the evaluator."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from tinynesy.sdk.circuit.algebra.lowering import lower
from tinynesy.sdk.circuit.circuit import Circuit
from tinynesy.sdk.circuit.formats import logarithm
from tinynesy.sdk.circuit.formats.analysis import Computation
from tinynesy.sdk.circuit.formats.floats import Float64, Root16, Root32, Uniform32
from tinynesy.sdk.circuit.formats.log16 import Log16
from tinynesy.sdk.circuit.formats.number_format import NumberFormat
from tinynesy.sdk.circuit.formats.plan import Plan, show_bound
from tinynesy.sdk.circuit.formats.scaled import Scaled32, Scaled64
from tinynesy.sdk.circuit.properties import check
from tinynesy.sdk.circuit.query import Query
from tinynesy.sdk.support.errors import InputError, suggest

FORMATS: dict[str, type[NumberFormat]] = {
    kind.name: kind for kind in (Float64, Root32, Root16, Log16, Scaled32, Scaled64, Uniform32)
}
USE_AUTO = "use the format auto or scaled32"
EVALUATORS = ("auto", "sweep", "path")
MAX_LOG_RANGE = 100_000_000
"""In nats. It keeps every exponent and every cost within 32 bits."""
ANY_FLOAT32 = (2.0**-149, 2.0**128)

_ANALYSIS_ERROR = 1e-12
"""For each nat of range: the analysis and the weights' roots are themselves in float64."""


def plan_query(
    circuit: Circuit,
    query: Query,
    *,
    format: str = "auto",
    fabric: bool = False,
    max_error: float | None = None,
    evaluator: str = "auto",
    soft_range: tuple[float, float] = ANY_FLOAT32,
) -> Plan:
    """Return a plan whose answers are right for every input, or refuse with InputError.

    `soft_range` is the least and the greatest soft evidence, besides 0, that the bound covers.
    """
    format = known_name("number format", format, ["auto", *FORMATS])
    evaluator = known_name("evaluator", evaluator, list(EVALUATORS))
    bounds, may_walk = {}, not fabric and not query.why_no_path(circuit)
    for name in _preferred(circuit, query, fabric) if format == "auto" else [format]:
        # Naming a format that can sum asks for a marginal wherever an input is missing.
        walks = may_walk and (format == "auto" or not FORMATS[name].sums)
        chosen = evaluator if evaluator != "auto" else "path" if walks else "sweep"
        plan = fit_plan(circuit, query, FORMATS[name], chosen, fabric, soft_range)
        if max_error is None or (plan.error_bound <= max_error and not plan.numbers.may_underflow):
            return plan
        bounds[name] = (
            "can underflow" if plan.numbers.may_underflow else show_bound(plan.error_bound)
        )
    raise too_inexact(format, max_error or 0, bounds)


def too_inexact(format: str, max_error: float, bounds: Mapping[str, str]) -> InputError:
    return InputError(
        f"{'no format keeps' if format == 'auto' else f'{format} does not keep'} "
        f"the error within {max_error:g} nats for every input",
        [f"{name}: {bound}" for name, bound in bounds.items()],
        hint="raise --max-error; `sdk inspect` lists the bound of each format",
    )


def fit_plan(
    circuit: Circuit,
    query: Query,
    kind: type[NumberFormat],
    evaluator: str = "sweep",
    fabric: bool = False,
    soft_range: tuple[float, float] = ANY_FLOAT32,
    parameters: Mapping[str, Any] | None = None,
) -> Plan:
    """Plan a query in one format, whatever its error.

    The format's `parameters` are fitted to the circuit unless they are given.
    """
    _refuse_unanswerable(circuit, query, kind, evaluator)
    one_path = not query.why_no_path(circuit)
    on_fabric = fabric and kind.in_fabric and one_path
    complete = one_path and (on_fabric or evaluator == "path" or not kind.sums)
    # A search sets the assigned variables, and a trace must reach them.
    assigned = np.flatnonzero(np.isin(circuit.indicator_variable, query.assigned(circuit)))
    observed = tuple(sorted({*query.observed(circuit), *assigned.tolist()}))
    try:
        scaled, folds = kind.rescale(circuit), kind.folds and not complete
        asked = query.asked(circuit)
        tape = lower(scaled.circuit, observed, asked, query.exclusive, query.maximises, folds)
        summing = not (complete or query.maximises)
        computation = Computation(tape, summing, soft_range if query.soft else None)
        if (largest := max(-computation.span.low, computation.span.high)) > MAX_LOG_RANGE:
            raise InputError(f"the logarithm of a value passes the limit of {MAX_LOG_RANGE:,}")
        numbers = kind(**parameters) if parameters else kind.fit(computation, on_fabric)
    except InputError as error:
        raise InputError(
            f"{kind.name} cannot hold this circuit: {error.message}", hint=USE_AUTO
        ) from None
    drift = computation.drift(numbers.weight_errors(tape.weights), numbers.rounding).max()
    log_offset = query.log_offset - scaled.log_factor
    return Plan(
        circuit=circuit,
        scaled=scaled.circuit,
        query=query,
        numbers=numbers,
        evaluator=evaluator,
        observed=observed,
        computation=computation,
        log_offset=round(log_offset * 2**logarithm.FRACTION_BITS),
        complete=complete,
        on_fabric=on_fabric,
        error_bound=error_bound(drift, largest + abs(log_offset), numbers.root_index),
    )


def error_bound(drift: float, largest: float, root_index: int = 1) -> float:
    """Add to a value's error that of its logarithm, which is at most `largest` nats from 0."""
    error = root_index * (drift + logarithm.ABSOLUTE_ERROR)
    error += largest * (logarithm.RELATIVE_ERROR + _ANALYSIS_ERROR)
    return float(error) + float(np.spacing(np.float32(largest + error))) / 2


def _refuse_unanswerable(
    circuit: Circuit, query: Query, kind: type[NumberFormat], evaluator: str
) -> None:
    properties = check(circuit)
    if not (properties.smooth and properties.decomposable):
        raise InputError(f"a circuit must be smooth and decomposable, and {properties.reason}")
    if not circuit.variables:
        raise InputError("the circuit has no variables, so there is nothing to ask it")
    query.check(circuit)
    if not kind.sums and (reason := query.why_sums(circuit)):
        raise InputError(
            f"{kind.name} cannot answer this query: {reason}",
            [f"{kind.name} is exact only where a single path of the circuit counts"],
            hint=USE_AUTO,
        )
    if query.soft and not kind.takes_soft:
        raise InputError(
            f"{kind.name} cannot answer this query: it takes soft evidence", hint=USE_AUTO
        )
    if evaluator == "path" and (reason := query.why_no_path(circuit)):
        raise InputError(
            f"the path evaluator cannot answer this query: {reason}",
            hint="use the evaluator auto or sweep",
        )


def _preferred(circuit: Circuit, query: Query, fabric: bool) -> list[str]:
    """Return the formats that `auto` may take, fastest first."""
    general = [Scaled32.name, Float64.name, Scaled64.name]
    if fabric:
        return general if query.why_no_path(circuit) else [Log16.name, *general]
    return general if query.soft or query.why_sums(circuit) else [Root32.name, *general]


def known_name(what: str, name: str, known: list[str]) -> str:
    if (folded := name.strip().casefold()) not in known:
        raise InputError(f"unknown {what} '{name}'", hint=suggest(name, known))
    return folded
