"""A node, and its resources: what is left of its cores, its memory and each of its GPUs."""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import NamedTuple

from lwj.limits import TASKS_PER_JOB
from lwj.resource.inventory import Inventory
from lwj.units import MILLI

from .request import GpuRequest, ResourceRequest, gpu_size

GpuShare = tuple[int, int]
"""A GPU's index, and units of it."""


class NodeUsage(NamedTuple):
    """What a job takes of one node."""

    node: "Node"
    ntasks: int
    cores: int
    mem: int
    gpu_shares: tuple[GpuShare, ...]
    """In the order of the tasks."""


class Resources:
    __slots__ = ("closed", "cores", "gpus", "mem", "node", "overused")

    def __init__(
        self, node: "Node", cores: int, mem: int, gpus: list[int], closed: frozenset[int | None]
    ) -> None:
        self.node = node
        self.cores = cores
        self.mem = mem
        self.gpus = gpus
        self.closed = closed
        """The GPUs on which nothing may start; None stands for the whole node."""
        self.overused: Mapping[int, int] = {}
        """By GPU, the units that are in use beyond those allocated. A copy is a plan, and has none."""

    def copy(self) -> "Resources":
        return Resources(self.node, self.cores, self.mem, self.gpus.copy(), self.closed)

    def within(self, other: "Resources") -> "Resources":
        """What is left in both."""
        gpus = list(map(min, self.gpus, other.gpus))
        both = Resources(self.node, min(self.cores, other.cores), min(self.mem, other.mem), gpus, self.closed)
        both.overused = self.overused
        return both

    def take(self, usage: NodeUsage) -> None:
        self.cores -= usage.cores
        self.mem -= usage.mem
        for index, units in usage.gpu_shares:
            self.gpus[index] -= units

    def give_back(self, usage: NodeUsage) -> None:
        self.cores += usage.cores
        self.mem += usage.mem
        for index, units in usage.gpu_shares:
            self.gpus[index] += units

    def is_idle(self, gpu: int) -> bool:
        return self.gpus[gpu] == self.node.gpu_sizes[gpu]

    def left_for_shares(self) -> list[int]:
        """By GPU, going by the larger of what is allocated and what is in use."""
        return [max(units - self.overused.get(gpu, 0), 0) for gpu, units in enumerate(self.gpus)]

    def gpus_in_use(self) -> list[int]:
        return [gpu for gpu, size in enumerate(self.node.gpu_sizes) if self.gpus[gpu] < size]

    def capacity(self, request: ResourceRequest, oversubscribed: bool = False) -> int:
        """How many of the job's tasks fit. Oversubscribed tasks need all the cores, however many they are."""
        if None in self.closed or (request.walltime or request.longest_run) > self.node.time_left:
            return 0
        if oversubscribed:
            tasks = request.ntasks if 0 < self.cores == self.node.total.cores else 0
        else:
            tasks = self.cores // request.cores
        if request.mem:
            tasks = min(tasks, self.mem // request.mem)
        if request.tasks_per_node:
            tasks = min(tasks, request.tasks_per_node)
        if request.gpus and tasks > 0:
            tasks = min(tasks, self.gpu_capacity(request.gpus))
        return max(tasks, 0)

    def gpu_capacity(self, wanted: GpuRequest) -> int:
        """How many tasks fit, as far as GPUs go."""
        if self.node.inventory.placeholders:
            if wanted.mask is None:
                return TASKS_PER_JOB
            return len(wanted.mask) * tasks_per_placeholder(wanted) // wanted.per_task
        left = self.left_for_shares() if self.overused and wanted.shared else self.gpus
        return sum([left[index] // units for index, units in self._offered(wanted)]) // wanted.per_task

    def usage(self, request: ResourceRequest, ntasks: int, oversubscribed: bool) -> NodeUsage:
        """What `ntasks` tasks would take of this node. They must fit."""
        cores = min(ntasks * request.cores, self.cores) if oversubscribed else ntasks * request.cores
        gpu_shares: list[GpuShare] = []
        if request.gpus and not self.node.inventory.placeholders:
            count = ntasks * request.gpus.per_task
            left = self.left_for_shares() if self.overused and request.gpus.shared else self.gpus
            for index, units in self._offered(request.gpus):
                gpu_shares += [(index, units)] * min(left[index] // units, count - len(gpu_shares))
                if len(gpu_shares) == count:
                    break
        return NodeUsage(self.node, ntasks, cores, ntasks * request.mem, tuple(gpu_shares))

    def _offered(self, wanted: GpuRequest) -> list[GpuShare]:
        """The GPUs on which a task fits, in the order to fill them: the fullest, then the earliest."""
        node, left, sizes = self.node, self.gpus, self.node.gpu_sizes
        fitting = [it for it in node.suitable(wanted) if left[it[0]] >= it[1] and it[0] not in self.closed]
        if self.overused and wanted.shared:
            usable = self.left_for_shares()
            fitting = [it for it in fitting if usable[it[0]] >= it[1]]
        if not fitting:
            return fitting
        shared, idle = [], fitting
        if wanted.shared:
            idle = [it for it in fitting if left[it[0]] == sizes[it[0]]]
            shared = [it for it in fitting if left[it[0]] < sizes[it[0]]]
            shared.sort(key=lambda it: left[it[0]] - it[1])
        if self is not node.free:
            # A plan for later should count on the GPUs that are busy anyway, and leave idle ones to others.
            idle.sort(key=lambda it: node.free.is_idle(it[0]))
        if node.max_gpus is not None:
            in_use = self.gpus_in_use()
            shared = [
                it for it in shared if it[0] in in_use[: node.max_gpus]
            ]  # The cap may have been lowered.
            allowed = max(node.max_gpus - len(in_use), 0)
            if allowed < len(idle):
                idle = sorted(idle, key=lambda it: -(sizes[it[0]] // it[1]))[:allowed]
        return shared + idle


def tasks_per_placeholder(wanted: GpuRequest) -> int:
    return MILLI // wanted.thousandths if 0 < wanted.thousandths < MILLI else 1


def _suitable(inventory: Inventory, wanted: GpuRequest) -> list[GpuShare]:
    if inventory.name:  # The submitter's mask says nothing of a worker's GPUs.
        wanted = wanted._replace(mask=None)
    return [
        (index, wanted.units(gpu))
        for index, gpu in enumerate(inventory.gpus)
        if wanted.suits(gpu) and (inventory.rank, index) not in wanted.avoided
    ]


class Node:
    def __init__(self, inventory: Inventory, max_gpus: int | None) -> None:
        self.rank = inventory.rank
        self.max_gpus = max_gpus
        self.time_left = inventory.lifetime
        self.total = Resources(self, inventory.cores * MILLI, inventory.mem, [], frozenset())
        """With no job and no block."""
        self.allocatable = self.total.copy()
        """With no job, but without what is drained or used by a foreign process."""
        self.free = self.total.copy()
        self.foreign_mem = 0
        """What other instances have reserved. It has been taken off what is free, which may be below 0."""
        self.blocks: dict[int | None, dict[str, str]] = {}
        """By GPU, or None for the node: each cause and its reason."""
        self.passing: set[tuple[int | None, str]] = set()
        self.usage_by_job: dict[int, NodeUsage] = {}
        self.unowned_cores = (1 << inventory.cores) - 1
        """A bit for each core that no job has to itself."""
        self.take_gpus(inventory)

    @property
    def reserved_mem(self) -> int:
        return self.total.mem - self.free.mem - self.foreign_mem

    def take_gpus(self, inventory: Inventory) -> None:
        """Until now the node has had none. Its jobs keep their cores and memory."""
        self.inventory = inventory
        self.gpu_sizes = [gpu_size(gpu) for gpu in inventory.gpus]
        self.suitable: Callable[[GpuRequest], list[GpuShare]] = lru_cache(64)(partial(_suitable, inventory))
        """What a task would allocate of each GPU that suits it."""
        for resources in (self.total, self.allocatable, self.free):
            resources.gpus = self.gpu_sizes.copy()

    def block(self, gpu: int | None, cause: str, reason: str | None, passing: bool = False) -> bool:
        """Set a block, or lift it if there is no reason. True if that changes what is `allocatable`."""
        causes = self.blocks.setdefault(gpu, {})
        self.passing.discard((gpu, cause))
        if reason is None:
            causes.pop(cause, None)
        else:
            causes[cause] = reason
            if passing:
                self.passing.add((gpu, cause))
        if not causes:
            del self.blocks[gpu]
        before = self.allocatable.closed
        self.free.closed = frozenset(self.blocks)
        self.allocatable.closed = frozenset(
            gpu for gpu, causes in self.blocks.items() for cause in causes if (gpu, cause) not in self.passing
        )
        return self.allocatable.closed != before

    def jobs_on(self, gpu: int | None = None) -> list[int]:
        """The jobs that hold some of a GPU, or of the node."""
        return sorted(
            job_id
            for job_id, usage in self.usage_by_job.items()
            if gpu is None or any(index == gpu for index, _ in usage.gpu_shares)
        )

    def allocated_share(self, gpu: int) -> float:
        return (self.gpu_sizes[gpu] - self.free.gpus[gpu]) / self.gpu_sizes[gpu]
