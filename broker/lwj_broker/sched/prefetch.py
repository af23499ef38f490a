"""Who may be promised an allocation before its job has ended, and when the promise should be taken back."""

from .limits import Limits
from .pool import Allocation, Member, Pool
from .queue import Queue


class Prefetcher:
    def __init__(self, pool: Pool, queue: Queue, limits: Limits) -> None:
        self._pool = pool
        self._queue = queue
        self._limits = limits

    def prefetch(self, job_id: int, now: float) -> int | None:
        allocation = self._pool.allocation_of.get(job_id)
        if allocation is None or allocation.claimed:
            return None
        bucket = self._queue.buckets.get(allocation.group, {}).get(allocation.request)
        if bucket is None or not self._may_pass_on(allocation, len(allocation.prefetch_queue) + 1, now):
            return None
        run = bucket.head
        prefetched_job = Member(run.first, run.priority)
        if self._outranked([prefetched_job], allocation.group):
            return None
        self._queue.remove(run, prefetched_job.job_id)
        self._pool.join(allocation, prefetched_job)
        return prefetched_job.job_id

    def recall(self, now: float) -> list[int]:
        recalled = []
        for allocation in self._pool.with_prefetched:
            prefetched_jobs = allocation.prefetch_queue[1:]
            if self._may_pass_on(
                allocation, len(allocation.prefetch_queue), now
            ) and not self._fits_elsewhere(allocation):
                prefetched_jobs = self._outranked(prefetched_jobs, allocation.group)
            recalled += [prefetched_job.job_id for prefetched_job in prefetched_jobs]
        return sorted(recalled)

    def _may_pass_on(self, allocation: Allocation, length: int, now: float) -> bool:
        """Whether the allocation may last for a prefetch queue of this length."""
        end = max(now, allocation.started + length * allocation.request.walltime)
        limits = self._limits
        return (
            limits.in_time(end)
            and not limits.is_overfull(allocation.group)
            and self._pool.is_open(allocation)
        )

    def _outranked(self, prefetched_jobs: list[Member], group: int | None) -> list[Member]:
        """Those for whom a better job waits."""
        buckets = [self._queue.first()]
        if group in self._limits.max_running:  # Its buckets are set aside while it is full.
            buckets += self._queue.buckets.get(group, {}).values()
        best = min([(bucket.head.order[0], bucket.head.first) for bucket in buckets if bucket], default=None)
        return (
            [
                prefetched_job
                for prefetched_job in prefetched_jobs
                if best < (-prefetched_job.priority, prefetched_job.job_id)
            ]
            if best
            else []
        )

    def _fits_elsewhere(self, allocation: Allocation) -> bool:
        if not self._pool.free_cores or self._limits.is_full(allocation.group):
            return False
        layout = self._pool.allocatable_layout(allocation.request)
        return bool(layout and self._pool.find(layout))
