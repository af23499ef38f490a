"""`--max-fails`: cancelling the rest of an array once so many of its jobs have failed.

Nothing is stored beyond the array's counts. This is also a gate, so that a job which comes back to the
queue, after a restart or for a retry, is cancelled as well.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from signal import SIGTERM

from lwj.errors import counted
from lwj.idset import IdSet
from lwj.job import states
from lwj_broker.core.rounds import Rounds
from lwj_broker.job import bulk
from lwj_broker.job.feed import Changes
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.job.model import Job, Spec, StopCause
from lwj_broker.job.queries.counts import Counts
from lwj_broker.job.selection import Selection

_KEY = "max-fails"


class MaxFails:
    def __init__(
        self,
        lifecycle: Lifecycle,
        counts: Counts,
        rounds: Rounds,
        limit_running: Callable[[int, int], object],
    ) -> None:
        self._lifecycle = lifecycle
        self._table = lifecycle.table
        self._counts = counts
        self._rounds = rounds
        self._limit_running = limit_running
        self._under_way: set[int] = set()

    def hear(self, changes: Changes) -> None:
        for spec in {job.submission for job in changes.ended if _KEY in job.submission.fields}:
            if spec.ids[0] not in self._under_way and self._is_reached(spec):
                self._cancel_rest(spec)

    def keep(self, ids: Sequence[int], spec: Spec) -> bool:
        if _KEY not in spec.fields or not spec.array or not self._is_reached(self._table.spec(spec.array)):
            return False
        # Not at once, for whoever enters a job may go on to change it.
        jobs = filter(None, map(self._table.find, ids))
        self._rounds.call_later(0, partial(self._cancel_in_slices, jobs, lambda _: None))
        return True

    def withdraw(self, job: Job) -> None:
        """Nothing is noted here."""

    def reason(self, job: Job) -> str | None:
        """Its jobs are about to end, so none is given."""
        return None

    def _is_reached(self, spec: Spec) -> bool:
        return _KEY in spec.fields and self._counts.failures_of(spec) >= int(spec.fields[_KEY])

    def _cancel_rest(self, spec: Spec) -> None:
        first = spec.ids[0]
        self._under_way.add(first)
        self._limit_running(first, 0)  # A million jobs take many rounds, and none may start meanwhile.
        for job in [job for job in self._table.active.values() if job.id in spec.ids]:
            self._cancel(job)
        rest = Selection(IdSet([spec.ids])).only(states.OPEN).jobs(self._table)
        self._cancel_in_slices(rest, lambda _: self._under_way.remove(first))

    def _cancel_in_slices(self, jobs: Iterable[Job], then: Callable[[int], object]) -> None:
        bulk.in_slices(self._rounds, map(self._cancel, jobs), then)

    def _cancel(self, job: Job) -> None:
        reason = f"its array reached {counted(job.submission.fields[_KEY], 'failure')} (--max-fails)"
        if not (job.is_active or job.has_ended):
            self._lifecycle.cancel_unstarted(job, reason)
        elif job.is_active and job.attempt.stop is not StopCause.CANCEL:
            self._lifecycle.stop(job, StopCause.CANCEL, SIGTERM, reason)
