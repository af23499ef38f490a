"""Each array's longest run so far, which keeps its jobs with no walltime off workers that end sooner."""

import math

from lwj.job import outcome
from lwj_broker.job.feed import Changes
from lwj_broker.sched.scheduler import Scheduler
from lwj_broker.storage.store import Store

_SCHEMA = "CREATE TABLE IF NOT EXISTS longest_runs (array INTEGER PRIMARY KEY, seconds INTEGER NOT NULL)"
_MOST_ARRAYS = 1000
# A run that was cut short may be one of many, of a job that saves its work and needs no worker to last.
_WHOLE_RUNS = (outcome.SUCCEEDED, outcome.FAILED)


class LongestRuns:
    def __init__(self, store: Store, scheduler: Scheduler) -> None:
        store.declare(_SCHEMA)
        self._store = store
        self._scheduler = scheduler
        self._seconds: dict[int, int] = dict(store.read("SELECT * FROM longest_runs ORDER BY array"))
        for array, seconds in self._seconds.items():
            scheduler.note_longest_run(array, seconds)

    def hear(self, changes: Changes) -> None:
        for job, attempt in changes.ended_attempts:
            if (array := job.spec.array) and attempt.starting_time and attempt.end_time:
                seconds = attempt.end_time - attempt.starting_time
                if (
                    seconds > self._seconds.get(array, 0)
                    and attempt.result
                    and attempt.result.outcome in _WHOLE_RUNS
                ):
                    self._note(array, math.ceil(seconds))

    def _note(self, array: int, seconds: int) -> None:
        self._seconds[array] = seconds
        self._scheduler.note_longest_run(array, seconds)
        self._store.write("REPLACE INTO longest_runs VALUES (?, ?)", (array, seconds))
        if len(self._seconds) > _MOST_ARRAYS:
            del self._seconds[oldest := next(iter(self._seconds))]
            self._scheduler.note_longest_run(oldest, None)
            self._store.write("DELETE FROM longest_runs WHERE array = ?", [oldest])
