"""Who may be promised a booking before its job has ended, and when the promise should be taken back."""

from .bounds import Bounds
from .pool import Booking, Member, Pool
from .queue import Queue


class Heirs:
    def __init__(self, pool: Pool, queue: Queue, bounds: Bounds) -> None:
        self._pool = pool
        self._queue = queue
        self._bounds = bounds

    def follow(self, job_id: int, now: float) -> int | None:
        booking = self._pool.booking_of.get(job_id)
        if booking is None or booking.claimed:
            return None
        lane = self._queue.lanes.get(booking.group, {}).get(booking.request)
        if lane is None or not self._may_pass_on(booking, len(booking.chain) + 1, now):
            return None
        run = lane.head
        heir = Member(run.first, run.priority)
        if self._outranked([heir], booking.group):
            return None
        self._queue.remove(run, heir.job_id)
        self._pool.join(booking, heir)
        return heir.job_id

    def recall(self, now: float) -> list[int]:
        recalled = []
        for booking in self._pool.with_heirs:
            heirs = booking.chain[1:]
            if self._may_pass_on(booking, len(booking.chain), now) and not self._fits_elsewhere(booking):
                heirs = self._outranked(heirs, booking.group)
            recalled += [heir.job_id for heir in heirs]
        return sorted(recalled)

    def _may_pass_on(self, booking: Booking, length: int, now: float) -> bool:
        """Whether the booking may last for a chain of this length."""
        end = max(now, booking.started + length * booking.request.walltime)
        bounds = self._bounds
        return bounds.in_time(end) and not bounds.is_overfull(booking.group) and self._pool.is_open(booking)

    def _outranked(self, heirs: list[Member], group: int | None) -> list[Member]:
        """Those for whom a better job waits."""
        lanes = [self._queue.first()]
        if group in self._bounds.limits:  # Its lanes are set aside while it is full.
            lanes += self._queue.lanes.get(group, {}).values()
        best = min([(lane.head.order[0], lane.head.first) for lane in lanes if lane], default=None)
        return [heir for heir in heirs if best < (-heir.priority, heir.job_id)] if best else []

    def _fits_elsewhere(self, booking: Booking) -> bool:
        if not self._pool.free_cores or self._bounds.is_full(booking.group):
            return False
        layout = self._pool.usable_layout(booking.request)
        return bool(layout and self._pool.find(layout))
