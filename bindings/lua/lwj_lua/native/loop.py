"""The clock, the waiting and the signals under `flux/reactor.lua`."""

import errno
import math
import os
import select
import signal
import time
from collections import deque
from functools import cache
from typing import Any

from lwj_lua.native import exported

__all__ = ["catch", "check", "now", "wait"]

_LONGEST_POLL = 86400  # Seconds; poll(2) counts milliseconds in an int.
_CATCHABLE = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}

_catchers: list["Catcher"] = []

now = time.monotonic


def wait(fds: list[int], deadline: float) -> dict[int, bool]:
    """Wait for one of `fds` to be readable, until `deadline` at most. Returns the set of those that are."""
    poll = select.poll()
    for fd in fds:
        poll.register(fd, select.POLLIN)
    seconds = min(max(deadline - now(), 0), _LONGEST_POLL)
    return {fd: True for fd, _ in poll.poll(math.ceil(seconds * 1000))}


def check(fd: int) -> bool:
    """Fail unless `fd` is open."""
    os.fstat(fd)
    return True


def catch(signums: list[int]) -> dict[str, Any]:
    return exported(Catcher(signums), "fileno", "pending", "poll", "take", "close")


@cache
def _signal_pipe() -> int:
    """The descriptor from which the number of each caught signal can be read."""
    reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    return reader


class Catcher:
    """Queues some signals, in place of their usual effect."""

    def __init__(self, signums: list[int]) -> None:
        self._signums = set(signums)
        self._caught: deque[int] = deque()
        _signal_pipe()
        if not self._signums <= _CATCHABLE:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        for signum in signums:
            signal.signal(signum, lambda *_: None)
            signal.siginterrupt(signum, False)  # Lua would take an interrupted read for the file's end.
        _catchers.append(self)

    def fileno(self) -> int:
        return _signal_pipe()

    def pending(self) -> bool:
        return bool(self._caught)

    def poll(self) -> bool:
        try:
            arrived = os.read(_signal_pipe(), 4096)
        except BlockingIOError:
            arrived = b""
        for catcher in _catchers:
            catcher._caught.extend(signum for signum in arrived if signum in catcher._signums)
        return self.pending()

    def take(self) -> int:
        return self._caught.popleft()

    def close(self) -> None:
        _catchers.remove(self)
        for signum in self._signums.difference(*(other._signums for other in _catchers)):
            signal.signal(signum, signal.SIG_DFL)
