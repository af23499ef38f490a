"""The shell's event loop: one thread, epoll and a heap of timers.

An iteration calls back the ready descriptors, then the timers that are due, then whatever was deferred.
A callback may be spurious, since a descriptor can be closed and reused within one iteration: keep
descriptors non-blocking. Remove a descriptor before closing it.
"""

from __future__ import annotations

import heapq
import select
import time
from collections.abc import Callable

Callback = Callable[[], object]

_LONGEST_SLEEP = 3600.0  # epoll takes its timeout as milliseconds in an int.


class Timer:
    """A call that is due at a time of the monotonic clock."""

    __slots__ = ("callback", "due")

    def __init__(self, due: float, callback: Callback) -> None:
        self.due = due
        self.callback: Callback | None = callback

    def __lt__(self, other: Timer) -> bool:
        return self.due < other.due

    def cancel(self) -> None:
        """Make sure that the call does not happen; harmless once it has."""
        self.callback = None


class Loop:
    def __init__(self) -> None:
        self._epoll = select.epoll()
        self._readers: dict[int, Callback] = {}
        self._writers: dict[int, Callback] = {}
        self._timers: list[Timer] = []
        self._sweep_at = 1024
        self._deferred: list[Callback] = []
        self._running = True

    def add_reader(self, fd: int, callback: Callback) -> None:
        """Call back in every iteration in which `fd` has data, is at its end or has failed."""
        self._set(self._readers, fd, callback)

    def add_writer(self, fd: int, callback: Callback) -> None:
        """Call back in every iteration in which `fd` has room or has failed."""
        self._set(self._writers, fd, callback)

    def remove_reader(self, fd: int) -> None:
        self._unset(self._readers, fd)

    def remove_writer(self, fd: int) -> None:
        self._unset(self._writers, fd)

    def call_later(self, delay: float, callback: Callback) -> Timer:
        if len(self._timers) >= self._sweep_at:
            self._drop_cancelled_timers()
        timer = Timer(time.monotonic() + delay, callback)
        heapq.heappush(self._timers, timer)
        return timer

    def defer(self, callback: Callback) -> None:
        """Call back once, at the end of this iteration, so that its work can be batched."""
        self._deferred.append(callback)

    def stop(self) -> None:
        """Make `run` return at the end of this iteration."""
        self._running = False

    def run(self) -> None:
        while self._running:
            self._iterate()

    def _iterate(self) -> None:
        readers, writers = self._readers, self._writers
        for fd, events in self._epoll.poll(self._timeout(), 256):
            if events != select.EPOLLOUT and fd in readers:
                readers[fd]()
            if events != select.EPOLLIN and fd in writers:
                writers[fd]()
        if self._timers:
            self._call_due_timers()
        for callback in self._deferred:  # The list may grow meanwhile.
            callback()
        self._deferred.clear()

    def _timeout(self) -> float:
        if self._deferred:
            return 0
        if not self._timers:
            return -1
        return min(max(self._timers[0].due - time.monotonic(), 0), _LONGEST_SLEEP)

    def _call_due_timers(self) -> None:
        now = time.monotonic()
        while self._timers and self._timers[0].due <= now:
            callback = heapq.heappop(self._timers).callback
            if callback is not None:
                callback()

    def _drop_cancelled_timers(self) -> None:
        # Without this, a million short jobs with long walltimes would leave a million timers.
        self._timers = [timer for timer in self._timers if timer.callback is not None]
        heapq.heapify(self._timers)
        self._sweep_at = 1024 + 2 * len(self._timers)

    def _set(self, callbacks: dict[int, Callback], fd: int, callback: Callback) -> None:
        before = self._interest(fd)
        after = before | (select.EPOLLIN if callbacks is self._readers else select.EPOLLOUT)
        if not before:
            self._epoll.register(fd, after)
        elif after != before:
            self._epoll.modify(fd, after)
        callbacks[fd] = callback

    def _unset(self, callbacks: dict[int, Callback], fd: int) -> None:
        if callbacks.pop(fd, None) is None:
            return
        if interest := self._interest(fd):
            self._epoll.modify(fd, interest)
        else:
            self._epoll.unregister(fd)

    def _interest(self, fd: int) -> int:
        return (fd in self._readers) * select.EPOLLIN | (fd in self._writers) * select.EPOLLOUT
