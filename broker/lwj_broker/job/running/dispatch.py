"""From the queue to the shells: the last gate, where jobs wait for resources and are then dispatched."""

import time
from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Sequence

from lwj.errors import LwjError
from lwj.job import states
from lwj.messages.launch import NodeAllocation, Revoke
from lwj.units import from_thousandths
from lwj_broker.core.rounds import Rounds
from lwj_broker.job.gates.steps import Steps
from lwj_broker.job.job import Job
from lwj_broker.job.manager import Fields, JobManager
from lwj_broker.job.running import bypass
from lwj_broker.job.running.prefetch import PrefetchQueues
from lwj_broker.job.running.start_requests import StartRequestWriter
from lwj_broker.launch.launcher import Launcher
from lwj_broker.sched.request import ResourceRequest
from lwj_broker.sched.scheduler import Scheduler


class Dispatcher:
    def __init__(
        self, manager: JobManager, scheduler: Scheduler, launcher: Launcher, rounds: Rounds, *, sched: bool
    ) -> None:
        self._manager = manager
        self._table = manager.table
        self._scheduler = scheduler
        self._launcher = launcher
        self._sched = sched
        self.is_halted = False
        self.pause: LwjError | None = None  # Why nothing is dispatched for now.
        self.awaits_shells = False  # Nothing is dispatched until it is known what they hold.
        self.start_requests = StartRequestWriter()
        self._queues = PrefetchQueues()
        self._unscheduled: OrderedDict[int, None] = OrderedDict()
        self._steps = Steps(manager, scheduler, launcher)
        manager.gates.append(self)
        rounds.to_decide(self._dispatch_all)

    def halt(self) -> None:
        """Start request nothing more, for the instance is ending."""
        self.is_halted = True

    def allocates(self, job: Fields) -> bool:
        """Whether the job goes through the scheduler."""
        return self._sched and not (job.get("immediate") or "inside" in job or "R_lite" in job)

    def has_only_placeholders(self) -> bool:
        return all(node.inventory.placeholders for node in self._scheduler.nodes.values())

    def check(self, job: Fields) -> None:
        if "engine" in job:
            return  # Only the engine knows what it can hold.
        if self.allocates(job):
            self._scheduler.check(ResourceRequest.of(job))
        else:
            self._place_unscheduled(job)

    def can_hold(self, job: Fields) -> bool:
        try:
            self.check(job)
        except LwjError:
            return False
        return True

    def most_memory(self, job: Fields, wanted: int) -> int:
        """So many bytes for each task, or as near to it as the nodes can hold."""

        def is_too_much(mem: int) -> bool:
            return not self.can_hold({**job, "opts.mem": mem})

        if not is_too_much(wanted):
            return wanted
        return bisect_left(range(1, wanted), True, key=is_too_much) or wanted

    def parent_of(self, job: Fields) -> Job:
        parent = self._table.get(job["inside"])
        if not parent.is_dispatched or parent.state == states.SUBMITTED:
            raise LwjError(f"job {parent.id} is {parent.state}; --jobid needs one that is running")
        return parent

    def keep(self, ids: Sequence[int], fields: Fields) -> bool:
        if not self.allocates(fields):
            self._unscheduled.update(dict.fromkeys(ids))
            return True
        group = fields.get("array")
        if group and "max-running" in fields:
            self._scheduler.limit(group, fields["max-running"])
        self._scheduler.enqueue(ids, ResourceRequest.of(fields), fields.get("priority", 0), group)
        return True

    def withdraw(self, job: Job) -> None:
        self._unscheduled.pop(job.id, None)
        self._scheduler.withdraw(job.id)

    def reason(self, job: Job) -> str | None:
        if "follows" in job.own:
            return f"next after job {job.own['follows']}"
        if self.pause:
            return str(self.pause)
        is_elsewhere = job.id in self._unscheduled or "engine" in job.spec.fields
        return None if is_elsewhere else self._scheduler.explain(job.id)

    def recall(self, job: Job) -> None:
        """Ask for a start request back. If the job has not started, it will be queued again."""
        if job.id not in self._queues.recalled:
            self._queues.recalled.add(job.id)
            self._launcher.order(job.ranks, Revoke(job.id))

    def adopt(self, job: Job, after: int | None) -> None:
        """Allocate again what an earlier broker dispatched.

        A job that waits `after` another is asked back.
        """
        fields = job.spec.fields | job.own
        if "inside" in fields:
            self._steps.add(job)
        elif self.allocates(fields):
            group = fields.get("array")
            started = fields.get("running-time", time.time())
            self._scheduler.adopt(
                job.id,
                ResourceRequest.of(fields),
                job.allocation,
                started,
                fields.get("priority", 0),
                group,
                after,
            )
        if after is not None:
            self.recall(job)

    def release(self, job: Job, ran_for: float | None) -> None:
        """No shell has the job any more."""
        del self._table.dispatched[job.id]
        self._queues.leave(job, ran_for)
        if self._steps.by_parent:
            self._steps.release(job)
        else:
            self._scheduler.release(job.id, time.time())

    def _dispatch_all(self) -> None:
        if self.is_halted or self.pause or self.awaits_shells:
            return
        table, scheduler = self._table, self._scheduler
        while self._unscheduled:
            job_id, _ = self._unscheduled.popitem(last=False)
            self._dispatch_unscheduled(table.get(job_id))
        for job_id, allocation in scheduler.schedule(time.time()):
            job = table.get(job_id)
            self._dispatch(job, allocation)
            self._manager.move(job, states.RUNREQUEST)
            self._queues.begin(job)
        for job_id in scheduler.recall():
            self.recall(table.dispatched[job_id])
        for tail in self._queues.open_tails():
            if (
                tail.id not in self._steps.by_parent
                and (prefetched_id := scheduler.prefetch(tail.id)) is not None
            ):
                prefetched_job = table.get(prefetched_id)
                prefetched_job.own["follows"] = tail.id
                self._dispatch(prefetched_job, tail.allocation)
                table.save(prefetched_job)
                self._queues.append(tail, prefetched_job)

    def _dispatch_unscheduled(self, job: Job) -> None:
        fields = job.fields
        try:
            allocation = self._place_unscheduled(fields)
        except LwjError as error:
            self._manager.end_unstarted(job, states.FAILED, str(error))
            return
        if "inside" in fields:
            self._steps.add(job)
            for prefetched_job in self._queues.prefetched_behind(self.parent_of(fields)):
                self.recall(prefetched_job)
        self._dispatch(job, allocation)
        self._manager.move(job, states.STARTING)

    def _place_unscheduled(self, job: Fields) -> tuple[NodeAllocation, ...]:
        if "inside" in job:
            return bypass.inside(self.parent_of(job))
        if "R_lite" in job:
            return bypass.from_r_lite(job["R_lite"], job["ntasks"], self._scheduler.nodes)
        return self._scheduler.place_unscheduled(ResourceRequest.of(job))

    def _dispatch(self, job: Job, allocation: tuple[NodeAllocation, ...]) -> None:
        job.own["seats"] = allocation
        if allocation[0].shares and not job.get("opts.gpus-per-task"):
            # What share `--gpu-mem` comes to depends on the GPUs.
            job.own["ngpus"] = from_thousandths(
                sum(sum(node_allocation.shares) for node_allocation in allocation)
            )
        self._table.dispatched[job.id] = job
        self._launcher.order(job.ranks, self.start_requests.write(job))
