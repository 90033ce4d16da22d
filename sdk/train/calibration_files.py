"""Writing what calibration found into a project, without losing anything that a person wrote."""

from __future__ import annotations

import hashlib
import itertools
import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import tomlkit

from tinynesy.sdk.stack.calibrated import networks_digest
from tinynesy.sdk.stack.fitted import is_untouched
from tinynesy.sdk.stack.project import Project, make_project
from tinynesy.sdk.support.documents import MAX_TOML_BYTES
from tinynesy.sdk.support.errors import Notice
from tinynesy.sdk.support.files import read_text, write_atomic

Keys: TypeAlias = Mapping[tuple[str, str | int, str], Any]
"""Values by their place in nesy.toml, such as `("feeds", 0, "weight")`."""


def wrote(project: Project, key: str, value: Any) -> bool:
    """Return whether a value of the project is one that calibration put there."""
    return bool(project.calibration and _digest(key, value) in (project.calibration.keys or ""))


def write_program(path: Path, text: str) -> list[Notice]:
    """Replace a fitted program. One that may have been edited is kept under another name."""
    notices = []
    if path.exists() and not is_untouched(path):
        names = (path.with_name(f"{path.name}.{number}.old") for number in itertools.count(1))
        shutil.copyfile(path, kept := next(name for name in names if not name.exists()))
        notices.append(Notice(f"{path} may have been edited by hand, so it is kept as {kept}"))
    write_atomic(path, text)
    return notices


def with_keys(project: Project, decided: Project, keys: Keys, data: str) -> str:
    """Return the text of nesy.toml with these keys set, and a record of the calibration.

    Comments and layout are kept, and a value that a person wrote stays as a comment.
    """
    document: Any = tomlkit.parse(read_text(project.path, MAX_TOML_BYTES))
    defaults = decided.model_dump(exclude_defaults=True, include={"feeds", "queries"})
    digests = (project.calibration.keys or "").split() if project.calibration else []
    for (group, name, key), value in keys.items():
        if not document.get(group):
            # One table of a kind would displace all the defaults, so they are written out.
            document[group] = defaults[group]
        tables = document[group]
        table = tables if group == "feeds" and not isinstance(tables, list) else tables[name]
        old = table.unwrap().get(key)
        if old == value:
            continue
        if wrote(project, key, old):
            digests = [digest for digest in digests if digest != _digest(key, old)]
        elif old is not None:
            place = f"{group}.{name}.{key} = {table.item(key).as_string()}"
            for line in f"Before calibration, {place}".splitlines():
                document.add(tomlkit.comment(line))
        _set(table, key, value)
        digests.append(_digest(key, value))
    if "calibration" not in document:
        document["calibration"] = tomlkit.table().comment("`sdk calibrate` keeps this table")
    edited = make_project({"name": project.name} | document.unwrap(), project.path)
    record = {"networks": networks_digest(edited), "keys": " ".join(digests), "data": data}
    for key, value in record.items():
        _set(document["calibration"], key, value)
    return tomlkit.dumps(document)


def _digest(key: str, value: Any) -> str:
    return hashlib.sha256(json.dumps([key, value]).encode()).hexdigest()[:8]


def _set(table: Any, key: str, value: Any) -> None:
    """A new key goes above the comments that end a table, which belong to the next."""
    body = table.value.body if isinstance(table, tomlkit.items.Table) else []
    trailing: list[Any] = []
    while body and body[-1][0] is None:
        trailing.insert(0, body.pop())
    table[key] = value
    body += trailing
