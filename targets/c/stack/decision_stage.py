"""The C that makes the project's decision."""

from __future__ import annotations

from tinynesy.sdk.stack import decision_stage
from tinynesy.sdk.stack.decision_stage import (
    DECISION,
    DecisionStage,
    NetworkDecision,
    RulesDecision,
)
from tinynesy.targets.c.code import c_values
from tinynesy.targets.c.stack.names import name_comment
from tinynesy.targets.c.stack.stage_code import Emission, StageCode, emit_stage


@emit_stage.register
def _(stage: NetworkDecision, emission: Emission) -> StageCode:
    sources = [(own.outputs[0], emission.output(("networks", own.name))) for own in stage.networks]
    definitions = emission.render(
        "decision.networks.j2", stage=stage, sources=sources, least=decision_stage.LEAST_SCORE
    )
    return StageCode(
        (), 0, "decide(out);", definitions=definitions, declarations=_declarations(stage, emission)
    )


@emit_stage.register
def _(stage: RulesDecision, emission: Emission) -> StageCode:
    definitions = emission.render(
        "decision.rules.j2",
        stage=stage,
        sources=[emission.output(("queries", entry.name)) for entry in stage.entries],
        kept=emission.state((DECISION,)) if stage.state_fields else None,
        curve=decision_stage,
        c_values=c_values,
    )
    call = "decide(state, out, {});" if stage.state_fields else "decide(out);"
    return StageCode(
        (),
        0,
        call.format(1),
        flush=call.format(0) * bool(stage.delays),
        definitions=definitions,
        declarations=_declarations(stage, emission),
    )


def _declarations(stage: DecisionStage, emission: Emission) -> str:
    names = [name_comment(name) for name in stage.labels]
    return emission.render("decision.h.j2", stage=stage, names=names)
