"""`kvs watch`."""

from lwj.client import connect
from lwj.kinds import Integer
from lwj.options import Option
from lwj_cmd.command import Given
from lwj_cmd.kvs.access import is_wrecks, kvs_command, watch
from lwj_cmd.kvs.dir import NO_VALUES, RECURSIVE
from lwj_cmd.kvs.formats import NIL, Entry, Format
from lwj_cmd.terminal import say

SEPARATOR = "=" * 22


@kvs_command(
    "KEY",
    Option("current", "print the present value first", letter="o"),
    Option("count", "stop after N changes", Integer(), letter="c"),
    RECURSIVE,
    NO_VALUES,
    examples={
        "kvs watch -o lwj.7.state": "Print a job's state now, and at each change",
        "kvs watch -c 1 best.loss": "Wait for one change",
    },
)
def main(given: Given) -> None:
    """Print a value or directory each time that it changes."""
    (key,) = given.operands
    with connect() as client:
        entries = watch(client, key, deep=bool(given["recursive"]))
        last = next(entries)
        is_directory = isinstance(last, dict)
        if given["current"]:
            say("\n".join(_lines(key, last, given) + [SEPARATOR] * is_directory))
        changes = 0
        while changes != given["count"]:
            entry = next(entries)
            # A directory may look the same although something deeper in it has changed.
            if entry == last and not isinstance(entry, dict):
                continue
            opening = [SEPARATOR] * (isinstance(entry, dict) and not is_directory)
            is_directory = is_directory if entry is None else isinstance(entry, dict)
            say("\n".join(opening + _lines(key, entry, given) + [SEPARATOR] * is_directory))
            last, changes = entry, changes + 1


def _lines(key: str, entry: Entry | None, given: Given) -> list[str]:
    shown = Format(as_wreck=is_wrecks(given))
    if isinstance(entry, dict):
        descend = (lambda _, contents: contents) if given["recursive"] else None
        return list(shown.directory_lines(key, entry, not given["directory"], descend))
    return [shown.value(key, entry) if isinstance(entry, bytes) else NIL]
