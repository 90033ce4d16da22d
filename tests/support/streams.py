"""Projects with rules over time, and ProbLog's answers on the same rules unrolled."""

import math
import random
from dataclasses import dataclass

import numpy as np

UMBRELLA = """\
wet:0.9 :- prev(wet).
wet:0.15 :- not prev(wet).
drip:0.8 :- wet.
drip:0.1 :- not wet.
"""


def write_stream(folder, rules, inputs, outcomes, lag=0, more="", restart=True):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "rules.lp").write_text(rules)
    (folder / "nesy.toml").write_text(
        f'program = "rules.lp"\ninputs = {list(inputs)}\n{more}\n[stream]\nlag = {lag}\n'
        + "restart = false\n" * (not restart)
        + '[queries.likelihood]\nkind = "likelihood"\n'
        f'[queries.now]\nkind = "posterior"\noutcomes = {list(outcomes)}\n'
    )
    return folder


def records_of(stack, rows):
    records = np.zeros(len(rows), stack.input_dtype)
    records["inputs"] = np.reshape(rows, records["inputs"].shape)
    return records


def _choice(name, row):
    return "; ".join(f"{p:.17g}::{name}({i})" for i, p in enumerate(row) if p)


def markov_chain(start, moves):
    lines = ["started :- prev(state(_)).", f"{_choice('state', start)} :- not started."]
    lines += [f"{_choice('state', row)} :- prev(state({i}))." for i, row in enumerate(moves)]
    return "\n".join(lines) + "\n"


def hidden_markov(start, moves, emissions):
    """Return the rules of a model with these matrices, over `state(N)` and `seen(N)`."""
    lines = [f"{_choice('seen', row)} :- state({i}).\n" for i, row in enumerate(emissions)]
    return markov_chain(start, moves) + "".join(lines)


@dataclass
class RandomRules:
    """A rule is heads with probabilities, and literals (atom, steps back, positive)."""

    atoms: list
    rules: list

    @staticmethod
    def seeded(seed):
        rng = random.Random(seed)
        atoms = ["a", "b(1)", "b(2)", "c", "d", "e"][: rng.randint(3, 6)]

        def body(below):
            count = rng.randint(1, 2)
            past = [(atom, rng.choice([1, 1, 1, 1, 2])) for atom in atoms[:4]]
            chosen = rng.sample(past + [(atom, 0) for atom in atoms[:below]] * 2, count)
            return [(*pair, rng.random() < 0.7) for pair in chosen]

        rules = [([(rng.randint(5, 40) / 100, atom)], []) for atom in atoms]
        for _ in range(rng.randint(2, 6)):
            first = rng.randrange(len(atoms))
            heads = atoms[first : first + rng.choice([1, 1, 2])]
            certain = len(heads) == 1 and rng.random() < 0.2
            weights = [1 if certain else rng.randint(5, 95 // len(heads)) / 100 for _ in heads]
            rules.append((list(zip(weights, heads, strict=True)), body(first)))
        if rng.random() < 0.4:
            rules.append(([], [(rng.choice(atoms), 0, True), *body(len(atoms))]))
        return RandomRules(atoms, rules)

    def text(self):
        def literal(atom, back, positive):
            return "not " * (not positive) + "prev(" * back + atom + ")" * back

        return "".join(
            "; ".join(f"{p}::{atom}" for p, atom in heads)
            + (" :- " + ", ".join(literal(*each) for each in body) if body else "")
            + ".\n"
            for heads, body in self.rules
        )

    def unrolled(self, inputs, rows, outcomes, lag):
        """Return each step's log-likelihood and posteriors, up to the first impossible step."""
        from problog import get_evaluatable
        from problog.program import PrologString

        def literal(atom, step, positive):
            return "\\+" * (not positive) + f"at({atom},{step})"

        lines = ["seen(-1).", "broken(_) :- fail."]
        for step, row in enumerate(rows):
            for heads, body in self.rules:
                head = "; ".join(f"{p}::at({atom},{step})" for p, atom in heads)
                literals = [literal(atom, step - back, sign) for atom, back, sign in body]
                lines.append(f"{head or f'broken({step})'} :- {', '.join(literals or ['true'])}.")
            given = [literal(a, step, x) for a, x in zip(inputs, row, strict=True) if x >= 0]
            given += [f"seen({step - 1})", f"\\+broken({step})"]
            lines += [f"seen({step}) :- {', '.join(given)}.", f"query(seen({step}))."]
            for atom in outcomes:
                for end in range(step, min(step + lag + 1, len(rows))):
                    both = f"both({atom},{step},{end})"
                    lines += [f"{both} :- at({atom},{step}), seen({end}).", f"query({both})."]
        found = get_evaluatable("sdd").create_from(PrologString("\n".join(lines))).evaluate()
        found = {str(term): probability for term, probability in found.items()}
        seen = [1.0, *(p for step in range(len(rows)) if (p := found[f"seen({step})"]) > 0)]
        steps = len(seen) - 1
        ends = [min(step + lag, steps - 1) for step in range(steps)]
        return (
            [math.log(seen[step + 1] / seen[step]) for step in range(steps)],
            [
                [found[f"both({atom},{step},{end})"] / seen[end + 1] for atom in outcomes]
                for step, end in enumerate(ends)
            ],
        )
