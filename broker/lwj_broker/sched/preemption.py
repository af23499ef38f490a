"""Which preemptible jobs to stop, so that waiting jobs of higher priority can start."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, combinations
from math import comb
from typing import TypeVar

from .limits import Limits
from .pauses import Pauses
from .placing import Layout, place
from .pool import Allocation, Member, Pool
from .queue import Bucket, Queue
from .resources import NodeUsage, Resources

_MOST_TRIES = 300  # Enough for every choice among eight jobs.

Victim = TypeVar("Victim")


def fewest_and_youngest(
    candidates: Iterable[Victim],
    started: Callable[[Victim], float],
    make_room: Callable[[Sequence[Victim]], bool],
) -> Sequence[Victim]:
    """Nothing if not even all of them make room. Among very many, a choice from which none can be spared."""
    chosen = sorted(candidates, key=started)
    if not make_room(chosen):
        return ()
    tries = 0
    for size in range(1, len(chosen)):
        if (tries := tries + comb(len(chosen), size)) > _MOST_TRIES and size > 1:
            break
        choices = sorted(combinations(chosen, size), key=lambda choice: -sum(map(started, choice)))
        if found := next(filter(make_room, choices), None):
            return found
    for oldest in chosen.copy():
        if make_room(others := [each for each in chosen if each is not oldest]):
            chosen = others
    return chosen


class Preemption:
    def __init__(self, pool: Pool, queue: Queue, limits: Limits, pauses: Pauses) -> None:
        self._pool = pool
        self._queue = queue
        self._limits = limits
        self._pauses = pauses
        self.entitled: dict[int, list[Allocation]] = {}
        """The waiting jobs for which room has been made, each with its victims."""

    def awaits_victims(self, job_id: int) -> bool:
        return any(it.is_stopping and it in self._pool.allocations for it in self.entitled.get(job_id, ()))

    def victims(self, may_stop: Callable[[int], bool]) -> Iterator[tuple[int, int]]:
        """Each job to stop, with the job that needs its room. From then on it counts as stopping."""
        candidates = [
            it for it in self._pool.preemptible if not it.is_stopping and may_stop(it.holder.job_id)
        ]
        if not candidates:
            return
        lowest = min(it.holder.priority for it in candidates)
        future: dict[int, Resources] = {}  # By rank, what will be left once the stopping jobs are gone.
        self._give_back(future, (it for it in self._pool.allocations if it.is_stopping))
        served: Counter[int | None] = Counter()
        for bucket in self._queue.candidates():
            if bucket.head.priority <= lowest:
                return
            layout = self._pauses.layout(bucket.request, bucket.group)
            for job in _jobs_of(bucket, len(self._pool.allocations)):
                if not layout or self._limits.is_full(bucket.group, served[bucket.group]):
                    break
                lower = [it for it in candidates if it.holder.priority < job.priority and not it.is_stopping]
                for victim in self._choose(layout, future, lower):
                    victim.is_stopping = True
                    self._give_back(future, [victim])
                    self.entitled.setdefault(job.job_id, []).append(victim)
                    yield victim.holder.job_id, job.job_id
                if not self._take(layout, future):
                    break
                served[bucket.group] += 1

    def _choose(
        self, layout: Layout, future: dict[int, Resources], candidates: list[Allocation]
    ) -> Sequence[Allocation]:
        def make_room(victims: Sequence[Allocation]) -> bool:
            trial = {rank: _copy(resources) for rank, resources in future.items()}
            self._give_back(trial, victims)
            return bool(self._place(layout, trial))

        return () if make_room(()) else fewest_and_youngest(candidates, lambda it: it.started, make_room)

    def _give_back(self, future: dict[int, Resources], allocations: Iterable[Allocation]) -> None:
        for usage in chain.from_iterable(it.usages for it in allocations):
            if self._pool.has(usage.node):
                left = _of_node(future, usage)
                left.give_back(usage)
                # Memory beyond the shares is sure to come free only with the last job on its GPU.
                emptied = {gpu for gpu, _ in usage.gpu_shares if left.is_idle(gpu)}
                left.overused = {gpu: units for gpu, units in left.overused.items() if gpu not in emptied}

    def _take(self, layout: Layout, future: dict[int, Resources]) -> bool:
        usages = self._place(layout, future) or []
        for usage in usages:
            _of_node(future, usage).take(usage)
        return bool(usages)

    def _place(self, layout: Layout, future: dict[int, Resources]) -> list[NodeUsage] | None:
        return place(layout, (future.get(rank, node.free) for rank, node in self._pool.nodes.items()))


def _of_node(future: dict[int, Resources], usage: NodeUsage) -> Resources:
    return future.setdefault(usage.node.rank, _copy(usage.node.free))


def _copy(resources: Resources) -> Resources:
    copy = resources.copy()
    copy.overused = resources.overused
    return copy


def _jobs_of(bucket: Bucket, most_runs: int) -> Iterator[Member]:
    for run in heapq.nsmallest(most_runs, (run for run in bucket.runs if run.first <= run.last)):
        for job_id in range(run.first, run.last + 1):
            yield Member(job_id, run.priority)
