"""Signalling and stopping one job's processes: a signal, a grace period, and SIGKILL."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable
from typing import Any, Protocol

from lwj.errors import printable
from lwj.host import signals
from lwj_shell.loop import Timer
from lwj_shell.node import NodeContext
from lwj_shell.tracking import processes
from lwj_shell.tracking.group import ProcessGroup

# Some processes outlive their parent only to finish its work, as the `tee` of `exec > >(tee log)` does.
_LEFTOVER_SECONDS = 1
_MOST_NAMES = 5


class StoppableJob(ProcessGroup, Protocol):
    node: NodeContext
    fields: dict[str, Any]
    epilog_pids: frozenset[int]
    on_stop: Callable[[int], None] | None

    def give_up_preparing(self, signal_number: int) -> None: ...
    def tell_of_leftovers(self, message: str) -> None: ...


class Stopper:
    number = 0  # The latest signal with which the job was told to stop.
    has_interrupted = False  # Whether any task was alive to be told so.
    _grace: Timer | None = None
    _saving_until = 0.0  # After a warning, in epoch seconds.
    _leftovers: Timer | None = None  # Set from the first leftover until the last is gone.
    _has_killed_leftovers = False
    _has_warned = False

    def __init__(self, job: StoppableJob) -> None:
        self.job = job

    def send(self, number: int, *, leader: bool = False) -> None:
        """Signal each task's process group, as a terminal would, or only its leader."""
        if self.job.live and number in signals.INTERRUPTING_SIGNALS:
            self.has_interrupted = True
        for pid in self.job.live:
            processes.send_signal(pid if leader else -pid, number)

    def warn(self, number: int, deadline: float) -> None:
        self.has_interrupted, self._saving_until = True, deadline
        self.send(number)

    def stop(self, number: int) -> None:
        job = self.job
        # A new broker repeats its orders, and answers `Abort` with one. That could cut the saving short.
        if number == self.number and self._grace:
            return
        self.number = number
        self.has_interrupted |= bool(job.live)
        job.give_up_preparing(number)
        if job.on_stop:
            job.on_stop(number)
        if number == signal.SIGKILL:
            self._kill()
            return
        self.send(number)
        self.send(signal.SIGCONT)
        if self._grace is None:
            seconds = job.fields.get("grace", job.node.configuration.kill_grace)
            self._grace = job.node.loop.call_later(seconds, self._kill)

    def hurry(self) -> None:
        """Cut the job's own grace down to the instance's, which is all that others will wait for it."""
        node = self.job.node
        if self._grace and self._grace.due > time.monotonic() + node.configuration.kill_grace:
            self._grace.cancel()
            self._grace = node.loop.call_later(node.configuration.kill_grace, self._kill)

    def evict(self) -> None:
        """Get rid of the processes that outlived the tasks.

        During a grace period they may be saving their work, as a program is whose wrapper script died
        of the signal, so they get SIGTERM if they have not had it, and the rest of the time. After a warning,
        they get the time that it promised.
        """
        if self._has_killed_leftovers or (self.number and self._grace is None):
            processes.kill_trees(self.job.orphans)
        elif self._grace is None:
            if self._leftovers is None:
                seconds = max(_LEFTOVER_SECONDS, self._saving_until - time.time())
                self._leftovers = self.job.node.loop.call_later(seconds, self._kill_leftovers)
        elif not self._has_warned:
            self._has_warned = True
            for pid in processes.with_descendants(self.job.orphans):
                if not self._was_signalled(pid):
                    processes.send_signal(pid, signal.SIGTERM)

    def rest(self) -> None:
        """No process is left to stop."""
        if self._grace:
            self._grace.cancel()
            self._grace = None
        if self._leftovers:
            self._leftovers.cancel()
            self._leftovers, self._has_killed_leftovers = None, False

    def _kill_leftovers(self) -> None:
        self._has_killed_leftovers = True
        pids = list(filter(processes.is_running, processes.with_descendants(self.job.orphans)))
        names = sorted(set(filter(None, map(processes.name, pids))))
        processes.kill_trees(self.job.orphans)
        if pids:
            what = f"{len(pids)} leftover {'processes' if len(pids) > 1 else 'process'}"
            shown = printable(", ".join(names[:_MOST_NAMES]))
            self.job.tell_of_leftovers(f"killed {what} ({shown}); a script must wait for what it starts")

    def _was_signalled(self, pid: int) -> bool:
        """Whether the process got the stopping signal, and could have acted on it."""
        ignored = processes.read(pid, "status").partition(b"SigIgn:")[2].split()[:1]
        try:
            return os.getpgid(pid) in self.job.pids and not int(ignored[0], 16) >> (self.number - 1) & 1
        except (ProcessLookupError, IndexError):
            return True

    def _kill(self) -> None:
        if self._grace:
            self._grace.cancel()
            self._grace = None
        self.job.node.orphans.adopt()
        processes.kill_trees(self.job.roots() | self.job.epilog_pids)
