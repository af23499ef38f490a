"""The scheduler's interface: jobs come in, placements go out.

A job is *waiting* in the queue, *claiming* (allocated, while its GPUs are locked against other instances),
*running* on its allocation, or a *prefetched job* that takes over an allocation when the job before it ends.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import filterfalse

from lwj.resource.inventory import Inventory
from lwj.units import MILLI

from . import reasons
from .backfill import Backfill
from .demand import Demand, Wanted
from .diagnosis import why_waiting
from .future_nodes import FutureNodes
from .limits import Limits
from .node_allocations import Placement, unscheduled_placement
from .pauses import Pauses
from .pool import Allocation, Member, Pool
from .preemption import Preemption
from .prefetch import Prefetcher
from .queue import Bucket, Queue
from .request import GpuId, ResourceRequest
from .resources import Node, NodeUsage

# A GPU with nothing on it has some memory in use, and four quarters must still fit.
_DRIVERS_OWN_BYTES = 1 << 30


class Scheduler:
    def __init__(self) -> None:
        self.claim: Callable[[int, Placement], bool] | None = None
        """Asked before a job with GPUs starts. After False, the job waits for `confirm` or `refuse`."""
        self.unclaim: Callable[[int], object] = lambda job_id: None
        """Called when a job that waits for its GPU locks is withdrawn."""
        self.admit_memory: Callable[[int], bool] = lambda size: True
        """Asked before memory is reserved on rank 0. It may refuse only after `set_foreign_memory`."""
        self._pool = Pool()
        self._queue = Queue()
        self._limits = Limits(self._pool.running)
        self._pauses = Pauses(self._pool)
        self.demand = Demand(self._pool, self._queue, self._limits, self._pauses)
        self._prefetcher = Prefetcher(self._pool, self._queue, self._limits, self._pauses)
        self._preemption = Preemption(self._pool, self._queue, self._limits, self._pauses)
        entitled = self._preemption.entitled
        self._backfill = Backfill(self._pool, self._queue, self._limits, self._pauses, entitled)
        self.may_preempt = False
        """Whether `preempt` is worth a call."""
        self._claiming: set[int] = set()
        self._confirmed: dict[int, Placement] = {}
        self.revision = 0
        """It grows with all that may let a job start, except for the locks and turns of other instances."""
        self._changed = self._turns_changed = False
        self._now = 0.0
        self._reasons: dict[Bucket, str] = {}

    # Nodes and limits

    @property
    def nodes(self) -> Mapping[int, Node]:
        return self._pool.nodes

    @property
    def deadline(self) -> float | None:
        """The end of the batch allocation: no job starts whose walltime passes it."""
        return self._limits.deadline

    @deadline.setter
    def deadline(self, deadline: float | None) -> None:
        self._limits.deadline = deadline
        self._reconsider()

    @property
    def max_gpus(self) -> int | None:
        """The most GPUs of one node that may be allocated at once."""
        return self._pool.max_gpus

    @max_gpus.setter
    def max_gpus(self, count: int | None) -> None:
        self._pool.cap_gpus(count)
        self._reconsider()

    def add_node(self, inventory: Inventory, now: float = 0) -> None:
        """The inventory's lifetime counts from `now`."""
        self._pool.add_node(inventory, now)
        self._reconsider()

    def expect(self, future: FutureNodes) -> None:
        self._pool.expect(future)
        self._reconsider()

    def note_longest_run(self, group: int, seconds: float | None) -> None:
        """Keep the group's jobs that have no walltime off nodes that end sooner. None forgets it."""
        if seconds is None:
            del self._pool.longest_runs[group]
        else:
            self._pool.longest_runs[group] = seconds

    def take_gpus(self, inventory: Inventory) -> None:
        """Replace the inventory of a node that has no GPUs."""
        self._pool.take_gpus(inventory)
        self._reconsider()

    def remove_node(self, rank: int) -> None:
        """Forget a node. Its jobs keep what they have elsewhere until they are released."""
        self._pool.remove_node(rank)
        self._reconsider()

    def block(self, rank: int, gpu: int | None, cause: str, reason: str, passing: bool = False) -> None:
        """Start nothing new on a GPU, or on the whole node, until this cause is lifted.

        A `passing` block is a lock of another instance: a job keeps its place in the queue meanwhile.
        """
        self._note_block(self._pool.block(rank, gpu, cause, reason, passing))

    def unblock(self, rank: int, gpu: int | None, cause: str) -> None:
        self._note_block(self._pool.block(rank, gpu, cause, None, False))

    def set_foreign_memory(self, rank: int, size: int) -> bool:
        """Keep off what other instances have reserved. Returns whether that has changed."""
        if has_changed := self.nodes[rank].foreign_mem != size:
            self._pool.set_foreign_memory(rank, size)
            self._reconsider(instance_changed=False)
        return has_changed

    def note_used_memory(self, rank: int, used: Mapping[int, int]) -> None:
        """By GPU, the bytes in use. Jobs that wait for their locks have none of it yet."""
        node = self.nodes[rank]
        overused = {gpu: MILLI * (size - _DRIVERS_OWN_BYTES) for gpu, size in used.items()}
        for job_id, usage in node.usage_by_job.items():
            for gpu, units in () if self.awaits_locks(job_id) else usage.gpu_shares:
                overused[gpu] = overused.get(gpu, 0) - units
        overused = {gpu: units for gpu, units in overused.items() if units > 0}
        if overused != node.free.overused:
            node.free.overused = overused
            self._reconsider(instance_changed=False)

    def allocations_on(self, rank: int) -> Iterator[tuple[Allocation, NodeUsage]]:
        for job_id, usage in self.nodes[rank].usage_by_job.items():
            yield self._pool.allocation_of[job_id], usage

    def check(self, request: ResourceRequest) -> None:
        """Raise LwjError if even the idle instance, with nothing drained, could never hold the job."""
        future = self._pool.future
        if not (self.fits(request) or future.awaits(request)):
            raise reasons.refusal(request, future.nodes or list(self.nodes.values()))

    def fits(self, request: ResourceRequest) -> bool:
        """Whether nodes of known size can hold the job, now or once they have come."""
        return bool(self._pool.layout(request) or self._pool.future.layout(request))

    def awaits_unknown_node(self, request: ResourceRequest) -> bool:
        return self._pool.future.awaits(request) and not self.fits(request)

    def place_unscheduled(self, request: ResourceRequest) -> Placement:
        """Place a job as wreck does without a scheduler, whatever else runs."""
        return unscheduled_placement(request, list(self.nodes.values()))

    # GPUs that fail jobs

    def note_failure(self, group: int | None, gpus: Collection[GpuId]) -> list[GpuId]:
        """A job has failed at once. Returns the GPUs that are now paused for its group, and need a trial."""
        if not self._is_sweep(group):
            return []
        self._reconsider(instance_changed=False)
        return self._pauses.fail(group, gpus)

    def note_success(self, group: int | None, gpus: Collection[GpuId]) -> None:
        if group in self._pauses.failures and self._pauses.clear(group, gpus):
            self._reconsider(instance_changed=False)

    def try_once(self, group: int | None, gpu: GpuId) -> None:
        self._pauses.try_once(group, gpu)
        self._reconsider(instance_changed=False)

    def resume_gpu(self, gpu: GpuId) -> bool:
        """Lift its pauses, and tell whether it had any."""
        groups = [group for group in self._pauses.failures if gpu in self._pauses.of(group)]
        for group in groups:
            self.note_success(group, [gpu])
        return bool(groups)

    # Waiting jobs

    def enqueue(
        self, ids: Sequence[int], request: ResourceRequest, priority: int, group: int | None = None
    ) -> None:
        self._queue.add(ids, request, priority, group)
        self._changed = True

    def limit(self, group: int, max_running: int | None) -> None:
        """Limit a group's running jobs. The limit is dropped with its last job, so repeat it at `enqueue`."""
        if max_running is not None:
            self._limits.max_running[group] = max_running
        else:
            self._limits.max_running.pop(group, None)
        self._reopen(group)

    def change_limit(self, group: int, max_running: int) -> None:
        """As `limit`, with no `enqueue` to follow. After a restart, none of the group may be here."""
        self.limit(group, max_running)
        self._drop_unused_limit(group)

    def withdraw(self, job_id: int) -> bool:
        """Take a job out if `schedule` or `prefetch` has not handed it over yet."""
        self._preemption.entitled.pop(job_id, None)
        if self.awaits_locks(job_id):
            self.release(job_id, self._now)
            self.unclaim(job_id)
            return True
        run = self._queue.find(job_id)
        if run is None:
            return False
        self._queue.remove(run, job_id)
        if not run.bucket.runs:
            self._backfill.stuck.discard(run.bucket)
            self._drop_unused_limit(run.bucket.group)
        self._changed = True
        return True

    @property
    def expects_start(self) -> bool:
        """Whether a job will start with no help from a user, once other jobs or instances free resources."""
        return bool(self._claiming or self._confirmed or self._queue.first())

    def explain(self, job_id: int) -> str:
        """Why the job waits; empty if it does not."""
        if self.awaits_locks(job_id):
            return "waiting for the lock on its GPUs"
        if allocation := self._pool.allocation_of.get(job_id):
            holder = allocation.prefetch_queue[0].job_id
            return "" if holder == job_id else f"next in line for the resources of job {holder}"
        run = self._queue.find(job_id)
        if run is None:
            return ""
        if self._preemption.awaits_victims(job_id):
            return "waiting for the jobs that it has preempted to stop"
        if self._changed or self._turns_changed or run.bucket not in self._reasons:
            state = self._pool, self._queue, self._limits, self._pauses
            self._reasons[run.bucket] = why_waiting(run.bucket, *state, self._now)
        return self._reasons[run.bucket]

    def waiting(self) -> Wanted:
        return self.demand.of_all()

    def is_needed_with_others(self, rank: int) -> bool:
        """Whether a waiting job could use this node, once more nodes have come."""
        pool, node = self._pool, self.nodes[rank]
        requests = (pool.timed(bucket.request, bucket.group) for bucket in self._backfill.stuck)
        return any(
            node.allocatable.capacity(request) and not pool.layout(request) and pool.future.layout(request)
            for request in requests
        )

    def overdue(self, now: float) -> int | None:
        """A waiting job that it is too late to start, if there is one."""
        late = (it for it in self._queue if not self._limits.in_time(now + it.request.time_needed))
        return next((bucket.head.first for bucket in late), None)

    # Starting and ending

    def schedule(self, now: float) -> list[tuple[int, Placement]]:
        """Allocate every job that may start now, best first."""
        self._now = now
        if self._pool.ends:
            self._pool.count_down(now)
        started: list[tuple[int, Placement]] = []
        # `claim` may block a GPU or refuse a job, which calls for another pass.
        while self._changed or self._turns_changed:
            self.revision += self._changed
            self._changed = self._turns_changed = False
            self._reasons.clear()
            for bucket, usages in self._backfill.choices(now):
                if bucket.request.mem and not usages[0].node.rank and not self.admit_memory(usages[0].mem):
                    break
                self._start(bucket, usages, started)
            started += self._confirmed.items()
            self._confirmed.clear()
            self.may_preempt = bool(self._pool.preemptible)
        if self._preemption.entitled:
            for job_id, _ in started:
                self._preemption.entitled.pop(job_id, None)
        if self._pauses.failures:
            for group in list(filterfalse(self._is_sweep, self._pauses.failures)):
                self._pauses.forget(group)
        return started

    def preempt(self) -> list[tuple[int, int]]:
        """After `schedule`, each job to stop, with the job of higher priority that needs its room."""
        self.may_preempt = False
        victims = list(self._preemption.victims(lambda job_id: not self.awaits_locks(job_id)))
        if victims:
            self._backfill.reconsider(instance_changed=False)
        return victims

    def vacated_gpus(self, rank: int) -> frozenset[int]:
        """The GPUs of preempted jobs, until the job that needed them has locked them or cannot."""
        return frozenset(
            gpu
            for job_id, victims in self._preemption.entitled.items()
            if self._preemption.awaits_victims(job_id) or self.awaits_locks(job_id)
            for victim in victims
            for usage in victim.usages
            if usage.node.rank == rank
            for gpu, _ in usage.gpu_shares
        )

    def note_stopping(self, job_id: int) -> None:
        if allocation := self._held_by(job_id):
            allocation.is_stopping = True
            self._backfill.reconsider(instance_changed=False)

    def end_of(self, ranks: Iterable[int]) -> float | None:
        """When the first of these nodes stops running jobs, if one will."""
        if not self._pool.ends:
            return self.deadline
        ends = [self._pool.ends.get(self.nodes[rank]) for rank in ranks if rank in self.nodes]
        return min(filter(None, [self.deadline, *ends]), default=None)

    def confirm(self, job_id: int) -> bool:
        """Let the next `schedule` start a job whose GPUs are now locked. False if it was withdrawn."""
        if job_id not in self._claiming:
            return False
        self._claiming.remove(job_id)
        allocation = self._pool.allocation_of[job_id]
        allocation.started = self._now
        self._confirmed[job_id] = allocation.placement
        self._changed = True
        return True

    def refuse(self, job_id: int) -> bool:
        """Put a job that lacks the locks on its GPUs back in its place. False if it was withdrawn."""
        if not self.awaits_locks(job_id):
            return False
        allocation = self._pool.allocation_of[job_id]
        # In this order, so that its group is never empty and keeps its limit.
        self.enqueue([job_id], allocation.request, allocation.prefetch_queue[0].priority, allocation.group)
        self.release(job_id, self._now)
        return True

    def release(self, job_id: int, now: float) -> None:
        """Pass a job's allocation to the next prefetched job, or free it. A prefetched job just leaves."""
        allocation = self._pool.allocation_of.get(job_id)
        if allocation is None:
            return
        self._claiming.discard(job_id)
        self._confirmed.pop(job_id, None)
        self._pool.leave(allocation, job_id, now)
        if not allocation.prefetch_queue and allocation.group in self._limits.max_running:
            self._reopen(allocation.group)
            self._drop_unused_limit(allocation.group)
        self._backfill.note_release()
        self._changed = True

    def retime(self, job_id: int, walltime: float) -> None:
        """Note a running job's new walltime."""
        if allocation := self._held_by(job_id):
            allocation.walltime = walltime
            self._reconsider(instance_changed=False)

    def reprioritize(self, job_id: int, priority: int) -> None:
        """Note a running job's new priority."""
        if allocation := self._held_by(job_id):
            allocation.prefetch_queue[0] = Member(job_id, priority)
            self._changed = True

    def adopt(
        self,
        job_id: int,
        request: ResourceRequest,
        placement: Placement,
        started: float,
        priority: int,
        group: int | None,
        after: int | None = None,
    ) -> None:
        """Allocate what a job held before a restart, or make it the prefetched job of `after` again."""
        member = Member(job_id, priority)
        if after is not None and (allocation := self._pool.allocation_of.get(after)):
            self._pool.join(allocation, [member])
        else:
            self._pool.adopt(member, request, placement, group, started)
        self._reconsider(instance_changed=False)

    def prefetch(self, job_id: int, most: int = 1) -> range:
        """Queue the next jobs behind this one, if they have its request and group, and return their ids."""
        return self._prefetcher.prefetch(job_id, most, self._now)

    def recall(self) -> list[int]:
        """The prefetched jobs that are no longer the best choice, or that could start elsewhere now.

        The caller revokes them. One that had not started is then released, and enqueued again.
        """
        return self._prefetcher.recall(self._now)

    def validate(self) -> None:
        """Recount everything from scratch; raise AssertionError if the accounts are wrong."""
        self._pool.validate()
        self._queue.validate()
        allocated = self._pool.allocation_of
        assert not any(self._queue.find(job_id) for job_id in allocated), "an allocated job is waiting"
        assert self._claiming | self._confirmed.keys() <= allocated.keys()
        buckets = set(self._queue)
        assert self._backfill.stuck <= buckets
        groups = {*self._queue.buckets, *self._pool.running}
        assert self._limits.max_running.keys() <= groups, "a limit leaked"
        for bucket in buckets - self._backfill.stuck:
            assert bucket.listed or self._limits.is_full(bucket.group), f"job {bucket.head.first} is lost"

    def _held_by(self, job_id: int) -> Allocation | None:
        allocation = self._pool.allocation_of.get(job_id)
        return allocation if allocation and allocation.holder.job_id == job_id else None

    def _is_sweep(self, group: int | None) -> bool:
        """Jobs outside arrays count as one sweep, for as long as some of them wait for GPUs."""
        if group is None:
            return any(request.gpus for request in self._queue.buckets.get(None, ()))
        return group in self._queue.buckets or group in self._pool.running

    def awaits_locks(self, job_id: int) -> bool:
        """Whether the job is allocated, but `schedule` has yet to hand it over."""
        return job_id in self._claiming or job_id in self._confirmed

    def _start(self, bucket: Bucket, usages: list[NodeUsage], started: list[tuple[int, Placement]]) -> None:
        run = bucket.head
        job_id = run.first
        self._queue.remove(run, job_id)
        allocation = self._pool.allocate(
            Member(job_id, run.priority), bucket.request, usages, bucket.group, self._now
        )
        if self.claim and bucket.request.gpus:
            self._claiming.add(job_id)
            if not self.claim(job_id, allocation.placement):
                allocation.claimed_at = self._now
                return
            self._claiming.remove(job_id)
        started.append((job_id, allocation.placement))

    def _reopen(self, group: int | None) -> None:
        for bucket in self._queue.buckets.get(group, {}).values():
            self._queue.restore(bucket)
        self._changed = True

    def _drop_unused_limit(self, group: int | None) -> None:
        if group not in self._queue.buckets and group not in self._pool.running:
            self._limits.max_running.pop(group, None)

    def _note_block(self, is_lasting: bool) -> None:
        self._backfill.reconsider(is_lasting)
        self._changed |= is_lasting
        self._turns_changed = True

    def _reconsider(self, instance_changed: bool = True) -> None:
        self._backfill.reconsider(instance_changed)
        self._changed = True
