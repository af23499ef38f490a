"""One pass over the queue: which job may start next, and where."""

import math
from collections.abc import Container, Iterator

from .limits import Limits
from .pauses import Pauses
from .placing import Layout
from .pool import Pool
from .queue import Bucket, Queue
from .reservation import Reservation, could_delay
from .resources import NodeUsage


class Backfill:
    def __init__(
        self, pool: Pool, queue: Queue, limits: Limits, pauses: Pauses, entitled: Container[int]
    ) -> None:
        """`entitled` are the jobs for which others were preempted."""
        self._entitled = entitled
        self._pauses = pauses
        self._pool = pool
        self._queue = queue
        self._limits = limits
        self._reservation: Reservation | None = None
        self.stuck: set[Bucket] = set()
        """Buckets that no job's end can help, set aside until the instance itself changes."""

    def choices(self, now: float) -> Iterator[tuple[Bucket, list[NodeUsage]]]:
        """Each bucket whose first job may start, best first. Allocate its usages before asking again."""
        pool = self._pool
        passed: list[tuple[Bucket, Layout]] = []  # They wait for free resources, best first.
        for bucket in self._queue.candidates():
            layout = self._eligible(bucket, now)
            if layout is None:
                continue
            usages = pool.find(layout)
            if usages is None:
                if not passed:
                    self._note_first(bucket)
                passed.append((bucket, layout))
                if not pool.free_cores:
                    return
                continue
            if passed:
                usages = self._admit(bucket, layout, usages, passed, now)
            else:
                self._reservation = None
            if usages:
                yield bucket, usages

    def note_release(self) -> None:
        if self._reservation:
            self._reservation.releases_left -= 1
            if self._reservation.releases_left < 0:
                self._reservation = None

    def reconsider(self, instance_changed: bool) -> None:
        if instance_changed:
            for bucket in self.stuck:
                self._queue.restore(bucket)
            self.stuck.clear()
        self._reservation = None

    def _eligible(self, bucket: Bucket, now: float) -> Layout | None:
        """The bucket's layout, if it lacks only free resources. Otherwise the bucket is set aside."""
        if not self._limits.is_full(bucket.group):
            layout = self._pauses.layout(bucket.request, bucket.group)
            if layout and self._limits.in_time(now + bucket.request.time_needed):
                return layout
            self.stuck.add(bucket)
        self._queue.set_aside(bucket)
        return None

    def _admit(
        self,
        bucket: Bucket,
        layout: Layout,
        usages: list[NodeUsage],
        passed: list[tuple[Bucket, Layout]],
        now: float,
    ) -> list[NodeUsage] | None:
        """Where a job may start ahead of those that were passed over."""
        if any(other.head.first in self._entitled and could_delay(its, usages) for other, its in passed):
            return None
        if bucket.head.first in self._entitled:
            self._reservation = None
            return usages
        reservation = self._reserve(*passed[0])
        if reservation.is_after(layout, now):
            return usages
        # If walltimes give the first job a start, its reservation protects it.
        unprotected = passed[1:] if reservation.start > -math.inf else passed
        urgent = [theirs for other, theirs in unprotected if other.head.priority > bucket.head.priority]
        return reservation.admit(
            layout, usages, lambda chosen: not any(could_delay(theirs, chosen) for theirs in urgent)
        )

    def _note_first(self, bucket: Bucket) -> None:
        job_id = bucket.head.first
        if bucket.first_since is None or bucket.first_since[0] != job_id:
            bucket.first_since = (job_id, self._pool.serial)

    def _reserve(self, bucket: Bucket, layout: Layout) -> Reservation:
        assert bucket.first_since is not None
        job_id, since = bucket.first_since
        kept = self._reservation
        if kept is None or kept.job_id != job_id or kept.layout != layout:
            kept = self._reservation = Reservation(job_id, layout, since, self._pool)
        return kept
