"""A job's walltime, the end of its nodes, and the warning that `--signal` asks for before the earlier."""

from __future__ import annotations

import math
import signal
import time
from collections.abc import Callable
from typing import Any, Protocol

from lwj.errors import quoted
from lwj.host import signals
from lwj.job import outcome, warning
from lwj.messages.launch import Started
from lwj.units import format_duration
from lwj_shell.loop import Timer
from lwj_shell.node import NodeContext
from lwj_shell.tasks.stopper import Stopper


class TimedJob(Protocol):
    node: NodeContext
    fields: dict[str, Any]
    started: Started | None
    live: set[int]
    stopper: Stopper

    def run_out_of_time(self, reason: str) -> None: ...
    def note_warning(self, reason: str, *, lost: bool) -> None: ...
    def complain(self, message: str) -> None: ...


class TimeLimits:
    def __init__(self, job: TimedJob) -> None:
        self._job = job
        self._timers: list[Timer] = []
        self._warned_of: float | None = None

    def deadline(self, running_time: float) -> float:
        """In epoch seconds, for tasks that start then."""
        fields = self._job.fields
        end: float = min(running_time + (fields.get("walltime") or math.inf), self._allocation_end)
        return end

    def arm(self) -> None:
        """Call it when the tasks have started, and again when the walltime has changed."""
        self.disarm()
        job = self._job
        if not (job.started and job.live):
            return
        if walltime := job.fields.get("walltime"):
            self._call_at(job.started.running_time + walltime, self._stop)
        deadline = self.deadline(job.started.running_time)
        if "signal" in job.fields and deadline not in (math.inf, self._warned_of):
            number, seconds = warning.parse(job.fields["signal"])
            self._call_at(deadline - seconds, lambda: self._warn(number, seconds, deadline))

    def disarm(self) -> None:
        while self._timers:
            self._timers.pop().cancel()

    @property
    def _allocation_end(self) -> float:
        end: float = self._job.fields.get("allocation-end", math.inf)
        return end

    @property
    def _walltime_reason(self) -> str:
        return f"{outcome.OUT_OF_TIME} of {format_duration(self._job.fields['walltime'])}"

    def _call_at(self, when: float, callback: Callable[[], None]) -> None:
        def call() -> None:
            if self._job.live and not self._job.stopper.number:
                callback()

        self._timers.append(self._job.node.loop.call_later(when - time.time(), call))

    def _warn(self, number: int, seconds: float, deadline: float) -> None:
        from lwj.workers import OUT_OF_TIME

        self._warned_of = deadline
        if "script" in self._job.fields:  # It passes the warning on as it sees fit, and its exit code counts.
            self._job.stopper.send(number, leader=True)
            return
        lost = deadline == self._allocation_end
        cause = f"its allocation ended: {OUT_OF_TIME}" if lost else self._walltime_reason
        self._job.note_warning(f"{cause} (warned {format_duration(seconds)} before)", lost=lost)
        self._job.stopper.warn(number, deadline)

    def _stop(self) -> None:
        job = self._job
        name = str(job.fields.get("walltime-signal") or "SIGTERM")
        number = signals.number_of(name)
        if number is None:
            job.complain(f"the walltime-signal {quoted(name)} is no signal, so SIGTERM was sent")
        job.run_out_of_time(self._walltime_reason)
        job.stopper.stop(number or signal.SIGTERM)
