"""A stack with a plan for each query, and the bit-exact model of a device."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinynesy.sdk.build.manifest import FORMAT_VERSION, Manifest, QueryPlan, Step
from tinynesy.sdk.build.options import BuildOptions
from tinynesy.sdk.build.sequences import delayed
from tinynesy.sdk.circuit.formats.plan import Plan
from tinynesy.sdk.circuit.formats.planner import FORMATS, fit_plan, plan_query
from tinynesy.sdk.circuit.formats.refusals import why_no_path
from tinynesy.sdk.circuit.query import Query
from tinynesy.sdk.stack.filter_stage import FILTER_FORMAT, FilterStage
from tinynesy.sdk.stack.query_stage import PlannedQuery, QueryStage
from tinynesy.sdk.stack.stack import Stack
from tinynesy.sdk.stack.stage import Part, Records, Stage, copy_fields, layout, run_stages
from tinynesy.sdk.support.errors import InputError


@dataclass(frozen=True)
class Deployment:
    stack: Stack
    stages: tuple[Stage, ...]
    """The stack's own, as a device runs them."""
    exact_queries: bool = True
    """Whether the model gives the bytes of the queries too. A build of an earlier version rounds
    otherwise, and its answers are only held to float64."""

    @cached_property
    def planned(self) -> Mapping[str, PlannedQuery]:
        return {s.entry.name: s for s in self.stages if isinstance(s, PlannedQuery)}

    @cached_property
    def plans(self) -> Mapping[str, Plan]:
        return {name: stage.plan for name, stage in self.planned.items()}

    @cached_property
    def output_dtype(self) -> np.dtype[np.void]:
        return layout(stage.output_fields for stage in self.stages)

    @cached_property
    def state_dtype(self) -> np.dtype[np.void]:
        return layout(stage.state_fields for stage in self.stages)

    def recorded_plans(self) -> dict[str, QueryPlan]:
        """A query that has no `Plan` is answered by a filter, whose tapes the build stores."""
        filtered = QueryPlan(format=FILTER_FORMAT, evaluator="filter", placement="processor")
        return dict.fromkeys(self.stack.queries, filtered) | {
            name: QueryPlan(
                format=stage.plan.format,
                evaluator=stage.plan.evaluator,
                placement=stage.placement,
                parameters=asdict(stage.plan.numbers),
                marginal=stage.marginal.format if stage.marginal else None,
            )
            for name, stage in self.planned.items()
        }

    def error_bounds(self) -> dict[str, float | None]:
        """A filter's rounding can add up over the steps, so it has no bound."""
        bounds = {name: stage.error_bound for name, stage in self.planned.items()}
        return dict.fromkeys(self.stack.queries) | bounds

    def evaluate(self, inputs: Records, starts: Sequence[int] = (0,)) -> Records:
        """Return, byte for byte, what a device returns, with each late answer in its own row."""
        return run_stages(self.stages, inputs, starts=starts).outputs

    def step_outputs(self, steps: Sequence[Step], record: np.void) -> list[bytes]:
        """Return the bytes that each step of a build must produce from one input record."""
        return self.sequence_outputs(steps, np.array([record], self.stack.input_dtype))[0]

    def sequence_outputs(self, steps: Sequence[Step], inputs: Records) -> list[list[bytes]]:
        """The same for each record of a sequence, as a device produces them: some are late."""
        traces: dict[tuple[Part, str, int | None], NDArray[Any]] = {}
        outputs = delayed(self.stack, run_stages(self.stages, inputs, traces=traces).outputs)
        for name in self.stack.queries:
            answers = outputs["queries"][name]
            traces["circuit", name, None] = packed = np.zeros(len(answers), answers.dtype)
            copy_fields(packed, answers)
        columns = [step.computed(traces[step.part, step.owner, step.tensor]) for step in steps]
        return [[c[row : row + 1].tobytes() for c in columns] for row in range(len(inputs))]


def deploy(stack: Stack, options: BuildOptions, fabric: bool = False) -> Deployment:
    """Plan each query. The options' format and evaluator are the likelihood's, if there is one."""
    if stack.wiring is None and options.format != "auto":
        raise InputError(f"{stack.name} has no circuit, so --format does not apply to it")

    def planned(stage: QueryStage) -> PlannedQuery:
        format, evaluator = _asked_for(stack, stage, options)
        choose = partial(
            plan_query,
            stage.entry.circuit,
            max_error=options.max_error,
            soft_range=stage.wiring.soft_range,
        )
        try:
            plan = choose(stage.entry.query, format=format, fabric=fabric, evaluator=evaluator)
            ours = format.strip().casefold() == "auto"
            may_lack = plan.complete and bool(stage.wiring.inputs)
            marginal = choose(_marginal(stage)) if ours and may_lack else None
        except InputError as error:
            raise InputError(
                f"query '{stage.entry.name}': {error.message}", error.details, error.hint
            ) from None
        return PlannedQuery(stage.entry, stage.wiring, plan, marginal)

    for stage in stack.stages:
        if isinstance(stage, FilterStage):
            _check_filter_options(stage, options)
    return _deployment(stack, planned)


def restore(stack: Stack, manifest: Manifest) -> Deployment:
    """Return the deployment that a build records. Nothing is chosen again."""

    def restored(stage: QueryStage) -> PlannedQuery:
        name = stage.entry.name
        kept = manifest.plans.get(name) or _plan_of_version_1(stack, stage, manifest)
        plan = fit_plan(
            stage.entry.circuit,
            stage.entry.query,
            FORMATS[kept.format],
            kept.evaluator,
            kept.placement == "fabric",
            stage.wiring.soft_range,
            kept.parameters,
        )
        kind = FORMATS[kept.marginal] if kept.marginal else None
        marginal = fit_plan(stage.entry.circuit, _marginal(stage), kind) if kind else None
        return PlannedQuery(stage.entry, stage.wiring, plan, marginal)

    current = manifest.format_version == FORMAT_VERSION
    return replace(_deployment(stack, restored), exact_queries=current)


def _marginal(stage: QueryStage) -> Query:
    return replace(stage.entry.query, kind="marginal")


def _deployment(stack: Stack, plan: Callable[[QueryStage], PlannedQuery]) -> Deployment:
    stages = (plan(s) if isinstance(s, QueryStage) else s.on_device() for s in stack.stages)
    return Deployment(stack, tuple(stages))


def _check_filter_options(stage: FilterStage, options: BuildOptions) -> None:
    formats = {options.format, *(entry.format or "auto" for entry in stage.entries)}
    other = {format.strip().casefold() for format in formats} - {"auto", FILTER_FORMAT}
    if other or options.evaluator != "auto" or options.max_error is not None:
        raise InputError(
            f"rules over time always run as a filter in {FILTER_FORMAT}",
            hint="leave out --format, --evaluator, --max-error and the queries' `format`",
        )


def _asked_for(stack: Stack, stage: QueryStage, options: BuildOptions) -> tuple[str, str]:
    """Return the format and the evaluator that the user wants for a query, or `auto`."""
    entry = stage.entry
    likelihoods = [name for name, q in stack.queries.items() if q.query.kind == "likelihood"]
    chosen = options if entry.name in (likelihoods or stack.queries) else BuildOptions()
    return chosen.format if chosen.format != "auto" else entry.format or "auto", chosen.evaluator


def _plan_of_version_1(stack: Stack, stage: QueryStage, manifest: Manifest) -> QueryPlan:
    """Version 1 kept the format and the placement. Its rule for the evaluator is frozen here."""
    name = stage.entry.name
    format, fabric = manifest.formats[name], manifest.target.get("fabric", {})
    wanted, evaluator = _asked_for(stack, stage, manifest.options)
    if evaluator == "auto":
        walks = manifest.family != "fpga" and not why_no_path(
            stage.entry.circuit, stage.entry.query
        )
        walks &= wanted.strip().casefold() == "auto" or not FORMATS[format].sums
        evaluator = "path" if walks else "sweep"
    in_fabric = name in fabric.get("queries", ())
    return QueryPlan(
        format=format, evaluator=evaluator, placement="fabric" if in_fabric else "processor"
    )
