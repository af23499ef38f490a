"""What becomes of a worker's jobs when its link returns, and when it does not.

Whatever was under way on a link that dropped is taken as lost, in both directions. The worker comes back
with a new broker, whose shell says what it holds and repeats its reports. So a dropped link, a restart of
either broker and the death of the worker's shell all end in the same `square`.
"""

import signal
import time
from collections import defaultdict
from collections.abc import Callable, Container

from lwj.messages.launch import Abort, Ended, Hello, Revoked, ShellId, Signal
from lwj_broker.executors.fences import Fences
from lwj_broker.executors.recovery import Recovery, has_begun, is_known_unbegun
from lwj_broker.executors.shell import ShellExecutor
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.job.model import Job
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
        self.strays: dict[int, set[tuple[int, int]]] = {}  # By rank, the attempts that it was given up with.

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
        queued = {job.id for queue in queues for job in queue}
        spanning = [
            [job] for job in jobs.values() if len(job.attempt.allocation) > 1 and job.id not in queued
        ]
        self._shells.readopt(queues + spanning)
        self._launcher.answer_for_shell(rank, [])
        unended = self._recovery.disown_strays(hello)
        self.strays.pop(rank, None)
        if strays := {attempt for attempt in held if attempt[0] in unended}:
            self.strays[rank] = strays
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
        self._lifecycle.abort(job, reason, lost_at=now)
        self._launcher.hear(worker.rank, [Abort(*attempt), ended])

    @hears(Abort)
    def _note_abort(self, report: Abort) -> None:
        self._aborted = {each for each in self._aborted if each[0] in self._active}
        self._aborted.add((report.job, report.attempt))

    @hears(Ended)
    def _note_end(self, report: Ended | Revoked) -> None:
        for rank in list(self.strays) if self.strays else ():
            self.strays[rank].discard((report.job, report.attempt))
            if not self.strays[rank]:
                del self.strays[rank]
                self.on_cleared(rank)

    @hears(Revoked)
    def _note_revocation(self, report: Revoked) -> None:
        self._note_end(report)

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
