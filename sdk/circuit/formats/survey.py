"""A circuit's size and range, and what each number format makes of it, as plain data."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tinynesy.sdk.circuit.circuit import Circuit, Kind
from tinynesy.sdk.circuit.formats.analysis import rarest
from tinynesy.sdk.circuit.formats.floats import Root16, Root32
from tinynesy.sdk.circuit.formats.number_format import NumberFormat
from tinynesy.sdk.circuit.formats.planner import FORMATS, fit_plan
from tinynesy.sdk.circuit.properties import check
from tinynesy.sdk.circuit.query import Query
from tinynesy.sdk.support.errors import InputError
from tinynesy.sdk.support.progress import progress


def survey(circuit: Circuit) -> dict[str, Any]:
    """Return the circuit's part of `sdk inspect --json`. Formats are judged on the likelihood."""
    properties, least = check(circuit), rarest(circuit)
    formats = {}
    with progress("Bounding errors", len(FORMATS)) as advance:
        for name, kind in FORMATS.items():
            formats[name] = _judge(circuit, kind)
            advance(1)
    return {
        "variables": len(circuit.variables),
        "hidden_variables": sum(variable.hidden for variable in circuit.variables),
        "nodes": len(circuit.kind),
        "edges": len(circuit.child),
        "weights": int(np.diff(circuit.first_edge)[circuit.kind == Kind.SUM].sum()),
        "smooth": properties.smooth,
        "decomposable": properties.decomposable,
        "deterministic": properties.deterministic,
        "log10_p_min": least.log_probability / math.log(10),
        "p_min_input": {
            variable.name: variable.states[state]
            for variable, state in zip(circuit.variables, least.assignment, strict=True)
        },
        "root_index": {
            "float16": formats[Root16.name].get("root_index"),
            "float32": formats[Root32.name].get("root_index"),
        },
        "error_bounds": {name: entry.get("error_bound") for name, entry in formats.items()},
        "formats": formats,
    }


def _judge(circuit: Circuit, kind: type[NumberFormat]) -> dict[str, Any]:
    try:
        plan = fit_plan(circuit, Query(), kind)
    except InputError as error:
        return {"refused": error.message}
    bound = None if plan.numbers.may_underflow else plan.error_bound
    return {"error_bound": bound, "root_index": plan.root_index, "marginals": kind.sums}
