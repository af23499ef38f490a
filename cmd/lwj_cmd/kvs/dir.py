"""`kvs dir`."""

import os
from errno import ENOENT, ENOTDIR
from itertools import islice, takewhile

from lwj.client import Client, connect
from lwj.errors import LwjError
from lwj.kinds import Integer
from lwj.options import Option
from lwj_cmd.command import Given
from lwj_cmd.kvs.access import is_wrecks, key_error, kvs_command, lookup
from lwj_cmd.kvs.formats import Directory, Format
from lwj_cmd.terminal import STDOUT, say

RECURSIVE = Option("recursive", "descend into subdirectories", letter="R")
NO_VALUES = Option("directory", "leave out the values", letter="d")
_LINES_PER_WRITE = 10_000


@kvs_command(
    "[KEY]",
    RECURSIVE,
    NO_VALUES,
    Option("width", "cut lines at N columns; 0 for never (default: a terminal's)", Integer(), letter="w"),
    examples={
        "kvs dir lwj.7": "Print the record of job 7",
        "kvs dir -R best": "Print a directory with all that is below it",
    },
)
def main(given: Given) -> None:
    """Print a directory's keys with their values, but for environments, which may hold secrets."""
    key = given.operands[0] if given.operands else "."
    values = not given["directory"]
    width = given.get("width", os.get_terminal_size(STDOUT).columns if os.isatty(STDOUT) else 0)
    with connect() as client:
        directory = lookup(client, key, values=values)
        if not isinstance(directory, dict):
            raise key_error(key, ENOTDIR)
        descend = (lambda child, _: subdirectory(client, child, values)) if given["recursive"] else None
        lines = Format(as_wreck=is_wrecks(given)).directory_lines(key, directory, values, descend)
        while batch := list(islice(lines, _LINES_PER_WRITE)):
            say("\n".join(_cut(line, width) for line in batch))


def subdirectory(client: Client, key: str, values: bool) -> Directory:
    """The contents of a directory that was just listed; none if it has gone since."""
    try:
        entry = lookup(client, key, follow=False, values=values)
    except LwjError as error:
        if error.errno not in (ENOENT, ENOTDIR):
            raise
        return {}
    return entry if isinstance(entry, dict) else {}


def _cut(line: str, width: int) -> str:
    if not width or (len(line) <= width and line.isprintable()):
        return line
    return "".join(takewhile(str.isprintable, line[: max(width - 3, 0)])) + "..."
