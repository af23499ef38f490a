"""Which start request may start when. Pure.

Start requests that share an allocation stand in one prefetch queue: the first runs, and each of the others
waits until all before it are gone. A job's id still maps to its prefetch queue after the job has left,
because a start request that follows that job may already be on its way from the broker.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

from lwj.messages.launch import Ended, Started, StartRequest

Results = dict[tuple[int, int], tuple[Started | None, Ended]]  # By (job, attempt).


class _PrefetchQueue(deque[StartRequest]):
    revoked: tuple[int, ...] = ()
    helper = 0  # The number of the shell that runs it; 0 is this one.


class StartRequests:
    def __init__(self) -> None:
        self.held: dict[tuple[int, int], None] = {}  # Each (job, attempt), in order, until acknowledged.
        self._queues: dict[int, _PrefetchQueue] = {}

    def add(self, request: StartRequest) -> bool:
        """Whether to start it now. A start request that is held already is ignored."""
        attempt = request.job, request.attempt
        if attempt in self.held:
            return False
        self.held[attempt] = None
        queue = None if request.after is None else self._queues.get(request.after)
        if queue is None:
            queue = _PrefetchQueue()
        self._queues[request.job] = queue
        queue.append(request)
        return len(queue) == 1

    def waiting(self, job: int) -> StartRequest | None:
        """The job's start request, if it is here and has not started."""
        queue = self._queues.get(job)
        if not queue or queue[0].job == job:
            return None
        return next((request for request in queue if request.job == job), None)

    def queues(self) -> tuple[tuple[int, ...], ...]:
        """Each job that runs, followed by those that wait for it."""
        running = (queue for job, queue in self._queues.items() if queue and queue[0].job == job)
        return tuple(tuple(request.job for request in queue) for queue in running)

    def before_last(self, job: int) -> int | None:
        """Which job the last of this one's prefetch queue waits for."""
        queue = self._queues[job]
        return queue[-2].job if len(queue) > 1 else None

    def hand_over(self, job: int, helper: int) -> Sequence[StartRequest]:
        """Note that a helper shell runs the job's prefetch queue from now on, and return that queue."""
        queue = self._queues[job]
        queue.helper = helper
        return queue

    def helper_of(self, job: int | None) -> int:
        return self._queues[job].helper if job in self._queues else 0

    def length_of_queue(self, job: int) -> int:
        return len(self._queues[job])

    def revoke(self, job: int) -> StartRequest | None:
        request = self.waiting(job)
        if request is not None:
            queue = self._queues[job]
            queue.remove(request)
            if job not in queue.revoked:
                queue.revoked += (job,)
            del self.held[job, request.attempt]
        return request

    def revoke_queue(self, job: int) -> list[StartRequest]:
        """Take back a job whose turn has come, but which has not started, and all that wait for it."""
        requests = list(self._queues[job])
        for request in requests:
            self.revoke_first(request.job, request.attempt)
        return requests

    def revoke_first(self, job: int, attempt: int) -> None:
        self.end(job)
        self.forget(job, attempt)

    def end(self, job: int) -> StartRequest | None:
        """Note that every process of a job is gone. Returns the start request to start in its place."""
        queue = self._queues[job]
        queue.popleft()
        if queue:
            return queue[0]
        for revoked in queue.revoked:
            if self._queues.get(revoked) is queue:
                del self._queues[revoked]
        queue.revoked = ()
        return None

    def forget(self, job: int, attempt: int) -> None:
        """Drop a job that has ended, once the broker has its result."""
        del self.held[job, attempt]
        if (job, attempt + 1) not in self.held:
            self._queues.pop(job, None)
