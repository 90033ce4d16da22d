"""One network on several crops: `repeat` is written out as a network and a feed for each."""

from __future__ import annotations

from tinynesy.sdk.stack.project import (
    MAX_NETWORKS,
    MAX_QUERIES,
    FeedSection,
    NetworkSection,
    Project,
    QuerySection,
)
from tinynesy.sdk.support.errors import InputError

ITEM = "{item}"


def with_repeats(project: Project) -> Project:
    """Make NAME0, NAME1, ... of a repeated network, and of each query that says `{item}`."""
    if not (counts := _counts(project)):
        return project
    networks: list[tuple[str, NetworkSection]] = []
    for name, section in project.networks.items():
        if name not in counts:
            networks.append((name, section))
            continue
        sources = section.data or [name]
        if not all(ITEM in source for source in section.data or ()) and len(sources) > 1:
            raise InputError(f"{project.path}: networks.{name}.data must say {ITEM} in each name")
        sources = [source if ITEM in source else source + ITEM for source in sources]
        networks += [
            (f"{name}{at}", section.model_copy(update={"repeat": None, "data": _at(sources, at)}))
            for at in range(counts[name])
        ]
    feeds = [own for at in range(len(project.feeds)) for own in _feeds(project, at, counts)]
    queries = [own for name in project.queries for own in _queries(project, name, counts)]
    for group, named in (("networks", networks), ("queries", queries)):
        if len(dict(named)) < len(named):
            raise InputError(f"{project.path}: repeating gives two {group} the same name")
    if len(networks) > MAX_NETWORKS or len(queries) > MAX_QUERIES:
        limits = f"{MAX_NETWORKS} networks or {MAX_QUERIES} queries"
        raise InputError(f"{project.path}: repeating gives more than {limits}, the limit")
    keys = {"feeds": feeds} if project.feeds else {}
    return project.with_keys(networks=dict(networks), queries=dict(queries), **keys)


def feed_tables(written: Project, loaded: Project) -> list[int]:
    """Return, for each feed of a loaded project, the number of the table that stands for it."""
    counts = _counts(written)
    tables = [at for at in range(len(written.feeds)) for _ in _feeds(written, at, counts)]
    return tables or list(range(len(loaded.feeds)))


def _counts(project: Project) -> dict[str, int]:
    return {name: own.repeat for name, own in project.networks.items() if own.repeat}


def _feeds(project: Project, index: int, counts: dict[str, int]) -> list[FeedSection]:
    section = project.feeds[index]
    name = section.network or (next(iter(project.networks)) if len(project.networks) == 1 else None)
    if name not in counts:
        return [section]
    if not all(ITEM in pattern for pattern in section.variables):
        raise InputError(
            f"{project.path}: feeds.{index} is of a repeated network, so it must say {ITEM}",
            hint='as in variables = "wheel({item},{index})"',
        )
    return [
        section.model_copy(
            update={"network": f"{name}{at}", "variables": _at(section.variables, at)}
        )
        for at in range(counts[name])
    ]


def _queries(project: Project, name: str, counts: dict[str, int]) -> list[tuple[str, QuerySection]]:
    section = project.queries[name]
    key = "outcomes" if section.outcomes else "variables"
    if not any(ITEM in pattern for pattern in getattr(section, key) or ()):
        return [(name, section)]
    if len(sizes := set(counts.values())) > 1:
        raise InputError(f"{project.path}: queries.{name} says {ITEM}, and the repeats differ")
    items = [_at(getattr(section, key), at) for at in range(sizes.pop())]
    if key == "variables":
        return [(name, section.model_copy(update={key: [p for own in items for p in own]}))]
    return [(f"{name}{at}", section.model_copy(update={key: own})) for at, own in enumerate(items)]


def _at(patterns: list[str], item: int) -> list[str]:
    return [pattern.replace(ITEM, str(item)) for pattern in patterns]
