"""The instance's log: the latest lines of all ranks, in rank 0's memory.

log.append {text, level, source}   Add a line.
log.read {follow, clear}           A stream of lists of (time, rank, source, level, text).
"""

import sys
import time
from collections import deque
from contextlib import suppress

from lwj_broker.core.router import Request, handles
from lwj_broker.overlay.routing import Overlay

_LINES_KEPT = 10_000
_LONGEST_LINE = 2000


class Log:
    """The writing end, which every rank has."""

    def __init__(self, overlay: Overlay) -> None:
        self._overlay = overlay

    def info(self, text: str, source: str = "broker") -> None:
        self._write(text, "info", source)

    def error(self, text: str, source: str = "broker") -> None:
        self._write(text, "err", source)

    def bug(self, text: str) -> None:
        """An error that must outlast the broker, so it goes to stderr as well."""
        self.error(text)
        with suppress(OSError):
            print(f"lwj: rank {self._overlay.rank}: {text}", file=sys.stderr, flush=True)

    @handles("log.append")
    def append(self, request: Request, text: str, level: str = "info", source: str = "user") -> None:
        self._write(text, level, source)

    def _write(self, text: str, level: str, source: str) -> None:
        for line in text.splitlines():
            self._overlay.send(
                [0], "log", time.time(), self._overlay.rank, source, level, line[:_LONGEST_LINE]
            )


class LogBook:
    def __init__(self, overlay: Overlay) -> None:
        self._entries: deque[tuple[object, ...]] = deque(maxlen=_LINES_KEPT)
        self._followers: set[Request] = set()
        overlay.on("log", self._keep)

    @handles("log.read")
    def read(self, request: Request, follow: bool = False, clear: bool = False) -> None:
        request.send(list(self._entries))
        if clear:
            self._entries.clear()
        if follow:
            self._followers.add(request)
            request.hold(lambda: self._followers.remove(request))

    def _keep(self, *entry: object) -> None:
        self._entries.append(entry)
        for follower in list(self._followers):
            follower.send([entry])
