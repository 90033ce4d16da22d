"""Data for front ends. A recording has a row for each of a sensor's samples, and is cut into steps.

A clip is a recording that is one step: a file that a table's row names, or a row of an array.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinynesy.sdk.data.arrays import MAX_ARRAY_BYTES, read_npz
from tinynesy.sdk.data.columns import Column, Columns, read_columns
from tinynesy.sdk.data.schema import LABELS, SEQUENCE, SOUNDS, TIME, Role, Schema, medium_of
from tinynesy.sdk.data.sounds import read_wav
from tinynesy.sdk.data.timing import check_times, clock_seconds
from tinynesy.sdk.frontend.front_end import SignalFrontEnd
from tinynesy.sdk.frontend.spectrum import Spectrum
from tinynesy.sdk.stack.stage import sequences
from tinynesy.sdk.support.errors import InputError, Notice, show_notices
from tinynesy.sdk.support.files import show_bytes
from tinynesy.sdk.tables.cells import as_number, is_missing, match_name
from tinynesy.sdk.tables.table import TABLE_SUFFIXES

MOST_CHANNELS_OF_SOUND = 8  # a wider array of sound is a batch of clips
_DECIMAL_COMMA = re.compile(r"[+-]?(0,\d+|\d+,(\d{1,2}|\d{4,})|\d{4,},\d+)")


def read_steps(schema: Schema, path: Path, limit: int | None = None) -> Columns:
    """Read the first `limit` steps of any data. Without a front end, a step is a row."""
    if not schema.signals:
        return read_columns(schema, path, limit)
    parts: list[Columns] = []
    steps = size = 0
    notices: list[Notice] = []
    for part in _parts(schema, path):
        notices += part.notices
        if not part.count:
            continue
        parts.append(part.first(limit and limit - steps))
        steps += parts[-1].count
        size += sum(column.values.nbytes for column in parts[-1].by_role.values())
        if size > MAX_ARRAY_BYTES:
            limit_text = show_bytes(MAX_ARRAY_BYTES)
            raise InputError(f"{path} gives more than {limit_text} of windows, the limit")
        if steps == limit:
            break
    if not parts:
        window = max(front_end.window for front_end in schema.signals.values())
        raise InputError(f"{path} holds no recording as long as a window, {window:,} samples")
    whole = parts[0] if len(parts) == 1 else _joined(path, parts)
    return replace(whole, notices=tuple(dict.fromkeys(notices)))


def clips(column: Column, front_end: SignalFrontEnd) -> NDArray[Any]:
    windows, notices = read_clips(column, front_end)
    show_notices(notices)
    return windows


def read_clips(
    column: Column, front_end: SignalFrontEnd
) -> tuple[NDArray[Any], tuple[Notice, ...]]:
    """Return `[step, sample, channel]` from a tensor's column."""
    shape = (len(column.values), front_end.window, front_end.width)
    is_cut = column.values.shape == shape and column.values.dtype == front_end.sample_type
    if is_cut and np.isfinite(column.values.sum(dtype=np.float64)):
        return column.values, ()
    windows, long = np.empty(shape, front_end.sample_type), []
    for row, source in enumerate(column.files() if column.folder else column.values):
        place = str(source) if column.folder else column.place(row)
        signal = _file_signal(source, front_end) if isinstance(source, Path) else source
        samples = front_end.samples(signal, place)
        if len(samples) != front_end.window and not isinstance(front_end, Spectrum):
            raise InputError(
                f"{place} has {len(samples):,} samples, and a step takes {front_end.window:,}",
                hint="a row is one step; longer recordings go in a folder, or one table of samples",
            )
        windows[row] = front_end.clip(samples)
        long += [place] * (len(samples) > front_end.window)
    if long:
        others = f", and so are {len(long) - 1:,} more rows" * (len(long) > 1)
        notice = Notice(
            f"{long[0]} is longer than a window of {front_end.window / front_end.rate:g} s"
            f"{others}; a row is one step, so the loudest part is used"
        )
        return windows, (notice,)
    return windows, ()


def _parts(schema: Schema, path: Path) -> Iterator[Columns]:
    """Yield the steps of each recording, or else all the clips at once."""
    if path.suffix.lower() == ".npz" and (named := _named_recordings(schema, path)):
        yield from named
    elif path.is_dir() or path.suffix.lower() in SOUNDS.suffixes:
        listing, (name, *_) = read_columns(schema, path), schema.signals
        yield Columns(0, {}, notices=listing.notices)
        for row, file in enumerate(listing.tensor(name).files()):
            for part in _file_steps(schema, name, file):
                inherited = listing.take(np.full(part.count, row)).by_role
                yield Columns(
                    part.count, {**inherited, **part.by_role}, listing.subfolders, part.notices
                )
    else:
        columns = read_columns(schema, path)
        signals = _signals(schema, columns, path)
        yield from _cut(schema, columns, signals) if signals else [columns]


def _named_recordings(schema: Schema, path: Path) -> list[Columns]:
    """An archive that has none of the model's names may hold a recording in each array."""
    arrays, (name, front_end) = read_npz(path), next(iter(schema.signals.items()))
    if len(schema.tensors) > 1 or any(match_name(key, schema.names) for key in arrays):
        return []
    places = {f"{path}: {key}": values for key, values in arrays.items()}
    signals = {place: front_end.samples(values, place) for place, values in places.items()}
    return [
        part for place, signal in signals.items() for part in _bare(schema, name, signal, place)
    ]


def _file_steps(schema: Schema, name: str, file: Path) -> Iterator[Columns]:
    if file.suffix.lower() in SOUNDS.suffixes:
        return _bare(schema, name, _file_signal(file, schema.signals[name]), str(file))
    return _cut(schema, *_recording(schema, file))


def _file_signal(file: Path, front_end: SignalFrontEnd) -> NDArray[Any]:
    if file.suffix.lower() not in TABLE_SUFFIXES:
        return front_end.samples(read_wav(file, front_end))
    name = front_end.data_name
    return _recording(Schema({name: medium_of(front_end)}, partial=True), file)[1][name]


def _recording(schema: Schema, file: Path) -> tuple[Columns, dict[str, NDArray[Any]]]:
    columns = read_columns(schema, file)
    if not (signals := _signals(schema, columns, file)):
        raise InputError(f"{file} is not a recording, with a row for each sample")
    return columns, signals


def _bare(schema: Schema, name: str, signal: NDArray[Any], place: str) -> Iterator[Columns]:
    return _cut(
        schema,
        Columns(len(signal), {Role("tensor", name): Column(signal, lambda _: place)}),
        {name: signal},
    )


def _signals(schema: Schema, columns: Columns, path: Path) -> dict[str, NDArray[Any]]:
    """Return each front end's `[sample, channel]`, or nothing if the rows are clips."""
    signals = {}
    for name, front_end in schema.signals.items():
        column = columns.by_role.get(Role("tensor", name))
        if column is None:
            channels = [columns.by_role[Role("channel", key)] for key in schema.channels(name)]
            signals[name] = front_end.samples(_numbers(channels), str(path))
        elif column.folder and as_number(column.values[0]) is not None:
            values = _numbers([column])
            counts = abs(values).max() > 1 and (values == np.rint(values)).all()
            signals[name] = front_end.samples(values.astype(int) if counts else values, str(path))
        elif not column.folder and _is_signal(column.values, front_end):
            signals[name] = front_end.samples(column.values, f"{path}: {name}")
    rates = {schema.signals[name].rate for name in signals}
    if signals and (len(signals) < len(schema.tensors) or len(rates) > 1):
        raise InputError(
            f"{path} has a row for each sample, which cannot give all of "
            + ", ".join(schema.tensors),
            hint="give a table with a row for each step, and a file for each of them in it",
        )
    if signals and (times := columns.by_role.get(TIME)):
        is_number = times.values.dtype.kind in "iuf" or as_number(times.values[0]) is not None
        ticks = _numbers([times])[:, 0] if is_number else clock_seconds(times)
        for rows in _stretches(columns):
            check_times(times.take(np.arange(rows.start, rows.stop)), ticks[rows], min(rates))
    return signals


def _is_signal(values: NDArray[Any], front_end: SignalFrontEnd) -> bool:
    if values.ndim == 2 and front_end.width == 1:
        return front_end.window != int(values.shape[1]) <= MOST_CHANNELS_OF_SOUND
    return values.ndim <= 2


def _numbers(columns: Sequence[Column]) -> NDArray[np.float64]:
    """Return `[row, column]`. One cell that can only have a decimal comma settles it for all."""
    for column in columns:
        if column.values.ndim != 1:
            raise InputError(f"{column.place(0)}: a sample has one value in each channel")
    try:
        values = np.column_stack([column.values.astype(np.float64) for column in columns])
        if np.isfinite(values).all():
            return values
    except ValueError:
        pass
    commas = any(_DECIMAL_COMMA.fullmatch(str(cell)) for c in columns for cell in c.values)

    def parse(text: str) -> float:
        if is_missing(text):
            raise ValueError("the recording has a gap, since this sample has no value")
        if (number := as_number(text.replace(",", ".") if commas else text)) is None:
            raise ValueError(f"'{text}' is not a number" + ", or not clearly which" * ("," in text))
        return float(number)

    return np.column_stack([column.parse(parse, np.float64) for column in columns])


def _stretches(columns: Columns) -> list[slice]:
    return sequences(columns.starts(), columns.count)


def _cut(
    schema: Schema, columns: Columns, signals: Mapping[str, NDArray[Any]]
) -> Iterator[Columns]:
    """A step has the label of most of its samples, and the outside inputs of its last."""
    front_end = schema.signals[next(iter(signals))]
    place = next(iter(columns.by_role.values())).place
    kept = {
        r: c for r, c in columns.by_role.items() if r.kind not in ("channel", "tensor", TIME.kind)
    }
    yield Columns(0, {}, notices=columns.notices)
    for rows in _stretches(columns):
        count = rows.stop - rows.start
        short = count < front_end.window
        if short and not isinstance(front_end, Spectrum):
            notice = Notice(
                f"{place(rows.start)}: this recording is left out, since its {count:,} samples "
                f"do not fill a window of {front_end.window:,}"
            )
            yield Columns(0, {}, notices=(notice,))
            continue
        firsts = np.arange(
            rows.start, max(rows.stop - front_end.window, rows.start) + 1, front_end.stride
        )
        lasts = np.minimum(firsts + front_end.window, rows.stop) - 1
        steps = {role: column.take(lasts) for role, column in kept.items()}
        if LABELS in kept:
            steps[LABELS] = kept[LABELS].take(_typical_rows(kept[LABELS].values, firsts, lasts))
        for name, signal in signals.items():
            cutter = schema.signals[name]
            windows = cutter.clip(signal[rows])[None] if short else cutter.windows(signal[rows])
            steps[Role("tensor", name)] = replace(
                Column(signal, place).take(firsts), values=windows
            )
        yield Columns(len(firsts), steps)


def _typical_rows(
    labels: NDArray[Any], firsts: NDArray[np.intp], lasts: NDArray[np.intp]
) -> NDArray[np.intp]:
    """Return, for each window, the last row that has its commonest label."""
    start = firsts[0]
    stretch = labels[start : lasts[-1] + 1]
    codes = np.unique(stretch, return_inverse=True, axis=0 if labels.ndim > 1 else None)[1].ravel()
    windows = (
        codes[first - start : last - start + 1][::-1]
        for first, last in zip(firsts, lasts, strict=True)
    )
    return np.asarray(lasts - [np.bincount(window)[window].argmax() for window in windows])


def _joined(path: Path, parts: Sequence[Columns]) -> Columns:
    """Each part begins a sequence, and may hold more."""
    owners = np.repeat(np.arange(len(parts)), [part.count for part in parts])
    rows = np.concatenate([np.arange(part.count) for part in parts])

    def joined(role: Role) -> Column:
        if lacking := [part for part in parts if role not in part.by_role]:
            place = next(iter(lacking[0].by_role.values())).place(0)
            raise InputError(
                f"{place}: this recording has no '{role.name or role.kind}', "
                f"and others in {path} have"
            )
        columns = [part.by_role[role] for part in parts]
        values = np.concatenate([column.values for column in columns])
        return Column(values, lambda row: columns[owners[row]].place(rows[row]))

    roles = dict.fromkeys(role for part in parts for role in part.by_role if role != SEQUENCE)
    begins = np.concatenate([np.isin(np.arange(part.count), part.starts()) for part in parts])
    by_role = {role: joined(role) for role in roles} | {SEQUENCE: Column(begins.cumsum() - 1, str)}
    return Columns(len(owners), by_role, parts[0].subfolders)
