"""Prefetching: short jobs wait in the shell, each for the allocation of the one before it.

That spares each job a round trip and an fsync. A reboot makes every dispatched job count as started, so
prefetch queues grow only while jobs are ending quickly, and hold only a moment's work.
"""

from collections.abc import Iterator

from lwj_broker.job.job import Job

_QUICK_SECONDS = 0.05
_QUEUE_SECONDS = 0.2
_LONGEST_QUEUE = (
    32  # Of the shortest jobs, enough that a prefetch queue does not run dry during a slow fsync.
)


def _queue_length(ran_for: float) -> int:
    if ran_for >= _QUICK_SECONDS:
        return 1
    return _LONGEST_QUEUE if ran_for * _LONGEST_QUEUE <= _QUEUE_SECONDS else int(_QUEUE_SECONDS / ran_for)


class PrefetchQueues:
    def __init__(self) -> None:
        self._queue_of: dict[int, list[Job]] = {}
        self._to_grow: dict[int, list[Job]] = {}
        self.recalled: set[int] = set()

    def begin(self, job: Job) -> None:
        """The job has an allocation of its own."""
        if len(job.spec.ids) > 1 and len(job.allocation) == 1:
            self._queue_of[job.id] = queue = [job]
            self._to_grow[id(queue)] = queue

    def append(self, tail: Job, prefetched_job: Job) -> None:
        self._queue_of[prefetched_job.id] = queue = self._queue_of[tail.id]
        queue.append(prefetched_job)

    def prefetched_behind(self, job: Job) -> list[Job]:
        return self._queue_of.get(job.id, [])[1:]

    def leave(self, job: Job, ran_for: float | None) -> None:
        """The job has ended, or with no `ran_for` was given back."""
        self.recalled.discard(job.id)
        queue = self._queue_of.pop(job.id, None)
        if queue is None:
            return
        queue.remove(job)
        self._to_grow[id(queue)] = queue
        if ran_for is not None:  # By doubling, for one job that fails at once says little of the others.
            job.spec.queue_length = min(2 * job.spec.queue_length, _queue_length(ran_for))

    def open_tails(self) -> Iterator[Job]:
        """The last job of each prefetch queue that may grow, and again for as long as the caller appends to
        it.
        """
        queues, self._to_grow = self._to_grow, {}
        for queue in queues.values():
            # The shell may have dropped a recalled job already, and would start its prefetched job at once.
            if self.recalled and any(job.id in self.recalled for job in queue):
                continue
            tail = None
            while queue and queue[-1] is not tail and len(queue) < queue[-1].spec.queue_length:
                tail = queue[-1]
                yield tail
