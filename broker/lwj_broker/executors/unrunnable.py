"""Queued jobs that can no longer run here. Whoever waited for one would keep the nodes idle for ever.

They fail, unless a later instance can resume them. Then it is the waits for them that fail.
"""

import time
from collections.abc import Callable

from lwj.errors import LwjError
from lwj.job import outcome, states
from lwj_broker.core.rounds import Rounds
from lwj_broker.executors.shell import ShellExecutor
from lwj_broker.job import bulk
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.job.model import Job, Phase, Spec
from lwj_broker.job.selection import Selection
from lwj_broker.sched.reasons import OVERTIME
from lwj_broker.sched.scheduler import Scheduler

_LOOK_SECONDS = 1


class Unrunnable:
    give_up_waits: Callable[[LwjError], object]  # It does so once no other job can run.

    def __init__(
        self,
        lifecycle: Lifecycle,
        shells: ShellExecutor,
        scheduler: Scheduler,
        rounds: Rounds,
        *,
        is_resumable: bool,
    ) -> None:
        self._lifecycle = lifecycle
        self._shells = shells
        self._scheduler = scheduler
        self._rounds = rounds
        self._is_resumable = is_resumable
        self.deadline = scheduler.deadline

    def check(self, spec: Spec) -> None:
        """Refuse a job whose walltime would pass the end of the allocation."""
        can_wait = self._is_resumable and spec.fields.get("awaited")
        if self.deadline and not can_wait and not spec.engine and self._shells.is_scheduled(spec):
            left = max(0, self.deadline - time.time())
            if spec.request.walltime > left:
                cause = f"the job cannot run: {OVERTIME}, which leaves it {left:.0f} s"
                raise LwjError(f"{cause}; give a shorter -T, or ask for a longer allocation")

    def has_overdue(self) -> bool:
        return self.deadline is not None and self._scheduler.overdue(time.time()) is not None

    def watch_deadline(self) -> None:
        if self.deadline:
            self._rounds.call_later(
                _LOOK_SECONDS, self._end_waits if self._is_resumable else self._fail_overdue
            )

    def lose_rank(self, rank: int, _reason: str) -> None:
        """Fail the jobs that only this rank could have held. Call it once the scheduler has let go of it."""
        queue = self._lifecycle.queue

        def judge(job: Job) -> None:
            if job.phase is Phase.QUEUED and not queue.is_halted:
                try:
                    queue.check(job.spec)
                except LwjError as error:
                    self._lifecycle.end_unstarted(job, outcome.FAILED, f"since rank {rank} was lost, {error}")

        if not self._is_resumable:
            waiting = Selection().only([states.SUBMITTED]).jobs(self._lifecycle.table)
            bulk.in_slices(self._rounds, map(judge, waiting), lambda _count: None)

    def _end_waits(self) -> None:
        if self.has_overdue():
            cause = "the jobs that are left cannot start before the end of the allocation"
            self.give_up_waits(LwjError(f"{cause}; they stay queued, for a later instance to resume"))
        self.watch_deadline()

    def _fail_overdue(self) -> None:
        def fail(job_id: int) -> None:
            self._lifecycle.end_unstarted(self._lifecycle.table.get(job_id), outcome.FAILED, OVERTIME)

        overdue = iter(lambda: self._scheduler.overdue(time.time()), None)
        bulk.in_slices(self._rounds, map(fail, overdue), lambda _count: self.watch_deadline())
