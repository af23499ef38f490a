"""A job's life: the table of transitions, and the only functions that change a job.

    RESERVED -> QUEUED -> [PENDING] -> DISPATCHED -> RUNNING -> [CLEANUP] -> DONE
                  ^----------- given back, retried or requeued -----'

Each function saves the job and adds the change to the feed, so that both are part of this round's commit.
"""

import errno
import time
from collections.abc import Iterable, Sequence

from lwj.errors import LwjError
from lwj.job import outcome, states
from lwj.job.totals import totals
from lwj.limits import EVENTS_PER_JOB
from lwj.messages.launch import GpuUse, NodeAllocation
from lwj_broker.core.rounds import Rounds
from lwj_broker.job.feed import ChangeFeed
from lwj_broker.job.model import (
    STOP_REASONS,
    Attempt,
    EngineProgress,
    Event,
    Fields,
    Job,
    Phase,
    Result,
    Spec,
    StopCause,
)
from lwj_broker.job.queue import JobQueue
from lwj_broker.job.retries import RetryPolicy, after_stop
from lwj_broker.job.table import JobTable

RESERVED, QUEUED, PENDING, DISPATCHED, STARTING, SUSPENDED, RUNNING, CLEANUP, DONE = Phase

# An executor may report several steps at once, and an attempt may end at any step.
TRANSITIONS = {
    RESERVED: {QUEUED, DONE},
    QUEUED: {PENDING, DISPATCHED, STARTING, DONE},
    PENDING: {STARTING, SUSPENDED, RUNNING, CLEANUP, QUEUED, DONE},
    DISPATCHED: {SUSPENDED, RUNNING, CLEANUP, QUEUED, DONE},
    STARTING: {SUSPENDED, RUNNING, CLEANUP, QUEUED, DONE},
    SUSPENDED: {RUNNING, CLEANUP, QUEUED, DONE},
    RUNNING: {CLEANUP, QUEUED, DONE},
    CLEANUP: {QUEUED, DONE},
    DONE: set(),
}


class BadTransitionError(AssertionError):
    """A bug in the broker. The job is left in its phase."""


class Lifecycle:
    def __init__(
        self, table: JobTable, queue: JobQueue, feed: ChangeFeed, retries: RetryPolicy, rounds: Rounds
    ) -> None:
        self.table = table
        self.queue = queue
        self._feed = feed
        self._retries = retries
        self._rounds = rounds

    # Into the queue.

    def add(
        self,
        fields: Fields,
        phase: Phase,
        indexes: Sequence[int] | None = None,
        lines: Sequence[str] | None = None,
        token: bytes | None = None,
    ) -> Spec:
        """Record the jobs of a submission, reserved or queued."""
        spec = self.table.add(fields, phase, indexes, lines, token)
        self._feed.pending.added.append((spec, phase))
        if phase is QUEUED:
            self.queue.enter(spec.ids, spec)
        return spec

    def note_reruns(self, old: Iterable[range], new: range) -> None:
        """The jobs that were just added repeat these, in order."""
        first = new.start
        for span in old:
            self.table.reruns.add(span, first)
            first += len(span)
        self._feed.pending.has_reruns = True

    def enqueue(self, job: Job) -> None:
        self._move(job, QUEUED)
        self.queue.enter([job.id], job.spec)

    def resume(self) -> None:
        """Take up the jobs that an earlier broker left. The executors then find theirs among the active."""
        self.table.load_active()
        for ids, spec in self.table.queued():
            self.queue.enter(ids, spec)

    # What executors report.

    def allocate(
        self,
        job: Job,
        phase: Phase,
        allocation: tuple[NodeAllocation, ...] = (),
        hosts: tuple[str, ...] = (),
        gpus: tuple[str, ...] = (),
        follows: int | None = None,
        engine: EngineProgress | None = None,
    ) -> None:
        """An executor has taken the job out of the queue."""
        self._move(job, phase)
        attempt = job.attempt
        attempt.allocation, attempt.hosts, attempt.gpus = allocation, hosts, gpus
        attempt.follows, attempt.engine = follows, engine
        self.table.active[job.id] = job

    def start(self, job: Job, phase: Phase, starting_time: float | None, running_time: float | None) -> None:
        self._move(job, phase)
        attempt = job.attempt
        attempt.starting_time, attempt.running_time, attempt.follows = starting_time, running_time, None

    def fail_task(self, job: Job, task: int, status: int) -> None:
        """The job's other tasks run on."""
        known = job.attempt.failed_tasks
        if (task, status) not in known and len(known) <= outcome.FAILED_TASKS_NAMED:
            job.attempt.failed_tasks = (*known, (task, status))
            self._move(job, job.phase)

    def sample(self, job: Job, uses: Iterable[GpuUse]) -> None:
        """These come each second, so they are neither saved nor published."""
        job.gpu_samples = {**(job.gpu_samples or {}), **{(use.rank, use.gpu): use for use in uses}}

    def abort(self, job: Job, reason: str | None, lost_at: float | None = None) -> None:
        """Some ranks bring the job down. With `lost_at` it counts as begun, so it cannot be given back."""
        job.attempt.abort_reason = reason
        job.attempt.starting_time = job.attempt.starting_time or lost_at
        self._move(job, job.phase)

    def track(self, job: Job, engine: EngineProgress, result: Result | None = None) -> None:
        """The job has got further on its engine."""
        job.attempt.engine, job.attempt.result = engine, result
        self._move(job, job.phase)

    def locate(
        self, job: Job, hosts: Sequence[str], gpus: Sequence[str], completing_time: float | None
    ) -> None:
        """An engine tells where the attempt ran, and until when, only at its end."""
        attempt = job.attempt
        attempt.hosts, attempt.gpus, attempt.completing_time = tuple(hosts), tuple(gpus), completing_time
        self._move(job, job.phase)

    def clean_up(self, job: Job, completing_time: float, result: Result | None) -> None:
        """The tasks have exited. `result` is known if all have, and is kept if no attempt will follow."""
        self._move(job, CLEANUP)
        attempt = job.attempt
        attempt.completing_time = completing_time
        if result and not attempt.stop and not self._retries.wants_another(job, result):
            attempt.result = result

    def give_back(self, job: Job) -> None:
        """The attempt has not begun and never will, so it does not count."""
        given_back = job.attempt
        del self.table.active[job.id]
        job.attempt = Attempt(job.attempt.number)
        self.enqueue(job)
        if given_back.stop is StopCause.CANCEL:
            self.cancel_unstarted(job, given_back.stop_reason)

    def finish(self, job: Job, result: Result, completing_time: float | None, end_time: float) -> None:
        """The attempt is over. The job ends with it, unless it is to run again."""
        attempt = job.attempt
        if attempt.stop:
            result = after_stop(result, attempt.stop, attempt.stop_reason)
        if job.gpu_samples:  # If its shell was lost, they are all that is known.
            result = result._replace(gpu_uses=result.gpu_uses or tuple(job.gpu_samples.values()))
            job.gpu_samples = None
        attempt.result, attempt.end_time, attempt.follows = result, end_time, None
        attempt.completing_time = attempt.completing_time or completing_time
        del self.table.active[job.id]
        self._feed.pending.ended_attempts.append((job, attempt))
        if result.outcome != outcome.SUCCEEDED and (again := self._retries.next_attempt(job, result)):
            self.table.add_attempt(job.id, attempt)
            job.past_attempts += (attempt,)
            job.attempt = Attempt(attempt.number + 1)
            job.retries_used, job.losses = again.retries_used, again.losses
            if again.changes:
                job.overrides, job.spec = _revised(job, again.changes, is_waiting=True)
            self.enqueue(job)
        else:
            self._end(job)

    # What users, gates and the instance decide.

    def signal(self, job: Job, number: int, name: str, *, interrupts: bool) -> None:
        self.queue.executor_of(job.spec).signal(job, number)
        if interrupts:
            job.attempt.stop = job.attempt.stop or StopCause.KILL
        self.note(job, "signalled", name)

    def stop(self, job: Job, cause: StopCause, number: int | None, reason: str | None = None) -> None:
        """Interrupt an active job with a signal. Without one, the caller sees to its end."""
        if cause.outranks(job.attempt.stop):
            job.attempt.stop, job.attempt.stop_reason = cause, reason
            self.note(job, "stopping", reason or STOP_REASONS[cause])
        if number:
            self.queue.executor_of(job.spec).stop(job, number)

    def end_unstarted(self, job: Job, ending: str, reason: str) -> None:
        """Cancel or fail a job that no executor has."""
        self.queue.withdraw(job)
        state = states.CANCELLED if ending == outcome.CANCELLED else states.FAILED
        job.attempt.result, job.attempt.end_time = (
            Result(ending, outcome.NEVER_RAN, state, reason),
            time.time(),
        )
        self._end(job)

    def cancel_unstarted(self, job: Job, reason: str | None = None) -> None:
        """For its user, unless there is another `reason`."""
        job.attempt.stop, job.attempt.stop_reason = StopCause.CANCEL, reason
        self.end_unstarted(job, outcome.CANCELLED, reason or outcome.CANCELLED_BY_USER)

    def preview(self, job: Job, changes: Fields) -> tuple[Fields, Spec]:
        """The overrides and the spec that `update` would give the job. Raises `LwjError` if it cannot."""
        if job.is_active:
            self.queue.executor_of(job.spec).check_update(job)
        return _revised(job, changes, is_waiting=job.phase <= QUEUED)

    def update(self, job: Job, changes: Fields) -> None:
        """Change fields, by key. A queued job takes its place anew."""
        revised = self.preview(job, changes)
        if job.phase is QUEUED:
            self.queue.withdraw(job)
        job.overrides, job.spec = revised
        self._move(job, job.phase)
        if job.phase is QUEUED:
            self.queue.enter([job.id], job.spec)
        elif job.is_active:
            self.queue.executor_of(job.spec).update(job, changes)

    def note(self, job: Job, name: str, detail: str = "") -> None:
        """Add an event to the job's history."""
        job.events = (*job.events, Event(time.time(), name, detail))[-EVENTS_PER_JOB:]
        self._move(job, job.phase)

    def add_errors(self, job: Job, errors: Sequence[str]) -> None:
        """Something went wrong after the job's end."""
        job.attempt.result = job.result._replace(errors=(*job.result.errors, *errors))
        self._move(job, DONE)

    def purge(self, job: Job) -> None:
        if not job.has_ended:
            raise LwjError(f"job {job.id} is {job.state}; cancel it or wait for it first", errno.EBUSY)
        self.table.remove(job)
        self._feed.pending.purged.append(job)

    def _move(self, job: Job, phase: Phase) -> None:
        before = job.phase
        if phase is not before and phase not in TRANSITIONS[before]:
            raise BadTransitionError(
                f"job {job.id} cannot go from {before.name} to {phase.name}: {job.attempt}"
            )
        job.phase = phase
        self.table.unwritten[job.id] = job
        transitions = self._feed.pending.transitions
        if not transitions:
            self._rounds.wake()
        transitions.append((job, before, phase))

    def _end(self, job: Job) -> None:
        self._move(job, DONE)
        self.table.open_count -= 1
        self._feed.pending.ended.append(job)


def _revised(job: Job, changes: Fields, *, is_waiting: bool) -> tuple[Fields, Spec]:
    overrides = {**job.overrides, **changes}
    if is_waiting and any(key.startswith("opts.") for key in changes):
        overrides |= totals({**job.submission.fields, **overrides})
    return overrides, job.submission.overridden(job.id, overrides)
