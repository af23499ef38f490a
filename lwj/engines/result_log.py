"""The result log, in which the runner reports on a job: numbered lines of ASCII, fit for a pod's log.

An entry is a table with one of `records` (output, as in lwj/output/spool.py), `running` (a time), `values`
(what the job has reported) or `result` (the ended job's fields, by key).
"""

import base64
import re
from typing import Any

from lwj import wire

MARK = b"lwj-transcript:"

_LINE = re.compile(MARK + rb"(\d{1,18}):([A-Za-z0-9+/=]+)\.")


def encode(number: int, entry: dict[str, Any]) -> bytes:
    return b"%b%d:%b.\n" % (MARK, number, base64.b64encode(wire.pack(entry)))


def decode(line: bytes) -> tuple[int, dict[str, Any]] | None:
    """None for a line that is torn, or that something else wrote."""
    if not (found := _LINE.fullmatch(line)):
        return None
    try:
        entry = wire.unpack(base64.b64decode(found[2]))
    except ValueError:
        return None
    return (int(found[1]), entry) if isinstance(entry, dict) else None


class Splitter:
    """Whole lines, from bytes that arrive in any pieces."""

    def __init__(self) -> None:
        self._unfinished = b""

    def feed(self, data: bytes) -> list[bytes]:
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        return lines
