"""Noticing that a project is no longer what was calibrated."""

from __future__ import annotations

import hashlib
import json
from typing import Any

from tinynesy.sdk.stack.model_files import MAX_MODEL_BYTES
from tinynesy.sdk.stack.project import Project
from tinynesy.sdk.support.errors import InputError
from tinynesy.sdk.support.files import read_bytes, read_text

_WIRING = {
    *("inputs", "soft_inputs", "numbers", "prediction", "feeds"),
    *("evidence", "queries", "stream", "decision"),
}
_INERT: Any = {
    "decision": {"threshold"},
    "stream": {"period"},
    "queries": {"__all__": {"threshold"}},
}


def key_digest(key: str, value: Any) -> str:
    return hashlib.sha256(json.dumps([key, value]).encode()).hexdigest()[:8]


def wrote(project: Project, key: str, value: Any) -> bool:
    """Return whether a value of the project is one that calibration put there."""
    return bool(project.calibration and key_digest(key, value) in (project.calibration.keys or ""))


def networks_digest(project: Project) -> str:
    """Digest all that stands between a sensor and the rules. The names of files do not count."""
    digest = hashlib.sha256()
    for section in project.networks.values():
        keys = section.model_dump(mode="json", exclude_defaults=True, exclude={"file", "data"})
        digest.update(json.dumps(keys, sort_keys=True).encode())
        digest.update(read_bytes(project.file(section.file), MAX_MODEL_BYTES))
    for feed in project.feeds:
        digest.update(json.dumps([feed.output, feed.variables, feed.threshold]).encode())
    return digest.hexdigest()[:16]


def confidences_digest(project: Project, fitted: str | None = None) -> str:
    """Digest all else that bears on the decision. `fitted` stands for the fitted program's text."""
    from tinynesy.sdk.logic.parse.staleness import rules_digest

    keys = project.model_dump(mode="json", exclude_defaults=True, include=_WIRING, exclude=_INERT)
    digest = hashlib.sha256(json.dumps(keys, sort_keys=True).encode())
    if project.rules:
        text = fitted or read_text(project.fitted_program(), MAX_MODEL_BYTES)
        digest.update(" ".join(text.split()).encode())
    elif project.program:
        digest.update(rules_digest(project.file(project.program)).encode())
    elif project.circuit:
        digest.update(
            read_bytes(project.file(project.circuit), MAX_MODEL_BYTES).replace(b"\r", b"")
        )
    return digest.hexdigest()[:16]


def has_bound(project: Project) -> bool:
    """Return whether the decision's threshold is the one that calibration set for a risk."""
    record, decision = project.calibration, project.decision
    return bool(
        record and record.risk and decision and wrote(project, "threshold", decision.threshold)
    )


def has_lost_bound(project: Project) -> bool:
    digest = project.calibration.confidences if project.calibration else None
    return bool(digest) and has_bound(project) and digest != confidences_digest(project)


def is_stale(project: Project) -> bool:
    record = project.calibration
    return bool(record and record.networks and record.networks != networks_digest(project))


def check_calibration(project: Project) -> None:
    if is_stale(project):
        raise InputError(
            f"{project.path}: the calibration is out of date: a network, its front end or its "
            "feed has changed since",
            hint="run `sdk calibrate` again; to keep the old numbers, delete [calibration]",
        )
    if has_lost_bound(project):
        raise InputError(
            f"{project.path}: the decision's threshold no longer bounds the risk: the rules, or "
            "how they are fed or asked, have changed since it was set",
            hint="run `sdk calibrate` again; to keep the threshold with no bound, delete `risk` "
            "under [calibration]",
        )
