"""Signals that only tell a job of something. Unlike `job.kill`, they leave its outcome to its tasks."""

from typing import Any

from lwj.job import states
from lwj.messages.launch import Signal
from lwj_broker.core.router import Request, handles
from lwj_broker.job.control.stopping import check_signal
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.job.selection import Selection
from lwj_broker.launch.launcher import Launcher


class Notifying:
    def __init__(self, lifecycle: Lifecycle, launcher: Launcher) -> None:
        self._lifecycle = lifecycle
        self._launcher = launcher

    @handles("job.notify")
    def notify(self, request: Request, jobs: dict[str, Any], signal: int, leader: bool = False) -> int:
        """Signal those that run on this instance's nodes. With `leader`, the tasks' children are spared."""
        check_signal(signal)
        running = Selection.parse(jobs).only(states.STARTED).jobs(self._lifecycle.table)
        targets = [job for job in running if job.attempt.allocation]
        for job in targets:
            self._launcher.order(job.attempt.ranks, Signal(job.id, signal, leader=leader))
            self._lifecycle.note(job, "signalled", f"signal {signal}")
        return len(targets)
