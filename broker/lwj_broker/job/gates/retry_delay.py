"""The gate at which a job waits until the tasks of its lost attempt must be dead."""

import time
from collections.abc import Sequence

from lwj.units import format_duration
from lwj_broker.core.rounds import Rounds, Timer
from lwj_broker.job.model import Job, Spec
from lwj_broker.job.queue import JobQueue


class RetryDelay:
    def __init__(self, queue: JobQueue, rounds: Rounds) -> None:
        self._queue = queue
        self._rounds = rounds
        self.delayed: dict[int, Timer] = {}

    def keep(self, ids: Sequence[int], spec: Spec) -> bool:
        if not spec.not_before or (left := spec.not_before - time.time()) <= 0:
            return False
        (job_id,) = ids
        self.delayed[job_id] = self._rounds.call_later(left, lambda: self._let_go(job_id, spec))
        return True

    def withdraw(self, job: Job) -> None:
        if timer := self.delayed.pop(job.id, None):
            timer.cancel()

    def reason(self, job: Job) -> str | None:
        if job.id not in self.delayed:
            return None
        left = format_duration(max(job.spec.not_before - time.time(), 0))
        lost = f"attempt {job.attempt.number - 1} was lost with its rank"
        return f"{lost}; retrying in {left}, when its tasks are dead"

    def _let_go(self, job_id: int, spec: Spec) -> None:
        del self.delayed[job_id]
        self._queue.enter([job_id], spec)
