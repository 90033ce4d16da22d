"""The slides' table for a program: its stable models, θ, and the classes of events."""

from __future__ import annotations

from tinynesy.sdk.logic.compile.blocks import Theta, theta_parameters
from tinynesy.sdk.logic.compile.compiler import lost_probability
from tinynesy.sdk.logic.compile.strata import stratify
from tinynesy.sdk.logic.fit.fitting import listing
from tinynesy.sdk.logic.ground.grounder import ground
from tinynesy.sdk.logic.parse.tokens import Source
from tinynesy.sdk.logic.query.tasks import read
from tinynesy.sdk.logic.results import EventClass, Events, StableModel
from tinynesy.sdk.support.errors import Noted


def event_table(source: Source) -> Noted[Events]:
    program = ground(source.name, read(source), everything=True)
    listed = listing(program, Theta.GIVEN)
    space = listed.space
    models, log_kept = listed.probabilities()
    weights = (space.membership @ models).tolist()
    z = sum(weights)
    classes = [EventClass((), space.inconsistent, 0.0, 0.0, consistent=False)] * bool(space.atoms)
    for row, size, weight in zip(space.membership, space.sizes.values(), weights, strict=True):
        core = tuple(space.models[index] for index in row.nonzero()[0])
        classes.append(EventClass(core, size, weight, weight / z))
    strata = stratify(program)
    theta = [pair for block in strata.blocks.values() for pair in theta_parameters(strata, block)]
    events = Events(
        tuple(map(StableModel, space.models, models.tolist())),
        tuple((parameter.condition, value) for parameter, value in theta),
        tuple(classes),
        z,
        lost_probability(source.name, log_kept, program.syntax.notices),
    )
    return Noted(events, tuple(program.syntax.notices))
