"""Jobs that `--jobid` runs inside another, their parent job. Its allocation lasts until they are gone too."""

import signal
import time
from collections.abc import Sequence

from lwj.messages.launch import Signal
from lwj_broker.job.job import Job
from lwj_broker.job.manager import Fields, JobManager
from lwj_broker.launch.launcher import Launcher
from lwj_broker.sched.scheduler import Scheduler


class Steps:
    """Also the gate at which a parent job's next attempt waits, for a job can have only one allocation."""

    def __init__(self, manager: JobManager, scheduler: Scheduler, launcher: Launcher) -> None:
        self._manager = manager
        self._table = manager.table
        self._scheduler = scheduler
        self._launcher = launcher
        self.by_parent: dict[int, set[int]] = {}
        self._outlived: set[int] = set()  # The hosts whose allocations only their steps still hold.
        self._waiting: set[int] = set()  # Those of them that are to run again.
        manager.gates.append(self)

    def add(self, step: Job) -> None:
        parent = step.get("inside")
        self.by_parent.setdefault(parent, set()).add(step.id)
        if parent not in self._table.dispatched:  # It ended under an earlier broker.
            self._kill(step)

    def release(self, job: Job) -> None:
        """Free the allocation of a job that no shell has any more, or leave that to the last of its steps."""
        if job.id in self.by_parent:
            self._outlived.add(job.id)
            for step in self.by_parent[job.id]:
                self._kill(self._table.dispatched[step])
        else:
            self._scheduler.release(job.id, time.time())
        parent = job.get("inside")
        if parent in self.by_parent:
            self.by_parent[parent].discard(job.id)
            if not self.by_parent[parent]:
                self._vacate(parent)

    def keep(self, ids: Sequence[int], fields: Fields) -> bool:
        if len(ids) != 1 or ids[0] not in self._outlived:
            return False
        self._waiting.add(ids[0])
        return True

    def withdraw(self, job: Job) -> None:
        self._waiting.discard(job.id)

    def reason(self, job: Job) -> str | None:
        return "waiting for the jobs inside its last attempt to die" if job.id in self._waiting else None

    def _vacate(self, parent: int) -> None:
        del self.by_parent[parent]
        if parent in self._outlived:
            self._outlived.remove(parent)
            self._scheduler.release(parent, time.time())
        if parent in self._waiting:
            self._waiting.remove(parent)
            self._manager.queue([parent], self._table.get(parent).fields)

    def _kill(self, step: Job) -> None:
        self._launcher.order(step.ranks, Signal(step.id, signal.SIGKILL))
