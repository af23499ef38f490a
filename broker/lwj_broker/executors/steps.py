"""Steps: jobs that `--jobid` runs inside another, their parent. Its allocation lasts until they end."""

import signal
import time
from collections.abc import Sequence

from lwj.errors import LwjError
from lwj.messages.launch import Signal
from lwj_broker.job.model import Job, Spec
from lwj_broker.job.queue import JobQueue
from lwj_broker.job.table import JobTable
from lwj_broker.launch.launcher import Launcher
from lwj_broker.sched.scheduler import Scheduler


def parent_of(table: JobTable, job_id: int) -> Job:
    parent = table.get(job_id)
    if not (parent.has_started and parent.attempt.allocation):
        raise LwjError(f"job {parent.id} is {parent.state}; --jobid needs one that is running")
    return parent


class Steps:
    """Also the gate at which a parent's next attempt waits, since a job can have only one allocation."""

    def __init__(self, table: JobTable, queue: JobQueue, scheduler: Scheduler, launcher: Launcher) -> None:
        self._table = table
        self._queue = queue
        self._scheduler = scheduler
        self._launcher = launcher
        self.by_parent: dict[int, set[int]] = {}
        self._outlived: set[int] = set()  # The parents whose allocations only their steps still hold.
        self._waiting: set[int] = set()  # Those of them that are to run again.

    def add(self, step: Job) -> None:
        assert step.spec.parent
        self.by_parent.setdefault(step.spec.parent, set()).add(step.id)
        if step.spec.parent not in self._table.active:  # It ended under an earlier broker.
            self._kill(step)

    def release(self, job: Job) -> None:
        """Free the allocation of a job that no shell has any more, or leave that to the last of its steps."""
        if job.id in self.by_parent:
            self._outlived.add(job.id)
            for step in self.by_parent[job.id]:
                self._kill(self._table.active[step])
        else:
            self._scheduler.release(job.id, time.time())
        if (parent := job.spec.parent) and parent in self.by_parent:
            self.by_parent[parent].discard(job.id)
            if not self.by_parent[parent]:
                self._vacate(parent)

    def keep(self, ids: Sequence[int], spec: Spec) -> bool:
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
            self._queue.enter([parent], self._table.get(parent).spec)

    def _kill(self, step: Job) -> None:
        self._launcher.order(step.attempt.ranks, Signal(step.id, signal.SIGKILL))
