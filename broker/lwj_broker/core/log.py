"""Writing to the instance's log, from any rank.

log.append {text, level, source}   Add a line.
"""

import sys
import time
from collections.abc import Callable
from contextlib import suppress

from lwj_broker.core.router import Request, handles

_LONGEST_LINE = 2000


class Log:
    def __init__(self, rank: int, send: Callable[..., object]) -> None:
        """`send(time, rank, source, level, text)` takes a line to rank 0."""
        self._rank = rank
        self._send = send

    def info(self, text: str, source: str = "broker") -> None:
        self._write(text, "info", source)

    def error(self, text: str, source: str = "broker") -> None:
        self._write(text, "err", source)

    def bug(self, text: str) -> None:
        """An error that must outlast the broker, so it goes to stderr as well."""
        self.error(text)
        with suppress(OSError):
            print(f"lwj: rank {self._rank}: {text}", file=sys.stderr, flush=True)

    @handles("log.append")
    def append(self, request: Request, text: str, level: str = "info", source: str = "user") -> None:
        self._write(text, level, source)

    def _write(self, text: str, level: str, source: str) -> None:
        for line in text.splitlines():
            self._send(time.time(), self._rank, source, level, line[:_LONGEST_LINE])
