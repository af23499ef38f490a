"""One pass over the queue: which job may start next, and where."""

from collections.abc import Iterator

from .bounds import Bounds
from .placing import Layout
from .pool import Pool
from .queue import Lane, Queue
from .reservation import Reservation
from .resources import NodeUsage


class Chooser:
    def __init__(self, pool: Pool, queue: Queue, bounds: Bounds) -> None:
        self._pool = pool
        self._queue = queue
        self._bounds = bounds
        self._reservation: Reservation | None = None
        self.stuck: set[Lane] = set()
        """Lanes that no job's end can help, set aside until the instance itself changes."""

    def choices(self, now: float) -> Iterator[tuple[Lane, list[NodeUsage]]]:
        """Each lane whose first job may start, best first. Allocate its usages before asking again."""
        pool = self._pool
        first: tuple[Lane, Layout] | None = None
        for lane in self._queue.candidates():
            layout = self._eligible(lane, now)
            if layout is None:
                continue
            usages = pool.find(layout)
            if usages is None:
                if first is None:
                    first = lane, layout
                    self._note_first(lane)
                if not pool.free_cores:
                    return
                continue
            if first is None:
                self._reservation = None
            else:
                usages = self._reserve(*first).admit(layout, usages, now)
            if usages:
                yield lane, usages

    def note_release(self) -> None:
        if self._reservation:
            self._reservation.releases_left -= 1
            if self._reservation.releases_left < 0:
                self._reservation = None

    def reconsider(self, instance_changed: bool) -> None:
        if instance_changed:
            for lane in self.stuck:
                self._queue.restore(lane)
            self.stuck.clear()
        self._reservation = None

    def _eligible(self, lane: Lane, now: float) -> Layout | None:
        """The lane's layout, if only room is lacking. Otherwise the lane is set aside."""
        if not self._bounds.is_full(lane.group):
            layout = self._pool.allocatable_layout(lane.request)
            if layout and self._bounds.in_time(now + lane.request.walltime):
                return layout
            self.stuck.add(lane)
        self._queue.set_aside(lane)
        return None

    def _note_first(self, lane: Lane) -> None:
        job_id = lane.head.first
        if lane.first_since is None or lane.first_since[0] != job_id:
            lane.first_since = (job_id, self._pool.serial)

    def _reserve(self, lane: Lane, layout: Layout) -> Reservation:
        assert lane.first_since is not None
        job_id, since = lane.first_since
        kept = self._reservation
        if kept is None or kept.job_id != job_id or kept.layout != layout:
            kept = self._reservation = Reservation(job_id, layout, since, self._pool)
        return kept
