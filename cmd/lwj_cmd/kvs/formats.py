"""Values and directories as `kvs` prints them."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from lwj.kvs_values import parse_json

Directory = dict[str, Any]
Entry = bytes | str | Directory  # A value, a link's target, or a directory.
NIL = "nil"
HIDDEN = "(an environment; kvs get prints it)"
# Directories whose every value is an environment or a part of one, also where they have been copied.
_IN_ENVIRONMENTS = re.compile(r"(^|\.)(environs|lwj(-complete)?(\.[0-9]+)*\.environ)\.")


class Format:
    def __init__(self, *, as_wreck: bool) -> None:
        """Wreck rounds to six decimals, and lists environments."""
        self._as_wreck = as_wreck

    def json(self, value: bytes) -> str:
        """Raises `ValueError` unless `value` is JSON."""
        parsed = parse_json(value)
        if parsed is None:
            return NIL
        if isinstance(parsed, str):
            return parsed
        if isinstance(parsed, float) and self._as_wreck:
            return f"{parsed:f}"
        if isinstance(parsed, list | dict):
            with suppress(ValueError):  # A number in it is too large for a float.
                return json.dumps(parsed, ensure_ascii=False, allow_nan=False, sort_keys=True)
        return value.decode(errors="surrogateescape").strip()

    def value(self, key: str, value: bytes) -> str:
        """As JSON if it is JSON, else as text."""
        if not self._as_wreck and _is_environment(key, value):
            return HIDDEN
        try:
            return self.json(value)
        except ValueError:
            return value.decode(errors="surrogateescape")

    def directory_lines(
        self,
        key: str,
        directory: Directory,
        values: bool,
        descend: Callable[[str, Directory], Directory] | None,
    ) -> Iterator[str]:
        """A line for each entry. `descend` gives the contents of a subdirectory, to be shown in its place."""
        for name, entry in sorted(directory.items()):
            child = child_key(key, name)
            if isinstance(entry, str):
                yield f"{child} -> {entry}"
            elif isinstance(entry, bytes):
                yield f"{child} = {self.value(child, entry)}" if values else child
            elif descend and (contents := descend(child, entry)):
                yield from self.directory_lines(child, contents, values, descend)
            else:
                yield f"{child}."


def _is_environment(key: str, value: bytes) -> bool:
    """Going by names, and not by where lwj keeps them, covers links to records and copies of them too."""
    if _IN_ENVIRONMENTS.search(key):
        return True
    is_object = value.lstrip().startswith(b"{")
    return is_object and (key.rpartition(".")[2] == "environ" or b'"environ"' in value)


def child_key(key: str, name: str) -> str:
    return f"{key.rstrip('.')}.{name}".lstrip(".")
