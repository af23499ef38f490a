"""Which job may be queued behind a running one for its allocation, and when it should be recalled."""

from itertools import repeat

from .limits import Limits
from .pauses import Pauses
from .pool import Allocation, Member, Pool
from .queue import Queue

# A claim looks for other users and foreign processes. So long after it, no more jobs are queued on its GPUs,
# and after twice as long those that still wait are recalled. The next job then makes a claim of its own.
PREFETCH_SECONDS_PER_CLAIM = 0.5


class Prefetcher:
    def __init__(self, pool: Pool, queue: Queue, limits: Limits, pauses: Pauses) -> None:
        self._pauses = pauses
        self._pool = pool
        self._queue = queue
        self._limits = limits

    def prefetch(self, job_id: int, most: int, now: float) -> range:
        allocation = self._pool.allocation_of.get(job_id)
        bucket = allocation and self._queue.buckets.get(allocation.group, {}).get(allocation.request)
        if not (allocation and bucket) or now > allocation.claimed_at + PREFETCH_SECONDS_PER_CLAIM:
            return range(0)
        run = bucket.head
        count = min(most, run.last - run.first + 1)
        while count and not self._may_pass_on(allocation, len(allocation.prefetch_queue) + count, now):
            count //= 2
        if not count or self._outranked([Member(run.first, run.priority)], allocation.group):
            return range(0)
        ids = self._queue.take(run, count)
        self._pool.join(allocation, map(Member, ids, repeat(run.priority)))
        return ids

    def recall(self, now: float) -> list[int]:
        """Idle cores take the jobs of the longest queues, and of no more queues than they need."""
        recalled, idle_cores = [], self._pool.free_cores
        for allocation in sorted(self._pool.with_prefetched, key=_longest_first):
            jobs = allocation.prefetch_queue[1:]
            if self._may_pass_on(allocation, len(jobs) + 1, now):
                if idle_cores > 0 and self._fits_elsewhere(allocation):
                    idle_cores -= len(jobs) * allocation.request.ntasks * allocation.request.cores
                else:
                    jobs = self._outranked(jobs, allocation.group)
            recalled += [job.job_id for job in jobs]
        return sorted(recalled)

    def _may_pass_on(self, allocation: Allocation, length: int, now: float) -> bool:
        """Whether the allocation may last for a prefetch queue of this length."""
        end = max(now, allocation.started + length * allocation.request.walltime)
        limits = self._limits
        return (
            limits.in_time(end)
            and now <= allocation.claimed_at + 2 * PREFETCH_SECONDS_PER_CLAIM
            and not limits.is_overfull(allocation.group)
            and self._pool.is_open(allocation)
            and (not self._pool.ends or self._pool.lasts(allocation, length))
            and not (self._pauses.failures and self._pauses.has_failed(allocation))
        )

    def _outranked(self, jobs: list[Member], group: int | None) -> list[Member]:
        """Those of the prefetched jobs that a waiting job should precede."""
        buckets = [self._queue.first()]
        if group in self._limits.max_running:  # Its buckets are set aside while it is full.
            buckets += self._queue.buckets.get(group, {}).values()
        best = min([(bucket.head.order[0], bucket.head.first) for bucket in buckets if bucket], default=None)
        return [job for job in jobs if best < (-job.priority, job.job_id)] if best else []

    def _fits_elsewhere(self, allocation: Allocation) -> bool:
        if self._limits.is_full(allocation.group):
            return False
        layout = self._pauses.layout(allocation.request, allocation.group)
        return bool(layout and self._pool.find(layout))


def _longest_first(allocation: Allocation) -> tuple[int, int]:
    return -len(allocation.prefetch_queue), allocation.serial
