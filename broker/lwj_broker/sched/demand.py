"""What the waiting jobs want, for those who can get more of it: workers, and turns on a shared host."""

from collections.abc import Iterable, Iterator
from itertools import chain

from .limits import Limits
from .pauses import Pauses
from .pool import Pool
from .queue import Bucket, Queue
from .request import ResourceRequest

Wanted = Iterator[tuple[ResourceRequest, int]]
"""Requests, best first, and how many jobs of each could run now if there were room."""


class Demand:
    def __init__(self, pool: Pool, queue: Queue, limits: Limits, pauses: Pauses) -> None:
        self._pool = pool
        self._queue = queue
        self._limits = limits
        self._pauses = pauses
        self.is_suspended = False
        """While no job may start, nothing is asked of the host's other instances."""

    @property
    def gpu_jobs(self) -> int:
        return self._queue.gpu_jobs

    def gpu_jobs_ahead(self, job_id: int) -> int | None:
        """How many jobs that want GPUs wait before this one, if it does too and that is quick to tell."""
        run = self._queue.find(job_id)
        ahead = self._queue.gpu_jobs_ahead().get(run) if run and run.bucket.request.gpus else None
        return None if run is None or ahead is None else ahead + job_id - run.first

    def of_all(self) -> Wanted:
        return self._within_limits(sorted(self._queue, key=lambda bucket: bucket.head.order))

    def of_next(self) -> Wanted:
        """Only the jobs that a pass looks at, so the cost does not grow with the queue."""
        return self._within_limits(() if self.is_suspended else self._queue.candidates())

    def wanted_gpus(self, rank: int) -> tuple[int, frozenset[int]] | None:
        """For the first waiting job that could use this rank's GPUs: how many it needs, and which suit.

        An array that is at its limit comes last. It still needs the GPUs that its own jobs will free.
        """
        if self.is_suspended or not self.gpu_jobs:
            return None
        limited = (self._queue.buckets.get(group, {}).values() for group in self._limits.max_running)
        for bucket in chain(self._queue.candidates(), chain.from_iterable(limited)):
            request = bucket.request
            if request.gpus:
                layout = self._pauses.layout(request, bucket.group)
                if layout and (wanted := self._pool.wanted_gpus(layout, rank)):
                    return wanted
        return None

    def _within_limits(self, buckets: Iterable[Bucket]) -> Wanted:
        room: dict[int | None, int] = {}
        for bucket in buckets:
            group, count = bucket.group, bucket.size
            if group in self._limits.max_running:
                left = room.get(group, self._limits.max_running[group] - self._pool.running[group])
                count = min(count, left)
                room[group] = left - count
            if count > 0:
                yield self._pool.timed(bucket.request.unmasked(), group), count
