"""The executor for this instance's nodes: it asks the scheduler where a job runs, and tells the shells."""

import time
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from errno import EHOSTUNREACH
from itertools import chain
from signal import SIGCONT, SIGTERM
from typing import Any

from lwj.errors import LwjError
from lwj.job import outcome, warning
from lwj.messages.launch import NodeAllocation, Revoke, SetWalltime, Signal
from lwj_broker.core.rounds import Rounds
from lwj_broker.executors import bypass
from lwj_broker.executors.deadlocks import Deadlocks
from lwj_broker.executors.prefetch import PrefetchQueues
from lwj_broker.executors.start_requests import StartRequestWriter
from lwj_broker.executors.steps import Steps
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.job.model import Fields, Job, Phase, Spec, StopCause
from lwj_broker.launch.launcher import Launcher
from lwj_broker.sched.scheduler import Scheduler

Allocation = tuple[NodeAllocation, ...]


class ShellExecutor:
    absent: Mapping[int, str] = {}  # By rank, the workers that are out of reach, each as a phrase.
    place_in_line: Callable[[int], str | None]

    def __init__(
        self,
        lifecycle: Lifecycle,
        scheduler: Scheduler,
        launcher: Launcher,
        start_requests: StartRequestWriter,
        steps: Steps,
        rounds: Rounds,
        *,
        sched: bool,
    ) -> None:
        self._lifecycle = lifecycle
        self._table = lifecycle.table
        self._queue = lifecycle.queue
        self._scheduler = scheduler
        self._launcher = launcher
        self.start_requests = start_requests
        self._steps = steps
        self._rounds = rounds
        self._sched = sched
        self.awaits_shells = False  # After a restart, nothing is dispatched until it is known what they hold.
        self._deadlocks = Deadlocks(self._table)
        self._prefetched = PrefetchQueues()
        self._unscheduled: OrderedDict[int, None] = OrderedDict()

    def jobs(self) -> list[Job]:
        """Those that shells have."""
        return [job for job in self._table.active.values() if job.attempt.allocation]

    def is_scheduled(self, spec: Spec) -> bool:
        """Whether such a job waits for resources of its own."""
        return self._sched and not spec.bypasses_scheduler

    def absence(self, job: Job) -> str | None:
        """Says so if one of the job's ranks is out of reach."""
        return next(filter(None, map(self.absent.get, job.attempt.ranks)), None) if self.absent else None

    def fits(self, spec: Spec) -> bool:
        """Whether the job needs no node but those of known size."""
        return bool(spec.engine) or not self.is_scheduled(spec) or self._scheduler.fits(spec.request)

    # The `Executor` interface.

    def check(self, spec: Spec) -> None:
        if self.is_scheduled(spec):
            self._scheduler.check(spec.request)
        else:
            self._place_unscheduled(spec)

    def enqueue(self, ids: Sequence[int], spec: Spec) -> None:
        if not self.is_scheduled(spec):
            self._unscheduled.update(dict.fromkeys(ids))
            return
        if spec.array and spec.max_running:
            self._scheduler.limit(spec.array, spec.max_running)
        avoided = spec.fields.get("avoided-gpus")
        request = spec.request.avoiding(avoided) if avoided else spec.request
        self._scheduler.enqueue(ids, request, spec.priority, spec.array)

    def withdraw(self, job: Job) -> None:
        self._unscheduled.pop(job.id, None)
        self._scheduler.withdraw(job.id)

    def reason(self, job: Job) -> str | None:
        if absence := self.absence(job):
            return absence
        if job.phase > Phase.PENDING:
            return None
        if job.attempt.follows:
            return f"next after job {job.attempt.follows}"
        if self._queue.pause:
            return str(self._queue.pause)
        if not (reason := self._scheduler.explain(job.id)):
            return reason
        parts = _last_preemption(job), reason, self._deadlocks.reason(job), self.place_in_line(job.id)
        return "; ".join(filter(None, parts))

    def signal(self, job: Job, number: int) -> None:
        attempt = job.attempt
        if absence := self.absence(job):
            raise LwjError(
                f"job {job.id} cannot be signalled, for {absence}; lwj cancel ends it", EHOSTUNREACH
            )
        self._launcher.order(attempt.ranks, Signal(job.id, number))
        if job.phase is Phase.SUSPENDED and number == SIGCONT:
            self._lifecycle.start(job, Phase.RUNNING, attempt.starting_time, attempt.running_time)

    def stop(self, job: Job, number: int) -> None:
        if job.phase is Phase.PENDING:
            self._recall(job)
        self._scheduler.note_stopping(job.id)
        self._launcher.order(job.attempt.ranks, Signal(job.id, number, then_kill=True))

    def check_update(self, job: Job) -> None:
        """The shells can be told of any change."""

    def update(self, job: Job, changes: Fields) -> None:
        spec = job.spec
        if "max-running" in changes and spec.array and spec.max_running and self.is_scheduled(spec):
            self._scheduler.change_limit(spec.array, spec.max_running)
        if "priority" in changes:
            self._scheduler.reprioritize(job.id, spec.priority)
        if "walltime" in changes:
            self._scheduler.retime(job.id, changes["walltime"])
            self._launcher.order(job.attempt.ranks, SetWalltime(job.id, changes["walltime"]))
        if job.phase is Phase.PENDING:
            self._recall(job)

    # Allocating and releasing.

    def dispatch(self) -> None:
        """Start every job that can start now. The start requests leave after this round's commit."""
        table, scheduler = self._table, self._scheduler
        scheduler.demand.is_suspended = bool(self._queue.is_halted or self._queue.pause or self.awaits_shells)
        if scheduler.demand.is_suspended:
            return
        while self._unscheduled:
            self._start_unscheduled(table.get(self._unscheduled.popitem(last=False)[0]))
        for job_id, allocation in scheduler.schedule(time.time()):
            job = table.get(job_id)
            self._start(job, Phase.DISPATCHED, allocation)
            self._prefetched.begin(job)
        for job_id in scheduler.recall():
            self._recall(table.active[job_id])
        for job_id, urgent in scheduler.preempt() if scheduler.may_preempt else ():
            self.preempt(job_id, f"job {urgent}")
        for tail, room in self._prefetched.open_tails():
            if tail.id not in self._steps.by_parent and (ids := scheduler.prefetch(tail.id, room)):
                self._prefetch(table.get_queued(ids), tail)

    def preempt(self, job_id: int, for_whom: str) -> None:
        job = self._table.active.get(job_id)  # Its steps may be all that is left of it.
        if job and not job.attempt.stop:
            for prefetched in self._prefetched.behind(job_id):
                self._recall(prefetched)
            self._lifecycle.stop(job, StopCause.PREEMPT, _preemption_signal(job), f"preempted for {for_whom}")

    def tell_of_end(self, job: Job, own: dict[str, Any]) -> None:
        """For a start request, where nodes have a time limit."""
        if end := self._scheduler.end_of(job.attempt.ranks):
            own["allocation-end"] = end

    def release(self, job: Job, ran_for: float | None) -> None:
        """No shell has the job any more. It has no `ran_for` if it never began."""
        self._prefetched.leave(job, ran_for)
        if self._steps.by_parent:
            self._steps.release(job)
        else:
            self._scheduler.release(job.id, time.time())

    def adopt(self, job: Job, after: int | None) -> None:
        """Allocate again what an earlier broker dispatched. A job that waits `after` another is recalled."""
        spec, attempt = job.spec, job.attempt
        if spec.parent:
            self._steps.add(job)
        elif self.is_scheduled(spec):
            began = attempt.running_time or time.time()
            self._scheduler.adopt(
                job.id, spec.request, attempt.allocation, began, spec.priority, spec.array, after
            )
            if attempt.stop not in (None, StopCause.KILL):
                self._scheduler.note_stopping(job.id)
        if after is not None:
            self._recall(job)

    def readopt(self, queues: Sequence[Sequence[Job]]) -> None:
        """Allocate these prefetch queues again, now that the scheduler has a node of theirs back."""
        for job in chain.from_iterable(queues):
            self._prefetched.leave(job, None)
            self._scheduler.release(job.id, time.time())
        for queue in queues:
            for place, job in enumerate(queue):
                self.adopt(job, after=queue[place - 1].id if place else None)

    def repeat_orders(self, job: Job, ranks: Sequence[int]) -> None:
        """These may have been lost with a broker or a link."""
        if "walltime" in job.overrides:
            self._launcher.order(ranks, SetWalltime(job.id, job.overrides["walltime"]))
        if job.attempt.stop not in (None, StopCause.KILL):
            number = _preemption_signal(job) if job.attempt.stop is StopCause.PREEMPT else SIGTERM
            self._launcher.order(ranks, Signal(job.id, number, then_kill=True))

    def shut_down(self) -> None:
        """The shells that are within reach are about to be told to quit, which ends their jobs."""
        for job in self.jobs():
            if any(rank not in self.absent for rank in job.attempt.ranks):
                self._lifecycle.stop(job, StopCause.SHUTDOWN, None)

    def _start(self, job: Job, phase: Phase, allocation: Allocation) -> None:
        hosts: list[str] = []
        gpus: list[str] = []
        for node in allocation:
            # A step's parent may be on a rank that is lost.
            if known := self._scheduler.nodes.get(node.rank):
                hosts.append(known.inventory.host)
                if node.gpus:
                    mask = job.spec.fields.get("gpu-mask")
                    gpus += (known.inventory.gpu(index, mask).name for index in node.all_gpus())
        self._lifecycle.allocate(job, phase, allocation, tuple(hosts), tuple(gpus))
        self._launcher.order(job.attempt.ranks, self.start_requests.write(job))

    def _prefetch(self, jobs: Sequence[Job], tail: Job) -> None:
        place, ranks, follows = tail.attempt, tail.attempt.ranks, tail.id
        for job in jobs:
            self._lifecycle.allocate(job, Phase.PENDING, place.allocation, place.hosts, place.gpus, follows)
            self._launcher.order(ranks, self.start_requests.write(job))
            follows = job.id
        self._prefetched.extend(tail, jobs)

    def _recall(self, job: Job) -> None:
        """Ask for a start request back. If the job has not started, it will be queued again."""
        if job.id not in self._prefetched.recalled:
            self._prefetched.recalled.add(job.id)
            self._launcher.order(job.attempt.ranks, Revoke(job.id))

    def _start_unscheduled(self, job: Job) -> None:
        try:
            allocation = self._place_unscheduled(job.spec)
        except LwjError as error:
            self._lifecycle.end_unstarted(job, outcome.FAILED, str(error))
            self._rounds.repeat()  # Its end may let other jobs into the queue.
            return
        if job.spec.parent:
            if self._steps.block(job):
                return
            self._steps.add(job)
            for prefetched in self._prefetched.behind(job.spec.parent):
                self._recall(prefetched)
        self._start(job, Phase.STARTING, allocation)

    def _place_unscheduled(self, spec: Spec) -> Allocation:
        if spec.parent:
            return self._steps.place(spec)
        if "R_lite" in spec.fields:
            return bypass.from_r_lite(spec.fields["R_lite"], spec.request.ntasks, self._scheduler.nodes)
        return self._scheduler.place_unscheduled(spec.request)


def _last_preemption(job: Job) -> str | None:
    result = job.past_attempts[-1].result if job.past_attempts else None
    return result.reason if result and result.outcome == outcome.PREEMPTED else None


def _preemption_signal(job: Job) -> int:
    given = job.spec.fields.get("signal")
    return warning.parse(given)[0] if given else SIGTERM
