"""The end of a job's output, as lines that cannot steer the terminal."""

import os
import re

from lwj.client import Client
from lwj.errors import printable
from lwj.output import spool
from lwj.output.follower import Follower

KEPT_BYTES = 1 << 17
KEPT_LINES = 1000
LONGEST_LINE = 1000
_ESCAPE_SEQUENCE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))")


class Tail(spool.Sink):
    def __init__(self, uri: str, job_id: int) -> None:
        self.job_id = job_id
        self._kept = bytearray()
        self._writer = (0, 0)
        self._client = Client(uri)
        try:
            self._follower = Follower(self._client, job_id, output=False)
        except BaseException:
            self.close()
            raise

    def lines(self) -> list[str]:
        """Read what is new, and return all that is kept."""
        self._follower.replay(self)
        if not self._kept:
            return []
        lines = self._kept.decode(errors="replace").removesuffix("\n").split("\n")
        return list(map(_as_seen, lines[-KEPT_LINES:]))

    def close(self) -> None:
        self._client.close()

    def write(self, kind: int, task: int, data: bytes) -> None:
        if (kind, task) != self._writer and self._kept[-1:] not in b"\n":
            self._kept += b"\n"
        self._writer = kind, task
        self._kept += data
        del self._kept[:-KEPT_BYTES]

    def copy(self, kind: int, task: int, fd: int, position: int, length: int) -> None:
        skipped = max(0, length - KEPT_BYTES)
        self.write(kind, task, os.pread(fd, length - skipped, position + skipped))


def _as_seen(line: str) -> str:
    """A progress bar redraws itself after a carriage return, so only its last drawing counts."""
    last = _ESCAPE_SEQUENCE.sub("", line).rstrip("\r").rpartition("\r")[2]
    return printable(last[:LONGEST_LINE].expandtabs())
