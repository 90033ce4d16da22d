"""Finding the numbers that a program writes as a choice, as in `1 { temp(-40..125) } 1.`"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import clingo

from tinynesy.sdk.logic.ground.grounder import ground
from tinynesy.sdk.logic.ground.solver import list_models
from tinynesy.sdk.logic.parse.numbers import MANY_VALUES
from tinynesy.sdk.logic.parse.parser import parse
from tinynesy.sdk.logic.parse.syntax import Rule, Syntax
from tinynesy.sdk.logic.parse.tokens import Source, Token, names_of, text_of


def plain_choices(syntax: Syntax) -> dict[str, Rule]:
    """Return, by predicate, the choices that depend on nothing, and are shown but not asked for."""
    places = {question.place for question in syntax.questions}
    asked = {name for rule in syntax.rules if rule.place in places for name in names_of(rule.head)}
    found = {}
    for rule in syntax.rules:
        texts = [text_of(piece) for piece in rule.head]
        if "{" in texts and not any(literal.atom for literal in rule.body):
            first = rule.head[texts.index("{") + 1]
            if isinstance(first, Token) and first.kind == "name" and first.text not in asked:
                found[first.text] = rule
    return {n: rule for n, rule in found.items() if syntax.shown is None or (n, 1) in syntax.shown}


def chosen_ranges(source: Source, names: Collection[str]) -> dict[str, tuple[int, int]]:
    """Return the range of each of these choices that takes exactly one of many whole numbers."""
    syntax, found = parse(source), {}
    facts = [
        rule
        for rule in syntax.rules
        if rule.place.text == "#const" or (rule.atom and not (rule.choice or rule.given))
        if not any(literal.atom for literal in rule.body)
    ]
    for name, rule in plain_choices(syntax).items():
        if name not in names:
            continue
        program = ground(source.name, replace(syntax, rules=[*facts, rule]), True, check=False)
        chosen = {a: s for a, s in program.symbols.items() if a not in program.facts}
        terms = [s.arguments[0] for s in chosen.values() if s.match(name, 1)]
        values = [term.number for term in terms if term.type == clingo.SymbolType.Number]
        if MANY_VALUES < len(values) == len(chosen) == max(values) - min(values) + 1:
            models = list_models(program.rules, (), list(chosen), len(chosen))
            if sorted(models or ()) == [1 << bit for bit in range(len(chosen))]:
                found[name] = min(values), max(values)
    return found
