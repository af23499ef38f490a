"""Prefetching: short jobs wait in the shell, each for the allocation of the one before it.

That spares each job a round trip and an fsync. A reboot makes every dispatched job count as started, so
prefetch queues grow only while jobs are ending quickly, and hold only a moment's work.
"""

from collections.abc import Iterator, Sequence

from lwj_broker.job.model import Job

_QUICK_SECONDS = 0.05
_QUEUE_SECONDS = 0.2
_LONGEST_QUEUE = 128  # Enough of the shortest jobs to last through a batch of reports and a slow fsync.
_MOST_ARRAYS = 1024


def _queue_length(ran_for: float) -> int:
    if ran_for >= _QUICK_SECONDS:
        return 1
    return _LONGEST_QUEUE if ran_for * _LONGEST_QUEUE <= _QUEUE_SECONDS else int(_QUEUE_SECONDS / ran_for)


class PrefetchQueues:
    def __init__(self) -> None:
        self._queue_of: dict[int, list[Job]] = {}
        self._to_grow: dict[int, list[Job]] = {}
        self._lengths: dict[int | None, int] = {}  # By array, going by the latest of its jobs that ended.
        self.recalled: set[int] = set()

    def begin(self, job: Job) -> None:
        """The job has an allocation of its own."""
        if "max-fails" in job.submission.fields:
            return  # The shell would go on starting jobs after the last failure that is allowed.
        if len(job.submission.ids) > 1 and len(job.attempt.allocation) == 1:
            self._queue_of[job.id] = queue = [job]
            self._to_grow[id(queue)] = queue

    def extend(self, tail: Job, jobs: Sequence[Job]) -> None:
        queue = self._queue_of[tail.id]
        queue += jobs
        for job in jobs:
            self._queue_of[job.id] = queue

    def behind(self, job_id: int) -> list[Job]:
        return self._queue_of.get(job_id, [])[1:]

    def leave(self, job: Job, ran_for: float | None) -> None:
        """The job has ended, or with no `ran_for` was given back."""
        was_recalled = job.id in self.recalled
        if was_recalled:
            self.recalled.remove(job.id)
        queue = self._queue_of.pop(job.id, None)
        if queue is None:
            return
        queue.remove(job)
        self._to_grow[id(queue)] = queue
        if len(self._lengths) > _MOST_ARRAYS:
            self._lengths.clear()
        array = job.spec.array
        if ran_for is not None:
            # It only doubles, since one job that fails at once says little of the others.
            self._lengths[array] = min(2 * self._lengths.get(array, 1), _queue_length(ran_for))
        elif not was_recalled:  # The shell could not start it, and would fare no better with more.
            self._lengths[array] = 1

    def open_tails(self) -> Iterator[tuple[Job, int]]:
        """The last job of each queue that may grow, and by how many; again while the caller extends it."""
        queues, self._to_grow = self._to_grow, {}
        for queue in queues.values():
            # The shell may have dropped a recalled job already, and would start the next one at once.
            if self.recalled and any(job.id in self.recalled for job in queue):
                continue
            tail = None
            while queue and queue[-1] is not tail:
                tail = queue[-1]
                if (room := self._lengths.get(tail.spec.array, 1) - len(queue)) > 0:
                    yield tail, room
