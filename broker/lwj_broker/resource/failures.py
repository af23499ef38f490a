"""Telling the scheduler how jobs fare on each GPU, so that it can pause one that fails them."""

from functools import partial

from lwj.job import outcome
from lwj_broker.core.rounds import Rounds
from lwj_broker.job.feed import Changes
from lwj_broker.job.retries import has_failed_at_once
from lwj_broker.sched.scheduler import Scheduler

_TRIAL_SECONDS = 300


class GpuFailures:
    def __init__(self, scheduler: Scheduler, rounds: Rounds) -> None:
        self._scheduler = scheduler
        self._rounds = rounds

    def hear(self, changes: Changes) -> None:
        for job, attempt in changes.ended_attempts:
            if not (attempt.gpus and attempt.result):
                continue
            group = job.spec.array
            if has_failed_at_once(attempt):
                for gpu in self._scheduler.note_failure(group, attempt.gpu_ids):
                    self._rounds.call_later(_TRIAL_SECONDS, partial(self._scheduler.try_once, group, gpu))
            elif attempt.result.outcome == outcome.SUCCEEDED or not attempt.was_quick:
                self._scheduler.note_success(group, attempt.gpu_ids)
