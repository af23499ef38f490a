"""One pass over the queue: which job may start next, and where."""

from collections.abc import Iterator

from .limits import Limits
from .placing import Layout
from .pool import Pool
from .queue import Bucket, Queue
from .reservation import Reservation
from .resources import NodeUsage


class Backfill:
    def __init__(self, pool: Pool, queue: Queue, limits: Limits) -> None:
        self._pool = pool
        self._queue = queue
        self._limits = limits
        self._reservation: Reservation | None = None
        self.stuck: set[Bucket] = set()
        """Buckets that no job's end can help, set aside until the instance itself changes."""

    def choices(self, now: float) -> Iterator[tuple[Bucket, list[NodeUsage]]]:
        """Each bucket whose first job may start, best first. Allocate its usages before asking again."""
        pool = self._pool
        first: tuple[Bucket, Layout] | None = None
        for bucket in self._queue.candidates():
            layout = self._eligible(bucket, now)
            if layout is None:
                continue
            usages = pool.find(layout)
            if usages is None:
                if first is None:
                    first = bucket, layout
                    self._note_first(bucket)
                if not pool.free_cores:
                    return
                continue
            if first is None:
                self._reservation = None
            else:
                usages = self._reserve(*first).admit(layout, usages, now)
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
            layout = self._pool.allocatable_layout(bucket.request)
            if layout and self._limits.in_time(now + bucket.request.walltime):
                return layout
            self.stuck.add(bucket)
        self._queue.set_aside(bucket)
        return None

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
