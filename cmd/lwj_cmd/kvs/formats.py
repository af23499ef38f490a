"""Values and directories as wreck's `kvs` prints them."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import Any

from lwj.kvs_values import parse_json

Directory = dict[str, Any]
Entry = bytes | str | Directory  # A value, a link's target, or a directory.
NIL = "nil"


def format_json(value: bytes) -> str:
    """Raises `ValueError` unless `value` is JSON."""
    parsed = parse_json(value)
    if parsed is None:
        return NIL
    if isinstance(parsed, float):
        return f"{parsed:f}"
    return parsed if isinstance(parsed, str) else json.dumps(parsed, ensure_ascii=False, sort_keys=True)


def format_value(value: bytes) -> str:
    """As JSON if it is JSON, else as text."""
    try:
        return format_json(value)
    except ValueError:
        return value.decode(errors="surrogateescape")


def directory_lines(
    key: str, directory: Directory, values: bool, descend: Callable[[str, Directory], Directory] | None
) -> Iterator[str]:
    """A line for each entry. `descend` gives the contents of a subdirectory, to be shown in its place."""
    for name, entry in sorted(directory.items()):
        child = child_key(key, name)
        if isinstance(entry, str):
            yield f"{child} -> {entry}"
        elif isinstance(entry, bytes):
            yield f"{child} = {format_value(entry)}" if values else child
        elif descend and (contents := descend(child, entry)):
            yield from directory_lines(child, contents, values, descend)
        else:
            yield f"{child}."


def child_key(key: str, name: str) -> str:
    return f"{key.rstrip('.')}.{name}".lstrip(".")
