"""A project's [queries] tables, bound to its circuit, and the stages that answer them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tinynesy.sdk.circuit.beam.relation import with_one_holding
from tinynesy.sdk.circuit.circuit import Circuit
from tinynesy.sdk.circuit.faults import FAULT_RATE, with_faults
from tinynesy.sdk.circuit.one_of import at_least_one, at_most_one, indicators, with_count
from tinynesy.sdk.circuit.query import KINDS, Suspects
from tinynesy.sdk.circuit.temporal.chains import with_one_of
from tinynesy.sdk.logic.results import ProgramCircuit
from tinynesy.sdk.stack.beam_stage import beam_stages
from tinynesy.sdk.stack.binding import selector_of
from tinynesy.sdk.stack.filter_stage import filter_stages
from tinynesy.sdk.stack.network_stage import StackNetwork
from tinynesy.sdk.stack.project import Project, QuerySection
from tinynesy.sdk.stack.query_stage import QueryStage, StackQuery
from tinynesy.sdk.stack.selection import Selector, refuse_repeats
from tinynesy.sdk.stack.stage import Stage
from tinynesy.sdk.stack.wiring import Wiring
from tinynesy.sdk.support.errors import InputError


def takes_soft_feeds(project: Project, section: QuerySection) -> bool:
    by_default = project.has_rules_over_time or section.kind not in ("likelihood", "marginal")
    return bool(project.feeds) and (by_default if section.soft is None else section.soft)


def outcome_classes(wiring: Wiring, networks: Mapping[str, StackNetwork]) -> tuple[str, ...]:
    """Return what `{class}` and `{index}` range over in a query."""
    first = wiring.feeds[0].network if wiring.feeds else next(iter(networks), None)
    return networks[first].classes if first else ()


def bind_queries(
    project: Project, wiring: Wiring, networks: Mapping[str, StackNetwork], compiled: ProgramCircuit
) -> tuple[dict[str, StackQuery], list[Stage]]:
    """Return the queries and their stages. Soft evidence of a softmax says that one class holds."""
    selector, narrowed = selector_of(project, wiring.circuit), compiled
    any_soft = any(takes_soft_feeds(project, section) for section in project.queries.values())
    for feed in wiring.feeds if any_soft else ():
        if project.feeds[feed.table].exclusive and not (
            at_least_one(narrowed.circuit, feed.outcomes)
            and at_most_one(narrowed.circuit, feed.outcomes)
        ):
            counted = set(indicators(narrowed.circuit, feed.outcomes))
            if (kept := with_count(narrowed.circuit, counted)) is None:
                raise InputError(
                    f"{project.path}: feeds.{feed.table}: the rules never let exactly one of its "
                    "variables hold",
                    hint="if the values are not alternatives, give the feed exclusive = false",
                )
            narrowed = replace(
                narrowed,
                circuit=kept,
                chains=tuple(with_one_of(narrowed.chains, counted)),
                relations=tuple(with_one_holding(narrowed.relations, counted)),
            )
    queries = {
        name: _query(project, name, selector, wiring, networks, narrowed.circuit)
        for name in project.queries
    }
    if not project.has_rules_over_time:
        return queries, [QueryStage(entry, wiring) for entry in queries.values()]
    stages: list[Stage] = []
    for soft, rules in ((True, narrowed), (False, compiled)):
        own = [entry for entry in queries.values() if entry.soft_feeds == soft]
        if rules.relations or (project.stream and project.stream.beams):
            stages += beam_stages(project, own, wiring, rules.relations)
        else:
            stages += filter_stages(project, own, wiring, rules.chains)
    return queries, stages


def _query(
    project: Project,
    name: str,
    selector: Selector,
    wiring: Wiring,
    networks: Mapping[str, StackNetwork],
    narrowed: Circuit,
) -> StackQuery:
    place, section = f"{project.path}: queries.{name}", project.queries[name]
    soft = takes_soft_feeds(project, section)
    for feed in wiring.feeds if soft else ():
        if not networks[feed.network].gives_probabilities(feed.output):
            raise InputError(
                f"{place} needs probabilities, and {feed.network}'s output goes outside 0 to 1",
                hint='for logits, give the network activation = "softmax" or "sigmoid" in '
                "nesy.toml (`sdk init --activation`); or set soft = false",
            )
    classes = outcome_classes(wiring, networks)
    outcomes = selector.outcomes(f"{place}.outcomes", section.outcomes or [], classes)
    pairs = tuple((variable, state) for _, variable, state in outcomes)
    labels = tuple(label for label, _, _ in outcomes)
    exclusive = section.exclusive
    for feed in wiring.feeds:
        if feed.exclusive and set(feed.outcomes) == set(pairs):
            exclusive, named = exclusive is not False, networks[feed.network].classes
            if feed.output == 0 and len(named) == len(pairs):
                pairs, labels = feed.outcomes, named
    refuse_repeats(f"{place}.outcomes", labels)
    circuit = narrowed if soft else wiring.circuit
    if section.exclusive and not at_most_one(circuit, pairs):
        raise InputError(f"{place} is exclusive, but two of its outcomes can hold at once")
    chosen = selector.whole_variables(f"{place}.variables", section.variables or [])
    given: dict[str, Any] = {
        "unobserved": wiring.unobserved(soft),
        "soft": soft or bool(wiring.soft_inputs),
        "weighed": _weighed(wiring, soft),
        "log_offset": 0.0 if project.has_rules_over_time else wiring.log_odds,
    }
    if section.kind != "suspect":
        variables = tuple(item.variable for item in chosen)
        kind = KINDS[section.kind]
        query = kind(outcomes=pairs, exclusive=bool(exclusive), variables=variables, **given)
    elif wiring.inputs:
        readings, rate = tuple(wiring.input_variables), section.fault_rate or FAULT_RATE
        circuit = with_faults(circuit, readings, rate)
        faults = range(len(wiring.circuit.variables), len(circuit.variables))
        given["unobserved"] |= set(faults)
        pairs, labels = tuple((v, 1) for v in faults), tuple(i.name for i in wiring.inputs)
        query = Suspects(outcomes=pairs, readings=readings, fault_rate=rate, **given)
    else:
        raise InputError(f"{place}: a suspect query needs outside inputs")
    return StackQuery(name, query, labels, section.threshold, section.format, soft, circuit)


def _weighed(wiring: Wiring, soft_feeds: bool) -> frozenset[int]:
    """Return the indicators that get soft evidence. An exclusive feed leaves false at 1."""
    pairs = [(entry.variable, state) for entry in wiring.soft_inputs for state in (0, 1)]
    for feed in wiring.feeds if soft_feeds else ():
        pairs += feed.outcomes
        pairs += () if feed.exclusive else ((v, 1 - state) for v, state in feed.outcomes)
    return frozenset(indicators(wiring.circuit, pairs))
