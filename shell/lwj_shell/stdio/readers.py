"""The readers who follow one job's spool: when to wake them, and what must be kept for them."""

import os
import sys
import time
from collections.abc import Callable

from lwj_shell.loop import Loop

# A wake-up passes through the broker, so a job that writes without pause soon causes only one in 8 ms.
# The first few come sooner, so that a short burst is read while it is being written.
_FIRST_INTERVAL, _LAST_INTERVAL = 0.001, 0.008


class Readers:
    def __init__(self, loop: Loop, wake: Callable[[], object]) -> None:
        self.readers: dict[bytes, tuple[int, int | None]] = {}  # Each one's offset and, if attached, pid.
        self.waiting = False
        self._loop = loop
        self._wake = wake
        self._next_wake = 0.0
        self._interval = _FIRST_INTERVAL

    def wake(self) -> None:
        """Tell the readers that there is more, if any has asked since the last time."""
        if not self.waiting:
            return
        self.waiting = False
        now = time.monotonic()
        if now >= self._next_wake:
            self._wake()
        else:
            self._loop.call_later(self._next_wake - now, self._wake)
        self._next_wake = max(now, self._next_wake) + self._interval
        self._interval = min(2 * self._interval, _LAST_INTERVAL)

    def needs_from(self) -> int:
        return min((offset for offset, pid in self.readers.values() if pid), default=sys.maxsize)

    def drop_dead_readers(self) -> None:
        """The broker reports when a reader ends, unless the broker was down at the time."""
        self.readers = {name: (at, pid) for name, (at, pid) in self.readers.items() if not pid or _lives(pid)}


def _lives(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
