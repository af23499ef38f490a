"""`kvs get`. Scripts call it in loops, so its usual path imports next to nothing."""

from __future__ import annotations

from errno import EISDIR, ENOENT

from lwj.client import connect
from lwj.errors import LwjError
from lwj.kinds import Integer
from lwj.options import Option
from lwj_cmd.kvs.access import is_wrecks, key_error, kvs_command, lookup, watch
from lwj_cmd.terminal import write

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from lwj.client import Client
    from lwj_cmd.command import Given
    from lwj_cmd.kvs.formats import Entry


@kvs_command(
    "KEY...",
    Option("json", "format the value, which must be JSON: strings bare, null as nil", letter="j"),
    Option("raw", "print the bytes alone, with no newline", letter="r"),
    Option("label", "print KEY= before the value", letter="l"),
    Option("waitcreate", "wait until the key exists", letter="W"),
    Option("watch", "go on to print the value after each write", letter="w"),
    Option("uniq", "with --watch, skip writes that change nothing", letter="u"),
    Option("count", "with --watch, stop after N values", Integer(), letter="c"),
    examples={
        "kvs get lwj.7.ngpus": "Print a field of job 7",
        "kvs get -j lwj.7.state": "Print a JSON string without its quotes",
        "kvs get -W best.loss": "Wait until a key exists",
    },
)
def main(given: Given) -> None:
    """Print values."""
    if given["json"] and given["raw"]:
        raise LwjError("--json and --raw contradict each other; give one")
    with connect() as client:
        for key in given.operands:
            waits = given["watch"] or given["waitcreate"]
            for entry in _watched(client, key, given) if waits else [lookup(client, key)]:
                write(_formatted(key, entry, given))


def _watched(client: Client, key: str, given: Given) -> Iterator[Entry]:
    wanted = given["count"] if given["watch"] else 1
    last, count = None, 0
    for entry in watch(client, key):
        if entry is None:
            if count or not given["waitcreate"]:
                raise key_error(key, ENOENT)
        elif entry != last or not given["uniq"]:
            yield entry
            last, count = entry, count + 1
            if count == wanted:
                return


def _formatted(key: str, entry: Entry, given: Given) -> bytes:
    if not isinstance(entry, bytes):
        raise key_error(key, EISDIR)
    label = f"{key}=".encode(errors="surrogateescape") if given["label"] else b""
    if given["json"]:
        from lwj_cmd.kvs.formats import Format

        try:
            text = Format(as_wreck=is_wrecks(given)).json(entry)
            return label + text.encode(errors="surrogateescape") + b"\n"
        except ValueError:
            raise LwjError(f"{key}: the value is not JSON; leave out --json") from None
    line = label + entry
    return line + b"\n" if line and not given["raw"] else line
