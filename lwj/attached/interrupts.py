"""SIGINT and SIGTERM end the job; a second one within a second leaves it to itself.

SIGUSR1 and SIGUSR2 are only passed on.
"""

from __future__ import annotations

import _signal
import _thread
import time

from lwj.attached import background_calls
from lwj.host.signals import WARNING_SIGNALS

_SIGNALS = (_signal.SIGINT, _signal.SIGTERM)
_HASTE = 1.0


class Detached(BaseException):
    """The user wants the command gone, whatever it is waiting for."""

    def __init__(self, number: int) -> None:
        self.exit_code = 128 + number


class Interrupts:
    """Set up before the job is submitted, so that no signal can leave a job behind unawares."""

    def __init__(self, uri: str, *, kill_at_once: bool = False) -> None:
        self._uri = uri
        self._kill_at_once = kill_at_once
        self._job_id: int | None = None
        self._number: int | None = None
        self._when = 0.0
        self._undelivered: _thread.LockType | None = None
        for number in _SIGNALS:
            _signal.signal(number, self._caught)
        for number in WARNING_SIGNALS:
            _signal.signal(number, self._warn)

    def aim_at(self, job_id: int) -> None:
        self._job_id = job_id
        if self._number:
            self._pass_on(self._number)

    def await_delivery(self) -> None:
        """Give a signal that is still on its way a moment to reach the broker."""
        if self._undelivered:
            self._undelivered.acquire(timeout=_HASTE)

    def _caught(self, number: int, _frame: object) -> None:
        now = time.monotonic()
        if self._number and (now - self._when < _HASTE or self._job_id is None):
            for each in _SIGNALS:
                _signal.signal(each, _signal.SIG_DFL)
            raise Detached(number)
        self._number, self._when = number, now
        if self._job_id is not None:
            self._pass_on(number)

    def _warn(self, number: int, _frame: object) -> None:
        if (job_id := self._job_id) is not None:
            background_calls.start(lambda: background_calls.signal_job(self._uri, job_id, number))

    def _pass_on(self, number: int) -> None:
        body = {"id": self._job_id, "number": _signal.SIGKILL if self._kill_at_once else number}
        undelivered = self._undelivered = _thread.allocate_lock()
        undelivered.acquire()

        def deliver() -> None:
            background_calls.call(self._uri, "stdio.interrupt", body)
            undelivered.release()

        background_calls.start(deliver)
