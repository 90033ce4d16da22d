"""Noticing that the networks' evidence is no longer what a project was calibrated on."""

from __future__ import annotations

import hashlib
import json

from tinynesy.sdk.stack.model_files import MAX_MODEL_BYTES
from tinynesy.sdk.stack.project import Project
from tinynesy.sdk.support.errors import InputError
from tinynesy.sdk.support.files import read_bytes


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
