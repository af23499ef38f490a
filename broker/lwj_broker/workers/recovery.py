"""What becomes of a worker's jobs when its link returns, and when it does not.

Whatever was under way on a link that dropped is taken as lost, in both directions. The worker comes back
with a new broker, whose shell says what it holds and repeats its reports. So a dropped link, a restart of
either broker and the death of the worker's shell all end in the same `square`.
"""

import signal
import time
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping

from lwj.messages.launch import Abort, Ended, Hello, Revoked, ShellId, Signal
from lwj.messages.packing import Message
from lwj_broker.executors.fences import Fences
from lwj_broker.executors.recovery import Recovery, has_begun, is_known_unbegun, still_allocated
from lwj_broker.executors.shell import ShellExecutor
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.job.model import Job, StopCause
from lwj_broker.launch.launcher import Launcher, hears
from lwj_broker.workers.roster import Worker


class WorkerRecovery:
    on_cleared: Callable[[int], object]  # With the rank on which the last stray job has died.

    def __init__(
        self,
        lifecycle: Lifecycle,
        shells: ShellExecutor,
        recovery: Recovery,
        fences: Fences,
        launcher: Launcher,
    ) -> None:
        self._lifecycle = lifecycle
        self._active = lifecycle.table.active
        self._shells = shells
        self._recovery = recovery
        self._fences = fences
        self._launcher = launcher
        self._aborted: set[tuple[int, int]] = set()
        self._given_up: set[tuple[int, int, int]] = set()  # Each is a rank, a job and an attempt.
        # By rank, the attempts that still run there with no allocation.
        self.strays: dict[int, set[tuple[int, int]]] = {}

    def jobs_by_rank(self) -> defaultdict[int, list[Job]]:
        jobs: defaultdict[int, list[Job]] = defaultdict(list)
        for job in self._active.values():
            for node in job.attempt.allocation:
                if (node.rank, job.id, job.attempt.number) not in self._given_up:
                    jobs[node.rank].append(job)
        return jobs

    def square(self, worker: Worker, hello: Hello, unheard: Container[int]) -> None:
        """Call this once the scheduler has the worker's node, and before it records the new shell."""
        rank, held = worker.rank, set(hello.attempts)
        jobs = {job.id: job for job in self._active.values() if rank in job.attempt.ranks}
        ours = {job.id: job for job in jobs.values() if (job.id, job.attempt.number) in held}
        queues = [[ours[job_id] for job_id in queue if job_id in ours] for queue in hello.queues]
        queued = {job.id: job for queue in queues for job in queue}
        held_somewhere = (job for job in jobs.values() if job.id in ours or len(job.attempt.allocation) > 1)
        unqueued = (job for job in held_somewhere if job.id not in queued)
        queues += [[job] for job in still_allocated(unqueued, queued.values())]
        self._launcher.answer_for_shell(rank, [])  # First, for the worker drops all orders before it.
        self._shells.readopt(queues)
        self._recovery.disown_strays(hello)
        self._await_strays(hello, {job.id: job for queue in queues for job in queue})
        for job in jobs.values():
            if job.id in ours or self._make_up_for(job, worker, hello):
                self._repeat_orders(job, rank)
        self._fences.note(hello)
        self._fences.settle(unheard)

    def give_back_or_lose(self, job: Job, worker: Worker, reason: str) -> None:
        """For a worker that has left in good order, and so has reported each job that it began."""
        if len(job.attempt.allocation) == 1 and not has_begun(job):
            self._launcher.hear(worker.rank, [Revoked(job.id, job.attempt.number)])
        else:
            self.lose(job, worker, reason, tasks_may_live=False)

    def lose(self, job: Job, worker: Worker, reason: str, *, tasks_may_live: bool) -> None:
        attempt, now = (job.id, job.attempt.number), time.time()
        ended = Ended(
            *attempt, {}, now, now, failed=True, reason=reason, lost=True, tasks_may_live=tasks_may_live
        )
        if len(job.attempt.allocation) == 1:
            self._launcher.hear(worker.rank, [ended])
            return
        # It stays active until its other ranks have reported.
        self._given_up = {each for each in self._given_up if each[1] in self._active}
        self._given_up.add((worker.rank, *attempt))
        if has_begun(job) and self._launcher.has_ended_on(worker.rank, *attempt):
            return
        self._lifecycle.abort(job, reason, lost_at=now)
        self._launcher.hear(worker.rank, [Abort(*attempt), ended])

    def abandon(self, job: Job, worker: Worker, reason: str) -> None:
        """Nothing will stop its tasks while the worker is cut off, so no attempt may follow."""
        if job.attempt.stop is StopCause.REQUEUE or job.retries_used < job.spec.retries:
            self._lifecycle.stop(job, StopCause.CANCEL, None)
        self.lose(job, worker, reason, tasks_may_live=True)

    def forget_strays(self, rank: int) -> None:
        self.strays.pop(rank, None)
        self._launcher.unmerged_listeners.pop(rank, None)

    @hears(Abort)
    def _note_abort(self, report: Abort) -> None:
        self._aborted = {each for each in self._aborted if each[0] in self._active}
        self._aborted.add((report.job, report.attempt))

    def _await_strays(self, hello: Hello, adopted: Mapping[int, Job]) -> None:
        """A job that was given up here ends with its other ranks, and a step's parent may have ended."""
        rank, unended = hello.rank, {job for queue in hello.queues for job in queue}
        allocated = {
            (job.id, job.attempt.number)
            for job in adopted.values()
            if (job.spec.parent or job.id) in adopted
            and (rank, job.id, job.attempt.number) not in self._given_up
        }
        self.forget_strays(rank)
        latest = dict(hello.attempts)  # An earlier attempt may still wait to be acknowledged.
        if strays := {(job, latest[job]) for job in unended} - allocated:
            self.strays[rank] = strays
            self._launcher.unmerged_listeners[rank] = self._cross_off_strays

    def _cross_off_strays(self, rank: int, reports: Iterable[Message]) -> None:
        self.strays[rank] -= {
            (each.job, each.attempt) for each in reports if isinstance(each, Ended | Revoked)
        }
        if not self.strays[rank]:
            self.forget_strays(rank)
            self.on_cleared(rank)

    def _make_up_for(self, job: Job, worker: Worker, hello: Hello) -> bool:
        """The shell does not have this job. Returns whether it has been sent again."""
        rank, former = worker.rank, worker.shell_id
        is_survivor = hello.continues(former)
        if has_begun(job) or not (is_survivor or is_known_unbegun(job, rank, hello.cleared)):
            has_rebooted = former is not None and former.boot != ShellId(*hello.shell).boot
            reason = f"the job shell of {worker.inventory.label} died"
            reason = f"{worker.inventory.label} was rebooted" if has_rebooted else reason
            is_dead = is_survivor or has_rebooted or rank in hello.cleared
            self.lose(job, worker, job.attempt.abort_reason or reason, tasks_may_live=not is_dead)
        elif len(job.attempt.allocation) == 1:
            self._launcher.hear(rank, [Revoked(job.id, job.attempt.number)])
        elif job.spec.parent and job.spec.parent not in self._active:
            reason = f"job {job.spec.parent} ended while {worker.inventory.label} was out of reach"
            self.lose(job, worker, reason, tasks_may_live=False)
        elif worker.inventory.has_real_gpus and job.attempt.gpus:
            # The shell has unlocked them, so another instance may have them by now.
            reason = f"the link to {worker.inventory.label} dropped as the job started"
            self.lose(job, worker, reason, tasks_may_live=False)
        else:
            self._launcher.start_again([rank], self._shells.start_requests.write(job))
            return True
        return False

    def _repeat_orders(self, job: Job, rank: int) -> None:
        self._shells.repeat_orders(job, [rank])
        if job.attempt.abort_reason or (job.id, job.attempt.number) in self._aborted:
            self._launcher.order([rank], Signal(job.id, signal.SIGTERM, then_kill=True))
