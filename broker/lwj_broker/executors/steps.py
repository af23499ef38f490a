"""Steps: jobs that `--jobid` runs inside another, their parent. Its allocation lasts until they end.

A step has all of that allocation, unless it gives its `parts`. Such steps get cores and GPUs of their own,
and wait for each other, unless they say `overlap`.
"""

import signal
import time
from collections.abc import Sequence

from lwj.errors import LwjError
from lwj.messages.launch import NodeAllocation, Signal
from lwj_broker.executors import bypass, step_placing
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.job.model import Job, Spec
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

    def __init__(self, lifecycle: Lifecycle, scheduler: Scheduler, launcher: Launcher) -> None:
        self._lifecycle = lifecycle
        self._table = lifecycle.table
        self._queue = lifecycle.queue
        self._scheduler = scheduler
        self._launcher = launcher
        self.by_parent: dict[int, set[int]] = {}
        self._outlived: set[int] = set()  # The parents whose allocations only their steps still hold.
        self._waiting: set[int] = set()  # Those of them that are to run again.
        self._blocked: dict[int, dict[int, Spec]] = {}  # By parent, the steps that wait for its other steps.

    def place(self, step: Spec) -> tuple[NodeAllocation, ...]:
        """Where it runs; for one that must wait, where it could. Raises `LwjError` if it never can."""
        assert step.parent
        whole = parent_of(self._table, step.parent).attempt.allocation
        if "parts" not in step.fields:
            return bypass.inside(whole)
        if allocation := self._place_now(step) or step_placing.place(step.fields["parts"], whole, ()):
            return allocation
        raise LwjError(f"the step needs more nodes, cores or GPUs than job {step.parent} has; ask for fewer")

    def block(self, step: Job) -> bool:
        """Keep a step that could be placed, if others have what it needs."""
        assert step.spec.parent
        if "parts" not in step.spec.fields or self._place_now(step.spec):
            return False
        self._blocked.setdefault(step.spec.parent, {})[step.id] = step.spec
        return True

    def add(self, step: Job) -> None:
        assert step.spec.parent
        self.by_parent.setdefault(step.spec.parent, set()).add(step.id)
        parent = self._table.active.get(step.spec.parent)
        if parent is None:  # It ended under an earlier broker, so no allocation covers the step.
            self._kill(step)
            for rank in step.attempt.ranks:
                self._scheduler.block(rank, None, f"step {step.id}", f"it is killing job {step.id}")
        elif step.id not in (earlier := parent.spec.fields.get("steps", ())):
            self._lifecycle.update(parent, {"steps": [*earlier, step.id]})

    def release(self, job: Job) -> None:
        """Free the allocation of a job that no shell has any more, or leave that to the last of its steps."""
        if job.id in self.by_parent:
            self._outlived.add(job.id)
            for step in self.by_parent[job.id]:
                self._kill(self._table.active[step])
            self._unblock(job.id)  # They fail now, and so do not run in its next attempt.
        else:
            self._scheduler.release(job.id, time.time())
        if (parent := job.spec.parent) and parent in self.by_parent:
            self.by_parent[parent].discard(job.id)
            for rank in job.attempt.ranks:
                self._scheduler.unblock(rank, None, f"step {job.id}")
            self._unblock(parent)
            if not self.by_parent[parent]:
                self._vacate(parent)

    def keep(self, ids: Sequence[int], spec: Spec) -> bool:
        if len(ids) != 1 or ids[0] not in self._outlived:
            return False
        self._waiting.add(ids[0])
        return True

    def withdraw(self, job: Job) -> None:
        self._waiting.discard(job.id)
        self._blocked.get(job.spec.parent or 0, {}).pop(job.id, None)

    def reason(self, job: Job) -> str | None:
        if job.id in self._blocked.get(job.spec.parent or 0, ()):
            return f"waiting for other steps of job {job.spec.parent} to end"
        return "waiting for the jobs inside its last attempt to die" if job.id in self._waiting else None

    def _place_now(self, step: Spec) -> tuple[NodeAllocation, ...] | None:
        assert step.parent
        siblings = (self._table.active[each] for each in self.by_parent.get(step.parent, ()))
        rivals = [each for each in siblings if _is_exclusive(step) and _is_exclusive(each.spec)]
        taken = (node for rival in rivals for node in rival.attempt.allocation)
        whole = parent_of(self._table, step.parent).attempt.allocation
        return step_placing.place(step.fields["parts"], whole, taken)

    def _unblock(self, parent: int) -> None:
        for step, spec in self._blocked.pop(parent, {}).items():
            self._queue.enter([step], spec)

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


def _is_exclusive(step: Spec) -> bool:
    return "parts" in step.fields and not step.fields.get("overlap")
