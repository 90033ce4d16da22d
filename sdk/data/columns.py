"""The one reader of data: arrays, a table or a folder, as columns with a row for each sample."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinynesy.sdk.circuit.observations import COUNT, parse_count
from tinynesy.sdk.data.arrays import MAX_ARRAY_BYTES, read_npy, read_npz
from tinynesy.sdk.data.schema import (
    LABELS,
    PICTURES,
    SEQUENCE,
    SOUNDS,
    STACKED,
    Role,
    Schema,
    media_files,
)
from tinynesy.sdk.support.errors import InputError, Notice, suggest
from tinynesy.sdk.support.files import check_file
from tinynesy.sdk.tables.cells import match_name
from tinynesy.sdk.tables.sequences import sequence_starts
from tinynesy.sdk.tables.table import TABLE_SUFFIXES, read_table

MAX_REPEATED_ROWS = 1_000_000
DATA_SUFFIXES = (".npz", ".npy", *TABLE_SUFFIXES)


@dataclass(frozen=True)
class Column:
    values: NDArray[Any]
    place: Callable[[int], str]
    """Where a row's value stands, for messages."""
    folder: Path | None = None
    """Set if the values name files, which are relative to it. They are read only when used."""

    def take(self, rows: NDArray[np.intp]) -> Column:
        return Column(self.values[rows], lambda row: self.place(int(rows[row])), self.folder)

    def files(self) -> list[Path]:
        assert self.folder
        if not all(self.values):
            raise InputError(f"{self.place(list(self.values).index(''))}: no file is named")
        return [self.folder / name for name in self.values]

    def contents(self) -> Iterable[bytes]:
        if self.folder:
            return (file.read_bytes() for file in self.files())
        if self.values.dtype.kind in "OU":
            return (str(value).encode(errors="replace") for value in self.values)
        return (value.tobytes() for value in self.values)

    def parse(self, parse: Callable[[str], float], dtype: type[Any] = np.int64) -> NDArray[Any]:
        """Apply `parse`, which raises ValueError, once to each distinct value."""
        if self.values.size != len(self.values):
            raise InputError(f"{self.place(0)}: a sample has one value, not {self.values[0].size}")
        distinct, first, inverse = np.unique(self.values, return_index=True, return_inverse=True)
        parsed = np.empty(len(distinct), dtype)
        for index in np.argsort(first):
            value = distinct[index]
            text = str(value).removesuffix(".0") if isinstance(value, np.floating) else str(value)
            try:
                parsed[index] = parse(text)
            except ValueError as error:
                raise InputError(f"{self.place(first[index])}: {error}") from None
        return parsed[inverse.ravel()]


@dataclass(frozen=True)
class Columns:
    count: int
    by_role: Mapping[Role, Column]
    subfolders: list[str] = field(default_factory=list)
    """If the labels are the names of subfolders: all of them, sorted."""
    notices: tuple[Notice, ...] = ()

    def tensor(self, name: str) -> Column:
        return self.by_role[Role("tensor", name)]

    def take(self, rows: NDArray[np.intp]) -> Columns:
        taken = {role: column.take(rows) for role, column in self.by_role.items()}
        return replace(self, count=len(rows), by_role=taken)

    def starts(self) -> tuple[int, ...]:
        """Return the rows at which a sequence begins: the first, and each change in `sequence`."""
        if (column := self.by_role.get(SEQUENCE)) is None:
            return (0,)
        return sequence_starts(column.values, column.place)

    def digests(self) -> NDArray[np.uint64]:
        """Identify each sample by its content as saved, whatever a model makes of it."""
        hashes = [hashlib.blake2b(digest_size=8) for _ in range(self.count)]
        for _, column in sorted(self.by_role.items()):
            for digest, content in zip(hashes, column.contents(), strict=True):
                digest.update(content + b"\0")
        return np.frombuffer(b"".join(digest.digest() for digest in hashes), "<u8")

    def first(self, limit: int | None) -> Columns:
        return self.take(np.arange(limit)) if limit and limit < self.count else self

    def spread(self, most: int) -> Columns:
        """Draw rows from the whole file, since it may be sorted by class."""
        return self.take(np.sort(np.random.default_rng(0).permutation(self.count)[:most]))


def read_columns(schema: Schema, path: Path, limit: int | None = None) -> Columns:
    """Read the first `limit` samples."""
    suffix = path.suffix.lower()
    if path.is_dir() or suffix in PICTURES.suffixes + SOUNDS.suffixes:
        return _files(schema, path).first(limit)
    check_file(path, MAX_ARRAY_BYTES)
    if suffix == ".npy":
        return _arrays(
            schema, {next(iter(schema.signals), "images"): read_npy(path)}, str(path)
        ).first(limit)
    if suffix == ".npz":
        return _arrays(schema, read_npz(path), str(path)).first(limit)
    if suffix in TABLE_SUFFIXES:
        return _table(schema, path, limit).first(limit)
    raise InputError(
        f"{path} is not a kind of data that tinynesy reads",
        hint="give an .npz or .npy file, a CSV table, a picture, a WAV file or a folder",
    )


def _arrays(schema: Schema, arrays: Mapping[str, NDArray[Any]], source: str) -> Columns:
    lengths = {name: len(values) if values.ndim else 0 for name, values in arrays.items()}
    names = list(arrays)
    if schema.partial:
        # A note, or a list of the classes, must not hide the only array of samples.
        samples = (n for name, n in lengths.items() if n and not match_name(name, schema.names))
        count = next(samples, 0)
        names = [n for n in names if lengths[n] == count or match_name(n, schema.names)]
    roles, notices = schema.roles(source, names, in_arrays=True)
    counts = {lengths[name] for name in roles.values()}
    if len(counts) != 1 or 0 in counts:
        sizes = ", ".join(f"{name} has {lengths[name]}" for name in roles.values())
        raise InputError(
            f"{source} must have equally many samples in each array, and some: {sizes}"
        )

    def column(name: str, values: NDArray[Any]) -> Column:
        text = values.astype(str) if values.dtype.kind == "S" else values
        return Column(text, lambda row: f"{source}: {name}[{row}]")

    by_role = {role: column(name, arrays[name]) for role, name in roles.items()}
    stacked = by_role.pop(STACKED, None)
    if stacked and any(Role("tensor", name) not in by_role for name in schema.tensors):
        if stacked.values.shape[1:2] != (len(schema.tensors),):
            raise InputError(f"{source} needs an array for each of " + ", ".join(schema.tensors))
        for index, name in enumerate(schema.tensors):
            by_role[Role("tensor", name)] = column(roles[STACKED], stacked.values[:, index])
    return Columns(counts.pop(), by_role, notices=notices)


def _table(schema: Schema, path: Path, limit: int | None) -> Columns:
    table = read_table(path, [*schema.names, COUNT])
    if schema.has_state and not schema.signals:
        table.check_steps()
    inputs = tuple(role.name for role in dict.fromkeys(schema.inputs.values()))
    channels = tuple(key for name in schema.tensors for key in schema.channels(name))
    names = table.columns or channels or inputs
    unnamed = not all(map(schema.channels, schema.tensors))
    if table.columns is None and (unnamed or len(names) != len(table.rows[0])):
        wanted = f"{len(names)} channels" if channels else f"{len(names)} outside inputs"
        raise InputError(
            f"{path} has no header that names the model's inputs",
            [f"it has {len(table.rows[0])} columns, and the model {wanted}"],
            hint=suggest("", [*(channels or schema.tensors), *inputs]),
        )
    counted = [name for name in names if name.casefold() == COUNT]
    counted = [] if channels or match_name(COUNT, schema.names) else counted
    roles, notices = schema.roles(str(path), [name for name in names if name not in counted])
    if STACKED in roles:
        raise InputError(f"{path} needs a column for each of " + ", ".join(schema.tensors))
    cells = dict(zip(names, np.array(table.rows, object).T, strict=True))

    def column(name: str, of_files: bool = False) -> Column:
        values = cells[name]
        if of_files:
            values = np.array([file.replace("\\", "/") for file in values], object)
        folder = path.parent if of_files else None
        return Column(values, lambda row: f"{path}:{table.lines[row]}: {name}", folder)

    by_role = {role: column(name, role.kind == "tensor") for role, name in roles.items()}
    columns = Columns(len(table.rows), by_role, notices=table.notices + notices)
    if counted:
        return columns.take(_repeated_rows(path, column(counted[0]).parse(parse_count), limit))
    return columns


def _repeated_rows(path: Path, counts: NDArray[np.int64], limit: int | None) -> NDArray[np.intp]:
    total = min(int(counts.sum()), limit or MAX_REPEATED_ROWS + 1)
    if not 0 < total <= MAX_REPEATED_ROWS:
        raise InputError(f"{path}: the counts must add up to between 1 and {MAX_REPEATED_ROWS:,}")
    return np.searchsorted(counts.cumsum(), np.arange(total), side="right")


def _files(schema: Schema, path: Path) -> Columns:
    """Read one file, or a folder of them. Subfolders named after classes give labels."""
    if len(schema.tensors) != 1:
        needs = ", ".join(schema.tensors) or "no picture"
        raise InputError(f"{path}: the model takes {needs}", hint="give a table or an .npz file")
    ((name, medium),) = schema.tensors.items()
    folder = path if path.is_dir() else path.parent
    files = media_files(path, medium) if path.is_dir() else [path.name]
    if not path.is_dir() and path.suffix.lower() not in medium.suffixes:
        raise InputError(
            f"{path} is not a {medium.noun}, which is what the model takes",
            hint="a network's `front_end` in nesy.toml says what sensor it has",
        )
    if not files:
        raise InputError(f"{path} holds no {medium.noun}s")

    def place(row: int) -> str:
        return str(folder / files[row])

    by_role = {Role("tensor", name): Column(np.array(files, object), place, folder)}
    subfolders = sorted({file.partition("/")[0] for file in files if "/" in file})
    if schema.classes is None:
        labelled = len(subfolders) > 1 and all("/" in file for file in files)
    else:
        labelled = any(match_name(subfolder, schema.classes) for subfolder in subfolders)
    if not labelled:
        notices = [
            Notice(
                f"{path}: the subfolders give no labels, since '{first}' is not a class",
                hint="give the network `classes` in nesy.toml, in the order of its outputs",
            )
            for first in subfolders[:1]
            if schema.classes and len(subfolders) > 1
        ]
        return Columns(len(files), by_role, notices=tuple(notices))
    labels = Column(np.array([file.partition("/")[0] for file in files]), place)
    return Columns(len(files), by_role | {LABELS: labels}, subfolders)
