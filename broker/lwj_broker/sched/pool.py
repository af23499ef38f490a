"""The resource pool: which job holds what on which node, and where another fits."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from lwj.resource.inventory import Inventory
from lwj.units import MILLI

from . import node_allocations
from .free_nodes import FreeNodeIndex
from .future_nodes import FutureNodes
from .node_allocations import Placement
from .placing import Layout, choose_layout, place
from .request import ResourceRequest
from .resources import Node, NodeUsage

CACHED_REQUESTS = 1024
COUNTDOWN_SECONDS = 1


class Member(NamedTuple):
    job_id: int
    priority: int


@dataclass(slots=True, eq=False)
class Allocation:
    prefetch_queue: list[Member]
    """The job that holds it, then its prefetched jobs."""
    request: ResourceRequest
    group: int | None
    usages: list[NodeUsage]
    owned_cores: list[int]
    placement: Placement
    started: float
    walltime: float
    serial: int
    """How many allocations were made before it."""
    claimed_at: float = math.inf
    """When its GPUs were locked against other instances, if they had to be."""
    is_stopping: bool = False
    """Its job has been told to stop, so it is as good as free."""

    @property
    def holder(self) -> Member:
        return self.prefetch_queue[0]

    @property
    def end(self) -> float:
        if self.is_stopping and len(self.prefetch_queue) == 1:
            return -math.inf
        if not self.walltime or (len(self.prefetch_queue) > 1 and not self.request.walltime):
            return math.inf
        return self.started + self.walltime + (len(self.prefetch_queue) - 1) * self.request.walltime


class Pool:
    def __init__(self) -> None:
        self.nodes: dict[int, Node] = {}
        """In the order of their ranks."""
        self.allocations: set[Allocation] = set()
        self.allocation_of: dict[int, Allocation] = {}
        self.with_prefetched: set[Allocation] = set()
        self.preemptible: set[Allocation] = set()
        self.running: Counter[int | None] = Counter()
        """Allocations by group."""
        self.serial = 0
        self.free_cores = 0
        self.max_gpus: int | None = None
        self.free_nodes = FreeNodeIndex()
        self.future = FutureNodes()
        self.ends: dict[Node, float] = {}
        """When each node that has a time limit stops running jobs."""
        self.longest_runs: dict[int | None, float] = {}
        """By group."""
        self._counted_down_to = 0.0
        self.layout = lru_cache(CACHED_REQUESTS)(self._choose_layout)
        """How the job would be spread over the idle instance; None if it can never fit."""
        self.allocatable_layout = lru_cache(CACHED_REQUESTS)(self._choose_allocatable_layout)
        """The same, but None also while it needs something that is drained or used by a foreign process."""

    def add_node(self, inventory: Inventory, now: float) -> None:
        self.remove_node(inventory.rank)
        in_order = not self.nodes or next(reversed(self.nodes)) < inventory.rank
        node = self.nodes[inventory.rank] = Node(inventory, self.max_gpus)
        if not in_order:
            self.nodes = dict(sorted(self.nodes.items()))
        if inventory.lifetime < math.inf:
            self.ends[node] = now + inventory.lifetime
            node.time_left -= COUNTDOWN_SECONDS
        self.free_cores += node.free.cores
        self.free_nodes.grown(node)

    def take_gpus(self, inventory: Inventory) -> None:
        node = self.nodes[inventory.rank]
        node.take_gpus(inventory)
        self.free_nodes.grown(node)
        self._forget_layouts()

    def remove_node(self, rank: int) -> None:
        if node := self.nodes.pop(rank, None):
            self.free_cores -= node.free.cores
            self.free_nodes.remove(node)
            self.ends.pop(node, None)
        self._forget_layouts()

    def expect(self, future: FutureNodes) -> None:
        self.future = future
        self._forget_layouts()

    def count_down(self, now: float) -> None:
        """Take a step's time off the nodes in advance, so that most passes need not touch them."""
        if now >= self._counted_down_to:
            self._counted_down_to = now + COUNTDOWN_SECONDS
            for node, end in self.ends.items():
                node.time_left = min(node.time_left, end - self._counted_down_to)
            self._forget_layouts()

    def timed(self, request: ResourceRequest, group: int | None) -> ResourceRequest:
        if request.walltime or group not in self.longest_runs:
            return request
        return request._replace(longest_run=max(self.longest_runs[group], request.longest_run))

    def lasts(self, allocation: Allocation, jobs: int) -> bool:
        """Whether its nodes have the time for so many of its jobs, one after another."""
        request = self.timed(allocation.request, allocation.group)
        needed = jobs * request.walltime or request.longest_run
        return all(needed <= usage.node.time_left for usage in allocation.usages)

    def cap_gpus(self, count: int | None) -> None:
        self.max_gpus = count
        for node in self.nodes.values():
            node.max_gpus = count
            self.free_nodes.grown(node)
        self._forget_layouts()

    def set_foreign_memory(self, rank: int, size: int) -> None:
        node = self.nodes[rank]
        node.free.mem += node.foreign_mem - size
        node.foreign_mem = size
        self.free_nodes.grown(node)

    def block(self, rank: int, gpu: int | None, cause: str, reason: str | None, passing: bool) -> bool:
        """As `Node.block`."""
        node = self.nodes.get(rank)
        if node is None:
            return False
        lasting = node.block(gpu, cause, reason, passing)
        self.free_nodes.grown(node)
        if lasting:
            self.allocatable_layout.cache_clear()
        return lasting

    def is_open(self, allocation: Allocation) -> bool:
        """Whether nothing that it holds is blocked, gone, or past what this instance may now have."""
        for usage in allocation.usages:
            node, closed = usage.node, usage.node.free.closed
            if not self.has(node) or (closed and closed & {None, *(gpu for gpu, _ in usage.gpu_shares)}):
                return False
            if node.free.mem < 0 < usage.mem:
                return False
            if (
                node.max_gpus is not None
                and usage.gpu_shares
                and len(node.free.gpus_in_use()) > node.max_gpus
            ):
                return False
        return True

    def has(self, node: Node) -> bool:
        return self.nodes.get(node.rank) is node

    def find(self, layout: Layout) -> list[NodeUsage] | None:
        """Where the job fits now."""
        request = layout.request
        if not layout.oversubscribed and request.ntasks * request.cores > self.free_cores:
            return None
        if request.ntasks == 1 and request.gpus and request.gpus.shared and len(self.nodes) > 1:
            for free in self.free_nodes.with_shared_gpus(request):
                if (usages := place(layout, [free])) and not free.is_idle(usages[0].gpu_shares[0][0]):
                    return usages
        return place(layout, self.free_nodes.candidates(request))

    def wanted_gpus(self, layout: Layout, rank: int) -> tuple[int, frozenset[int]] | None:
        """How many of a rank's GPUs the job would take with nothing else running, and which would do."""
        node, wanted = self.nodes.get(rank), layout.request.gpus
        if node is None or wanted is None:
            return None
        others = (other.allocatable for other in self.nodes.values() if other is not node)
        for usage in place(layout, [node.allocatable, *others]) or []:
            if usage.node is node and usage.gpu_shares:
                in_use = node.free.overused if wanted.shared else {}
                fitting = (
                    it
                    for it, units in node.suitable(wanted)
                    if units + in_use.get(it, 0) <= node.gpu_sizes[it]
                )
                suitable = frozenset(fitting) - node.allocatable.closed
                return len({gpu for gpu, _ in usage.gpu_shares}), suitable
        return None

    def allocate(
        self, member: Member, request: ResourceRequest, usages: list[NodeUsage], group: int | None, now: float
    ) -> Allocation:
        allocation = self._open(member, request, usages, group, now)
        parts, first_task = [], 0
        for usage in usages:
            owned = node_allocations.own_cores(usage, request)
            allocation.owned_cores.append(owned)
            parts.append(node_allocations.assign(usage, request, first_task, owned))
            first_task += usage.ntasks
        allocation.placement = tuple(parts)
        return allocation

    def adopt(
        self, member: Member, request: ResourceRequest, placement: Placement, group: int | None, at: float
    ) -> None:
        parts = [part for part in placement if part.rank in self.nodes]
        usages = [node_allocations.usage_of(part, request, self.nodes[part.rank]) for part in parts]
        allocation = self._open(member, request, usages, group, at)
        allocation.placement = placement
        for part, usage in zip(parts, usages, strict=True):
            listed = 0 if request.cores % MILLI else sum(1 << core for core in part.cores)
            allocation.owned_cores.append(listed & usage.node.unowned_cores)
            usage.node.unowned_cores &= ~listed

    def join(self, allocation: Allocation, prefetched_jobs: Iterable[Member]) -> None:
        for job in prefetched_jobs:
            allocation.prefetch_queue.append(job)
            self.allocation_of[job.job_id] = allocation
        self.with_prefetched.add(allocation)

    def leave(self, allocation: Allocation, job_id: int, now: float) -> None:
        """Take a job out of its prefetch queue; the last to leave frees the allocation."""
        del self.allocation_of[job_id]
        prefetch_queue = allocation.prefetch_queue
        if len(prefetch_queue) == 2:
            self.with_prefetched.remove(allocation)
        if prefetch_queue[0].job_id != job_id:
            allocation.prefetch_queue = [member for member in prefetch_queue if member.job_id != job_id]
            return
        del prefetch_queue[0]
        if prefetch_queue:
            for usage in allocation.usages:
                del usage.node.usage_by_job[job_id]
                usage.node.usage_by_job[prefetch_queue[0].job_id] = usage
            allocation.started, allocation.walltime = now, allocation.request.walltime
            allocation.serial, allocation.is_stopping = self.serial, False
            self.serial += 1
        else:
            self._close(allocation, job_id)

    def validate(self) -> None:
        members = [(job.job_id, it) for it in self.allocations for job in it.prefetch_queue]
        assert dict(members) == self.allocation_of and len(members) == len(self.allocation_of)
        assert self.with_prefetched == {it for it in self.allocations if len(it.prefetch_queue) > 1}
        assert self.preemptible == {it for it in self.allocations if it.request.preemptible}
        assert self.running == Counter(allocation.group for allocation in self.allocations)
        assert self.free_cores == sum(node.free.cores for node in self.nodes.values())
        for node in self.nodes.values():
            self._validate_node(node)
        self.free_nodes.validate(self.nodes.values())

    def _validate_node(self, node: Node) -> None:
        left, cores, usages = node.total.copy(), node.unowned_cores, {}
        for allocation in self.allocations:
            for usage, owned in zip(allocation.usages, allocation.owned_cores, strict=True):
                if usage.node is node:
                    left.take(usage)
                    assert not cores & owned, f"rank {node.rank}: a core is allocated twice"
                    cores |= owned
                    usages[allocation.prefetch_queue[0].job_id] = usage
        free = node.free
        mem = free.mem + node.foreign_mem
        assert (left.cores, left.mem, left.gpus) == (free.cores, mem, free.gpus), "an allocation leaked"
        assert min(left.cores, left.mem, *left.gpus) >= 0, f"rank {node.rank} is overallocated"
        assert cores == (1 << node.inventory.cores) - 1, f"rank {node.rank}: a core is lost"
        assert usages == node.usage_by_job

    def _open(
        self, member: Member, request: ResourceRequest, usages: list[NodeUsage], group: int | None, at: float
    ) -> Allocation:
        allocation = Allocation([member], request, group, usages, [], (), at, request.walltime, self.serial)
        self.serial += 1
        self.allocations.add(allocation)
        self.allocation_of[member.job_id] = allocation
        self.running[group] += 1
        if request.preemptible:
            self.preemptible.add(allocation)
        for usage in usages:
            usage.node.free.take(usage)
            usage.node.usage_by_job[member.job_id] = usage
            self.free_cores -= usage.cores
            self.free_nodes.shrunk(usage.node, bool(usage.gpu_shares))
        return allocation

    def _close(self, allocation: Allocation, job_id: int) -> None:
        self.allocations.remove(allocation)
        if self.preemptible:
            self.preemptible.discard(allocation)
        self.running[allocation.group] -= 1
        if not self.running[allocation.group]:
            self.running.pop(allocation.group)
        for usage, owned in zip(allocation.usages, allocation.owned_cores, strict=True):
            node = usage.node
            if self.has(node):
                node.free.give_back(usage)
                node.unowned_cores |= owned
                del node.usage_by_job[job_id]
                self.free_cores += usage.cores
                self.free_nodes.grown(node, bool(usage.gpu_shares))

    def _choose_layout(self, request: ResourceRequest) -> Layout | None:
        layout = choose_layout(request, self.nodes.values())
        if layout and layout.oversubscribed:
            # The first worker to come must not get all the tasks of a job that several can hold.
            later = self.future.layout(request)
            return None if later and not later.oversubscribed else layout
        return layout

    def _choose_allocatable_layout(self, request: ResourceRequest) -> Layout | None:
        layout = self.layout(request)
        allocatable = (node.allocatable for node in self.nodes.values())
        return layout if layout and place(layout, allocatable) else None

    def _forget_layouts(self) -> None:
        self.layout.cache_clear()
        self.allocatable_layout.cache_clear()
