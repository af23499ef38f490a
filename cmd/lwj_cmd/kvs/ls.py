"""`kvs ls`."""

import os
from collections.abc import Iterable, Iterator
from errno import ENOENT, ENOTDIR

from lwj.client import Client, connect
from lwj.errors import LwjError, printable
from lwj.kinds import Integer
from lwj.options import Option
from lwj_cmd.command import Given
from lwj_cmd.kvs.access import kvs_command, lookup
from lwj_cmd.kvs.dir import RECURSIVE, subdirectory
from lwj_cmd.kvs.formats import Directory, Entry, child_key
from lwj_cmd.terminal import STDOUT, say

_GAP = 4  # A mark of -F takes one of these.
_MARKS: dict[type, str] = {dict: ".", str: "@", bytes: ""}


@kvs_command(
    "[KEY...]",
    RECURSIVE,
    Option("directory", "list directories themselves, not their contents", letter="d"),
    Option("classify", "mark directories with . and links with @", letter="F"),
    Option("one_per_line", "list one name on each line", letter="1"),
    Option("width", "fill N columns (default: COLUMNS, else 80)", Integer(), letter="w"),
    examples={
        "kvs ls": "List the top directory",
        "kvs ls -1 lwj.7": "List a job's keys, one on each line",
    },
)
def main(given: Given) -> int:
    """List keys, as ls lists files."""
    keys = given.operands or ["."]
    singles: Directory = {}
    directories: Directory = {}
    code = 0
    with connect() as client:
        for key in keys:
            try:
                entry = _operand(client, key, follow=not (given["directory"] or given["classify"]))
            except LwjError as error:
                code = main.complain(given.prog, error)
                continue
            opened = isinstance(entry, dict) and not given["directory"]
            (directories if opened else singles)[key.strip(".") or "."] = entry
        if singles:
            say("\n".join(_names(singles, given)))
        titled = given["recursive"] or len(keys) > 1
        for count, (key, directory) in enumerate(_sections(client, directories, given["recursive"])):
            gap = [""] if count or singles else []
            if lines := gap + _shown([f"{key}:"] * titled) + _rows(directory, given):
                say("\n".join(lines))
    return code


def _operand(client: Client, key: str, follow: bool) -> Entry:
    entry = lookup(client, key, follow=False, values=False)
    if follow and isinstance(entry, str):
        try:
            return lookup(client, key, values=False)
        except LwjError as error:
            if error.errno not in (ENOENT, ENOTDIR):
                raise
    return entry


def _sections(client: Client, directories: Directory, recursive: bool) -> Iterator[tuple[str, Directory]]:
    for key, directory in sorted(directories.items()):
        yield key, directory
        for name, entry in sorted(directory.items()) if recursive else ():
            if isinstance(entry, dict):
                child = child_key(key, name)
                yield from _sections(client, {child: subdirectory(client, child, False)}, recursive)


def _names(directory: Directory, given: Given) -> list[str]:
    marked = given["classify"]
    return _shown(
        name + _MARKS[type(entry)] if marked and name != "." else name
        for name, entry in sorted(directory.items())
    )


def _shown(names: Iterable[str]) -> list[str]:
    """As with ls, a program gets the very names, and a terminal gets harmless ones."""
    return list(map(printable, names) if os.isatty(STDOUT) else names)


def _width(given: Given) -> int:
    if given["one_per_line"]:
        return 0
    columns = os.environ.get("COLUMNS", "")
    return int(given.get("width", columns if columns.isdecimal() else 80))


def _rows(directory: Directory, given: Given) -> list[str]:
    names = _names(directory, given)
    column = max(map(len, _shown(directory)), default=0) + _GAP
    across = max(_width(given) // column, 1)
    rows = (names[start : start + across] for start in range(0, len(names), across))
    return ["".join(name.ljust(column) for name in row[:-1]) + row[-1] for row in rows]
