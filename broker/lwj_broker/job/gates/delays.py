"""Jobs that wait for a time: the one that was asked for, or that at which a lost attempt must be dead."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from lwj.units import format_duration
from lwj_broker.core.rounds import Rounds, Timer
from lwj_broker.job.model import Job, Spec
from lwj_broker.job.queue import JobQueue


@dataclass
class _Batch:
    ids: set[int]
    timer: Timer


class Delays:
    def __init__(self, queue: JobQueue, rounds: Rounds) -> None:
        self._queue = queue
        self._rounds = rounds
        self.delayed: dict[int, _Batch] = {}

    def keep(self, ids: Sequence[int], spec: Spec) -> bool:
        if not spec.not_before or (left := spec.not_before - time.time()) <= 0:
            return False
        waiting = set(ids)
        timer = self._rounds.call_later(left, lambda: self._let_go(sorted(waiting), spec))
        self.delayed |= dict.fromkeys(ids, _Batch(waiting, timer))
        return True

    def withdraw(self, job: Job) -> None:
        if batch := self.delayed.pop(job.id, None):
            batch.ids.remove(job.id)
            if not batch.ids:
                batch.timer.cancel()

    def reason(self, job: Job) -> str | None:
        if job.id not in self.delayed:
            return None
        left = format_duration(max(job.spec.not_before - time.time(), 0))
        if job.attempt.number == 1:
            return f"waiting for its begin time, in {left}"
        lost = f"attempt {job.attempt.number - 1} was lost with its rank"
        return f"{lost}; retrying in {left}, when its tasks are dead"

    def _let_go(self, ids: list[int], spec: Spec) -> None:
        for job_id in ids:
            del self.delayed[job_id]
        self._queue.enter(ids, spec)
