"""Where `h:0.6 :- body.`, read as the slides do, is not cplint's rule of the same spelling.

The slides make one choice for each ground head, and the other outcome is `-h`. cplint makes one for
each ground rule, and the other outcome is nothing. They agree unless two ground rules for a head
can hold at once, or both `h` and `-h` can.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import clingo

from tinynesy.sdk.logic.ground.program import GroundRule, atom_name
from tinynesy.sdk.logic.ground.solver import possible
from tinynesy.sdk.logic.parse.syntax import Syntax

_SETTLE = (
    "for cplint's meaning write `0.6::h`, or add `:- begin_lpad.`; for the other, end the file's "
    "name in .lp and write `not` for `\\+`"
)


def refuse_lpad_meanings(
    syntax: Syntax,
    rules: Sequence[GroundRule],
    coins: Iterable[int],
    atoms: Mapping[clingo.Symbol, int],
    instances: Mapping[clingo.Symbol, int],
    fresh: Iterator[int],
) -> None:
    """Refuse a Prolog file in which the two differ. `instances` hold where a body does."""
    negative = {
        rule.atom.signature: rule.place
        for rule in reversed(syntax.rules)
        if rule.atom and rule.atom.negative
        if syntax.tools.get(rule.place.source, "clingo") != "clingo"
    }
    if not negative:
        return
    by_head: dict[tuple[int, clingo.Symbol], list[int]] = defaultdict(list)
    for symbol, atom in instances.items():
        by_head[symbol.arguments[0].number, symbol.arguments[1]].append(atom)
    twice = {key: next(fresh) for key in sorted(by_head) if len(by_head[key]) > 1}
    counters = [
        GroundRule((atom,), tuple(by_head[key]), weights=(1,) * len(by_head[key]), bound=2)
        for key, atom in twice.items()
    ]
    pairs = {
        symbol: (atom, atoms[opposite])
        for symbol, atom in sorted(atoms.items())
        if symbol.negative and ("-" + symbol.name, len(symbol.arguments)) in negative
        if (opposite := clingo.Function(symbol.name, symbol.arguments)) in atoms
    }
    claims = [*((atom,) for atom in twice.values()), *pairs.values()]
    holds = possible([*(rule for rule in rules if rule.head), *counters], coins, claims)
    for (number, head), can in zip(twice, holds, strict=False):
        if can:
            place = syntax.annotations[number].statement[0]
            raise place.error(
                f"{atom_name(head)} would get one choice here, however many ways the body holds, "
                "but cplint makes one for each",
                _SETTLE,
            )
    for symbol, can in zip(pairs, holds[len(twice) :], strict=True):
        if can:
            name = atom_name(symbol)
            raise negative["-" + symbol.name, len(symbol.arguments)].error(
                f"this would give {name}, which rules out the worlds where another rule "
                f"gives {name[1:]}, but cplint and ProbLog keep them",
                _SETTLE,
            )
