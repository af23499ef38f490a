"""What this instance holds and wants of a rank's GPUs, for the other instances on that host."""

import math
import operator
import time
from collections.abc import Callable, Iterator

from lwj.units import MILLI
from lwj_broker.job.feed import Changes
from lwj_broker.resource.box.notices import Holding
from lwj_broker.resource.box.usage_log import Used
from lwj_broker.resource.questions import Load
from lwj_broker.sched.pool import Allocation
from lwj_broker.sched.resources import Node, NodeUsage
from lwj_broker.sched.scheduler import Scheduler


class Loads:
    preempt: Callable[[int, str], object]  # Takes a job, and for whom.

    def __init__(self, scheduler: Scheduler, min_run_time: float) -> None:
        self._scheduler = scheduler
        self._min_run_time = min_run_time
        self._began = time.time()  # An earlier broker has accounted for the time before.
        self._of_ended: dict[int, Used] = {}  # By rank, for those whose loads have been asked for.
        self._told: dict[int, Used] = {}

    def of(self, rank: int, *, wants_more: bool) -> Load:
        node, holdings = self._scheduler.nodes[rank], self.holdings(rank)
        target = sum(len(holding.gpus) for holding in holdings) + (self._usable(node) if wants_more else 0)
        most = len(node.gpu_sizes) if node.max_gpus is None else node.max_gpus
        return Load(holdings, self._scheduler.demand.gpu_jobs, min(target, most))

    def take_usage(self, rank: int) -> Used:
        """Since the last call."""
        node, now = self._scheduler.nodes[rank], time.time()
        gpu_seconds, core_seconds = self._of_ended.setdefault(rank, Used())
        for allocation, usage in self._on_gpus(rank):
            seconds = now - max(allocation.started, self._began)
            gpu_seconds += seconds * sum(units / node.gpu_sizes[gpu] for gpu, units in usage.gpu_shares)
            core_seconds += seconds * usage.cores / MILLI
        told = self._told.get(rank, Used())
        # A job that has ended counts for a little less than it did while it ran.
        total = self._told[rank] = Used(*map(max, told, (gpu_seconds, core_seconds)))
        return Used(*map(operator.sub, total, told))

    def holdings(self, rank: int) -> list[Holding]:
        gpus = self._scheduler.nodes[rank].inventory.gpus
        merged: list[Holding] = []
        for allocation, usage in self._on_gpus(rank):
            started = allocation.started
            holding = Holding(
                sorted({gpus[index].uuid or gpus[index].name for index, _ in usage.gpu_shares}),
                started,
                started + allocation.walltime if allocation.walltime else None,
                started + self._min_run_time if allocation.request.preemptible else None,
                allocation.is_stopping,
            )
            for other in [each for each in merged if not set(each.gpus).isdisjoint(holding.gpus)]:
                merged.remove(other)
                holding = _merged(holding, other)
            merged.append(holding)
        return merged

    def vacate(self, rank: int, gpu: int, user: str) -> None:
        """The jobs there may have changed since the others were told of them."""
        there = [it for it, usage in self._on_gpus(rank) if gpu in dict(usage.gpu_shares)]
        latest = time.time() - self._min_run_time
        if all(it.request.preemptible and it.started <= latest for it in there):
            for allocation in there:
                self.preempt(allocation.holder.job_id, f"the fair share of {user}")

    def hear(self, changes: Changes) -> None:
        for job, attempt in changes.ended_attempts if self._of_ended else ():
            if (
                attempt.gpus
                and attempt.starting_time
                and attempt.end_time
                and not job.spec.bypasses_scheduler
            ):
                seconds = max(attempt.end_time - max(attempt.starting_time, self._began), 0)
                for node in attempt.allocation:
                    if before := self._of_ended.get(node.rank):
                        gpus = sum(node.shares) / MILLI or len(node.all_gpus())
                        cores = node.ntasks * job.spec.request.cores / MILLI
                        self._of_ended[node.rank] = Used(
                            before.gpu_seconds + seconds * gpus, before.core_seconds + seconds * cores
                        )

    def _on_gpus(self, rank: int) -> Iterator[tuple[Allocation, NodeUsage]]:
        return (pair for pair in self._scheduler.allocations_on(rank) if pair[1].gpu_shares)

    def _usable(self, node: Node) -> int:
        """How many more GPUs the waiting jobs could use, with the cores and the memory that are free."""
        free, gpus = node.free.copy(), 0.0
        for request, count in self._scheduler.demand.of_next():
            if not request.gpus:
                continue
            is_oversubscribed = not request.cores_stated and request.ntasks * request.cores > node.total.cores
            tasks = min(count * request.ntasks, free.capacity(request._replace(gpus=None), is_oversubscribed))
            if len(self._scheduler.nodes) == 1:
                tasks -= tasks % request.ntasks
            for gpu, units in node.suitable(request.gpus)[:1]:
                gpus += tasks * request.gpus.per_task * units / node.gpu_sizes[gpu]
                free.take(NodeUsage(node, tasks, tasks * request.cores, tasks * request.mem, ()))
        return math.ceil(gpus)


def _merged(one: Holding, other: Holding) -> Holding:
    return Holding(
        sorted({*one.gpus, *other.gpus}),
        min(one.since, other.since),
        _later(one.end, other.end),
        _later(one.preemptible_at, other.preemptible_at),
        one.is_stopping and other.is_stopping,
    )


def _later(one: float | None, other: float | None) -> float | None:
    """None stands for never."""
    return None if one is None or other is None else max(one, other)
