"""`sdk calibrate`: fits a stack's program to what its networks say, and sets its threshold."""

from __future__ import annotations

import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinynesy.sdk.circuit.circuit import MISSING
from tinynesy.sdk.data.calibrated import sketch
from tinynesy.sdk.data.samples import Samples
from tinynesy.sdk.logic.parse.sources import program_files
from tinynesy.sdk.stack.calibrated import is_stale
from tinynesy.sdk.stack.fitted import refuse_losing_rules, stamped
from tinynesy.sdk.stack.loading import assemble
from tinynesy.sdk.stack.model_files import has_suffix
from tinynesy.sdk.stack.project import FeedSection, Project, read_project
from tinynesy.sdk.stack.reference import Reference, reference
from tinynesy.sdk.stack.stack import Stack
from tinynesy.sdk.support.errors import InputError, Notice, show_notices
from tinynesy.sdk.support.files import refuse_overwrite, write_atomic
from tinynesy.sdk.train import calibration_files
from tinynesy.sdk.train.feed_weights import with_learned_shares, with_priors, with_weights
from tinynesy.sdk.train.harm import Observed, is_worse_beyond_chance
from tinynesy.sdk.train.priors import rounded
from tinynesy.sdk.train.rule_fitting import fit_rules

FALSE_ALARMS = 0.05
DIGITS = 3
MARGIN = 0.05  # nats below the least likely sample, when none may be flagged


@dataclass(frozen=True)
class Calibration:
    samples: int
    program: Path | None
    """The fitted program, if the project has rules to fit."""
    threshold: float | None
    """None if the project has no likelihood."""
    false_alarms: float | None
    """The share of the good samples that the threshold flags."""
    mistakes_flagged: float | None
    """The share of the wrong predictions that it flags. None without labels or mistakes."""
    feeds: list[dict[str, Any]] | None = None
    """Each feed's `weight` and `prior`: under rules over time, or if a prior was set."""


@dataclass(frozen=True)
class _Candidate:
    stack: Stack
    program: str | None = None
    """The text of the fitted program, if it is new."""
    notices: tuple[Notice, ...] = ()


def calibrate(
    model: str | Path, data: str | Path, *, false_alarms: float = FALSE_ALARMS
) -> Calibration:
    """Rewrite a project's program and threshold, from data that its networks did not train on."""
    if not 0 <= false_alarms < 1:
        raise InputError(f"the share of false alarms must be from 0 to under 1, not {false_alarms}")
    # By its full path, so that a bundled name never means the installed copy.
    project = read_project(Path(model).absolute())
    if not has_suffix(project.path, ".toml") or project.symbolic_file is None:
        raise InputError(
            f"{model} is not a project with a program or a circuit", hint="`sdk init` starts one"
        )
    rules = project.file(project.rules) if project.rules else None
    if rules:
        inputs = [project.path, Path(data), *program_files(rules), *project.network_files]
        refuse_overwrite(project.symbolic_file, inputs)
        if project.symbolic_file.exists():
            refuse_losing_rules(rules, project.symbolic_file)
    draft = assemble(_without_stale_keys(project), draft=True)
    seen = Observed.read(draft, Path(data))
    # The crops of a repeated network share a table, and a label is about one of them at most.
    weighs = not any(network.repeat for network in project.networks.values())
    fitted = _fitted(draft, seen) if weighs else _refitted(draft, draft.project.feeds, seen)
    chosen = _harmless(fitted, _as_it_stands(project, draft), seen)
    stack, samples = chosen.stack, seen.samples

    keys: dict[tuple[str, str | int, str], Any] = {}
    feeds = _feed_keys(stack, project) if weighs else []
    for index, own in enumerate(feeds):
        keys |= {("feeds", index, key): value for key, value in own.items()}
    threshold = alarms = caught = None
    if name := stack.likelihood:
        exact = reference(stack, samples.records, seen.outputs, samples.starts)
        scores, good = exact.answers[name].log_probability, _correct(stack, exact, samples)
        if not np.isfinite(scores[good]).any():
            raise InputError(f"{samples.source} has no sample that is both correct and possible")
        keys["queries", name, "threshold"] = threshold = _threshold(scores[good], false_alarms)
        alarms = float(np.mean(scores[good] < threshold))
        caught = None if good.all() else float(np.mean(scores[~good] < threshold))
    elif not (rules or feeds):
        raise InputError(f"{project.path} has neither `rules` to fit nor a likelihood query")

    text = calibration_files.with_keys(project, stack.project, keys, sketch(samples))
    notices = [*samples.notices, *stack.notices, *chosen.notices]
    if chosen.program:
        notices += calibration_files.write_program(project.symbolic_file, chosen.program)
    write_atomic(project.path, text)
    show_notices(notices)
    program = project.symbolic_file if chosen.program else None
    return Calibration(len(samples.records), program, threshold, alarms, caught, feeds or None)


def _without_stale_keys(project: Project) -> Project:
    """Forget the last calibration, and any priors and weights that it fitted to other networks."""

    def cleared(section: FeedSection) -> FeedSection:
        keys = section.model_dump(include={"prior", "weight"}).items()
        ours = (key for key, value in keys if calibration_files.wrote(project, key, value))
        return section.model_copy(update=dict.fromkeys(ours))

    feeds = (
        {"feeds": list(map(cleared, project.feeds))} if project.feeds and is_stale(project) else {}
    )
    return project.with_keys(calibration=None, **feeds)


def _as_it_stands(project: Project, draft: Stack) -> Stack | None:
    """Return what a build would run today, unless it would be refused."""
    with suppress(InputError):
        stack = assemble(project) if project.rules or is_stale(project) else draft
        return stack if stack.input_dtype == draft.input_dtype else None
    return None


def _fitted(draft: Stack, seen: Observed) -> _Candidate:
    """Fit the rules, and how much each feed's evidence counts."""
    over_time = draft.project.has_rules_over_time
    if not any(entry.soft_feeds for entry in draft.queries.values()):
        return _refitted(draft, draft.project.feeds, seen)
    feeds = with_priors(draft, seen)
    candidate = _refitted(draft, feeds, seen)
    if over_time and seen.samples.labels is not None:
        # The weights bear on what the rules learn from the steps that have no label.
        return _refitted(draft, with_weights(candidate.stack, seen), seen)
    if over_time or not candidate.program:
        return candidate
    if (feeds := with_learned_shares(draft, candidate.stack)) == candidate.stack.project.feeds:
        return candidate
    stack = _with_program(draft.project.with_keys(feeds=feeds), candidate.program)
    # Only labels can show that the classes are rarer or commoner than they were in training.
    is_no_worse = seen.right_answers(stack).sum() >= seen.right_answers(candidate.stack).sum()
    return _Candidate(stack, candidate.program, candidate.notices) if is_no_worse else candidate


def _refitted(draft: Stack, feeds: list[FeedSection], seen: Observed) -> _Candidate:
    project = draft.project.with_keys(feeds=feeds)
    if feeds != draft.project.feeds:
        draft = assemble(project, draft=True)
    if not project.rules:
        return _Candidate(draft)
    rules = project.file(project.rules)
    fit = fit_rules(draft, rules, seen)
    text = stamped(fit.value.text, rules, project.network_files)
    return _Candidate(_with_program(project, text), text, fit.notices)


def _with_program(project: Project, text: str) -> Stack:
    """Try the fitted program out before it replaces the project's."""
    assert project.symbolic_file
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, project.symbolic_file.name)
        path.write_text(text, "utf-8")
        stack = assemble(project.with_keys(program=str(path)))
        notices = (
            Notice(notice.message.replace(str(path), str(project.symbolic_file)), notice.hint)
            for notice in stack.notices
        )
        return replace(stack, notices=tuple(notices))


def _harmless(new: _Candidate, before: Stack | None, seen: Observed) -> _Candidate:
    """Return the new stack, or the old one if that decides better. Refuse to do harm otherwise."""
    if new.stack is before:
        return new
    right, judge = seen.right_answers(new.stack), seen
    test = new.stack.project.test_data
    if not right.size and test and test.exists() and new.stack.corrector:
        # Test data fits nothing here. It can only stop a change for the worse.
        judge = Observed.read(new.stack, test)
        right = judge.right_answers(new.stack)
    old = judge.right_answers(before) if before else judge.right_predictions(new.stack)
    if old is None or old.shape != right.shape or right.sum() >= old.sum():
        return new
    figures = f"{right.mean():.1%} of the labels of {judge.samples.source} right"
    if before:
        cause = f"a new fit gets {figures}, and the project gets {old.mean():.1%} as it is"
        return _Candidate(before, None, (Notice(f"{cause}, so its rules and feeds are kept"),))
    if is_worse_beyond_chance(right, old):
        raise InputError(
            f"nothing is changed: fitted to {seen.samples.source}, the rules get {figures}, and "
            f"the network alone gets {old.mean():.1%}",
            hint="check that the rules are true of this data, and give labels for every class",
        )
    return new


def _feed_keys(stack: Stack, project: Project) -> list[dict[str, Any]]:
    """Return each feed's weight and prior, unless calibration has no say in any of them."""
    assert stack.wiring
    sections = stack.project.feeds
    weighs = stack.project.has_rules_over_time and any(q.soft_feeds for q in stack.queries.values())
    if not (weighs or any(s.prior or s.weight for s in (*sections, *project.feeds))):
        return []
    found: list[dict[str, Any]] = [
        {"weight": section.weight or 1.0, "prior": []} for section in sections
    ]
    for feed in stack.wiring.feeds:
        equal = [1 / len(feed.states) if feed.exclusive else 0.5] * len(feed.states)
        found[feed.table]["prior"] += feed.prior or rounded(np.array(equal))
    return found


def _correct(stack: Stack, exact: Reference, samples: Samples) -> NDArray[np.bool_]:
    if samples.labels is None or stack.predictor is None:
        return np.ones(len(samples.records), bool)
    if stack.predictor in stack.networks:
        predictions = exact.outputs["networks"][stack.predictor]["prediction"]
    else:
        predictions = np.argmax(np.asarray(exact.answers[stack.predictor].probabilities), axis=1)
    return np.asarray((predictions == samples.labels) | (samples.labels == MISSING))


def _threshold(scores: NDArray[np.float64], false_alarms: float) -> float:
    """Return a value midway between two scores, with at most that share of them below it."""
    ordered = np.sort(scores)
    passing = ordered[int(false_alarms * len(ordered)) :]
    lowest = passing[np.isfinite(passing)][0]
    # Scores that differ by rounding alone count as one.
    below = ordered[np.isfinite(ordered) & (ordered < lowest - 4 * 10.0**-DIGITS)]
    return round(float((lowest + below[-1]) / 2 if below.size else lowest - MARGIN), DIGITS)
