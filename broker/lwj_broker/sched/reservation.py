"""What is kept for the first waiting job, so that the jobs which backfill around it cannot starve it.

The plan ends running jobs one by one until the first job fits. The last of them, the *pivot*, sets its
start. A later job may then run if

- it uses only what the first job will leave spare, or
- walltimes say that it ends before the pivot does, or
- the pivot has no walltime and was already running when the first job came to the front.

The last rule keeps a machine busy when nobody gives walltimes. It is a bet, and a bounded one: when the
jobs that it first waited for are gone, the first job waits only for those which were let in meanwhile.
The plan ends the oldest jobs first, so a job let in on spare resources never becomes the pivot.

Without walltimes, any running job may be the first to end. So none of these rules then lets a job go ahead of
one of higher priority, if `could_delay` says that it might delay that one.
"""

import math
from collections.abc import Callable, Iterable, Iterator

from .placing import Layout, place
from .pool import Allocation, Pool
from .resources import NodeUsage, Resources

ALLOCATIONS_PER_RELEASE = 64
"""Planning looks at every allocation, so a plan for many of them is kept through several releases."""


def could_delay(waiting: Layout, usages: list[NodeUsage]) -> bool:
    """Whether a job that takes these leaves less of anything than the waiting job could use on that node."""
    request = waiting.request
    for usage in usages:
        node, left = usage.node, usage.node.free.copy()
        tasks = min(request.ntasks, node.allocatable.capacity(request, waiting.oversubscribed))
        if not tasks:
            continue
        left.take(usage)
        if left.cores < min(tasks * request.cores, node.total.cores):
            return True
        if usage.mem and left.mem < tasks * request.mem:
            return True
        if request.gpus and usage.gpu_shares and left.gpu_capacity(request.gpus) < tasks:
            suitable = {gpu for gpu, _ in node.suitable(request.gpus)}
            if node.max_gpus is not None or any(gpu in suitable for gpu, _ in usage.gpu_shares):
                return True
    return False


class Reservation:
    def __init__(self, job_id: int, layout: Layout, since: int, pool: Pool) -> None:
        """Plan for a job that came to the front after `since` allocations had been made."""
        self.job_id = job_id
        self.releases_left = len(pool.allocations) // ALLOCATIONS_PER_RELEASE
        self.start = -math.inf
        """When the job will start at the latest; in the past if that is unknown."""
        self.betting = False
        self.layout = layout
        self._pool = pool
        self._spare: dict[int, Resources] = {}
        """By rank, what will be free beside the job. Nodes that the plan does not touch are left out."""

        allocations = sorted(pool.allocations, key=lambda it: (it.end, it.serial < since, it.serial))
        usages, pivot = self._simulate_ends(allocations)
        if usages is None:
            usages = self._plan_on_blocked_gpus()
        elif pivot and pivot.end < math.inf:
            self.start = pivot.end
        elif pivot:
            self.betting = pivot.serial < since
        self._spare = {usage.node.rank: self._future(usage) for usage in usages}
        for usage in usages:
            self._spare[usage.node.rank].take(usage)

    def is_after(self, layout: Layout, now: float) -> bool:
        """Whether walltimes say that a job which starts now ends before the first job starts."""
        walltime = layout.request.walltime
        return bool(walltime) and now + walltime <= self.start

    def admit(
        self, layout: Layout, usages: list[NodeUsage], is_allowed: Callable[[list[NodeUsage]], bool]
    ) -> list[NodeUsage] | None:
        """Where a later job, which fits now in `usages`, may run without starving the first."""
        beside = place(layout, self._narrow(self._pool.free_nodes.candidates(layout.request)))
        if beside is None or not is_allowed(beside):
            return usages if self.betting and is_allowed(usages) else None
        for usage in beside:
            if spare := self._spare.get(usage.node.rank):
                spare.take(usage)
        return beside

    def _narrow(self, candidates: Iterable[Resources]) -> Iterator[Resources]:
        for resources in candidates:
            spare = self._spare.get(resources.node.rank)
            yield resources.within(spare) if spare else resources

    def _future(self, usage: NodeUsage) -> Resources:
        node = usage.node
        if node.rank not in self._spare:
            self._spare[node.rank] = node.free.copy()
        return self._spare[node.rank]

    def _simulate_ends(
        self, allocations: list[Allocation]
    ) -> tuple[list[NodeUsage] | None, Allocation | None]:
        """End allocations one by one until the job fits; return its usages and the pivot."""
        request, oversubscribed = self.layout.request, self.layout.oversubscribed
        nodes = self._pool.nodes
        capacities = {rank: node.free.capacity(request, oversubscribed) for rank, node in nodes.items()}
        total = sum(capacities.values())
        for allocation in allocations:
            before = total
            for usage in allocation.usages:
                if self._pool.has(usage.node):
                    resources = self._future(usage)
                    resources.give_back(usage)
                    capacity = resources.capacity(request, oversubscribed)
                    total += capacity - capacities[usage.node.rank]
                    capacities[usage.node.rank] = capacity
            if total > before and total >= request.ntasks:
                # What is busy anyway goes first, which leaves the most that is free now to others.
                untouched = (node.free for rank, node in nodes.items() if rank not in self._spare)
                if usages := place(self.layout, [*self._spare.values(), *untouched]):
                    return usages, allocation
        return None, None

    def _plan_on_blocked_gpus(self) -> list[NodeUsage]:
        """Plan on GPUs that other instances hold. That may take days, so only GPUs are kept."""
        self._spare = {rank: node.allocatable.copy() for rank, node in self._pool.nodes.items()}
        usages = place(self.layout, self._spare.values()) or []
        return [usage._replace(cores=0, mem=0) for usage in usages]
