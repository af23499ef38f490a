"""A sweep's results: a row for each job, in which its latest rerun stands for it.

A row has `id`, `name`, `params`, `values`, `state`, `outcome`, `exit_code`, `time` (the seconds for which it
has run), `git_commit`, `git_dirty` and `code_changed`.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from lwj import csvfile
from lwj.client import Body, Client
from lwj.errors import LwjError, nearest, quoted

_OWN_COLUMNS = ("id", "outcome", "time", "code_changed")
_GROUPS = ("params", "values")


def fetch(client: Client, selection: Body) -> list[Body]:
    """The rows of the selected jobs, in the order of their submission."""
    return fetch_some(client, selection, math.inf)[0]


def fetch_some(client: Client, selection: Body, enough: float) -> tuple[list[Body], bool]:
    """Stops after the page that brings `enough` rows. It also tells whether there may be more."""
    rows: dict[int, Body] = {}
    after = 0
    while after is not None and len(rows) < enough:
        page = client.call("job.results", {"jobs": selection, "after": after}, repeatable=True)
        rows.update((row["id"], row) for row in page["rows"])
        after = page["next"]
    return list(rows.values()), after is not None


def columns(rows: Sequence[Body]) -> dict[str, tuple[str, str]]:
    """By title, the group and the name of each parameter and value. A name that is taken gets its group."""
    names = {group: dict.fromkeys(name for row in rows for name in row[group]) for group in _GROUPS}
    taken = {*_OWN_COLUMNS, *(names["params"].keys() & names["values"])}
    return {
        f"{group}.{name}" if name in taken else name: (group, name)
        for group in _GROUPS
        for name in names[group]
    }


def sort(rows: Sequence[Body], key: str) -> list[Body]:
    """By a column, or with `-` before it in reverse. Numbers come first, then texts, then rows without it."""
    title, reverse = key.removeprefix("-"), key.startswith("-")
    known = columns(rows)
    in_full = {".".join(place): place for place in known.values()}
    place = None if title in _OWN_COLUMNS else (in_full | known).get(title) or in_full.get(f"values.{title}")
    if not place and title not in _OWN_COLUMNS:
        # A value may be still to come, and jobs that have all failed may have reported none.
        if all(row["outcome"] for row in rows) and any(row["values"] for row in rows):
            titles = [*known, *_OWN_COLUMNS]
            remedy = nearest(title, titles, f"use one of {quoted(', '.join(titles))}")
            raise LwjError(f"no job has a value or a parameter {quoted(title)}; {remedy}")
        return list(rows)
    ranked: tuple[list[tuple[Any, Body]], ...] = [], [], []
    for row in rows:
        rank, value = _ranked(row[place[0]].get(place[1]) if place else row[title])
        ranked[rank].append((value, row))
    return [row for some in ranked for _, row in sorted(some, key=lambda pair: pair[0], reverse=reverse)]


def to_csv(rows: Sequence[Body]) -> str:
    return csvfile.format_rows(_cells(rows))


def _cells(rows: Sequence[Body]) -> Iterator[list[object]]:
    known = columns(rows)
    yield ["id", *known, *_OWN_COLUMNS[1:]]
    for row in rows:
        middle = (row[group].get(name) for group, name in known.values())
        yield [row["id"], *middle, *(row[name] for name in _OWN_COLUMNS[1:])]


def _ranked(value: object) -> tuple[int, Any]:
    if isinstance(value, int | float):
        return 0, value
    if value is None:
        return 2, 0
    text = str(value)
    return (0, float(text)) if csvfile.is_number(text) else (1, text)
