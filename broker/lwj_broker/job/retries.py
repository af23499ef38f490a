"""What the end of an attempt means: its outcome if lwj interrupted it, and whether another follows."""

import math
import os
import signal
import time
from typing import Any, NamedTuple

from lwj.job import outcome, states
from lwj.limits import ATTEMPTS_PER_JOB, LOSSES_PER_JOB
from lwj.units import MILLI, from_thousandths
from lwj.workers import OUT_OF_TIME
from lwj_broker.job.model import STOP_REASONS, Attempt, Fields, Job, Result, Spec, StopCause
from lwj_broker.job.queue import JobQueue

_CRASHES = (signal.SIGABRT, signal.SIGBUS, signal.SIGSEGV)


class NextAttempt(NamedTuple):
    retries_used: int
    losses: int
    changes: Fields


def after_stop(result: Result, cause: StopCause, reason: str | None = None) -> Result:
    """An attempt that lwj interrupted never succeeds, whatever its tasks return."""
    if result.outcome == outcome.SUCCEEDED and result.tasks_finished:
        return result  # The stop came too late to reach them.
    result = result._replace(exit_code=result.exit_code or outcome.INTERRUPTED)
    reason = reason or STOP_REASONS[cause]
    if cause is StopCause.KILL:
        if result.outcome == outcome.SUCCEEDED:
            return result._replace(outcome=outcome.FAILED, reason=reason)
        return result
    if cause is StopCause.PREEMPT:
        return result._replace(outcome=outcome.PREEMPTED, reason=reason)
    if cause is not StopCause.SHUTDOWN:
        return result._replace(outcome=outcome.CANCELLED, reason=reason)
    if result.outcome in (outcome.TIMEOUT, outcome.OUT_OF_MEMORY):
        return result  # It was on its way out already.
    return result._replace(outcome=outcome.LOST, state=states.FAILED, reason=reason)


def after_lost_output(result: Result) -> Result:
    """A job whose `-O` or `-E` file lacks some of its output has not succeeded."""
    for error in result.errors if result.outcome == outcome.SUCCEEDED else ():
        if (message := error.split("Error: ", 1)[-1]).startswith(outcome.OUTPUT_FILE_ERROR):
            return result._replace(outcome=outcome.FAILED, exit_code=outcome.NEVER_RAN, reason=message)
    return result


def has_failed_at_once(attempt: Attempt) -> bool:
    """Whether it ended as a job does on a bad GPU: soon, and not from a limit or somebody's signal."""
    result = attempt.result
    if not result or result.outcome != outcome.FAILED or result.state != states.COMPLETE or attempt.stop:
        return False
    has_failed_alone = (
        os.WTERMSIG(status) in _CRASHES if os.WIFSIGNALED(status) else status for status in result.statuses
    )
    return attempt.was_quick and any(has_failed_alone)


class RetryPolicy:
    def __init__(self, queue: JobQueue, lost_rank_delay: float, *, is_resumable: bool) -> None:
        """After `lost_rank_delay`, a rank that is cut off has killed its tasks."""
        self._queue = queue
        self._lost_rank_delay = lost_rank_delay
        self._is_resumable = is_resumable

    def wants_another(self, job: Job, result: Result) -> bool:
        if result.outcome == outcome.SUCCEEDED or result.is_final or job.attempt.stop is StopCause.CANCEL:
            return False
        if _is_free_of_charge(job, result):
            return True
        if _is_loss_to_requeue(job, result):
            if _was_planned(result):
                return job.attempt.number < ATTEMPTS_PER_JOB
            return job.losses + 1 < LOSSES_PER_JOB
        return job.retries_used < job.spec.retries

    def next_attempt(self, job: Job, result: Result) -> NextAttempt | None:
        if not self.wants_another(job, result):
            return None
        is_loss = _is_loss_to_requeue(job, result)
        is_retry = not is_loss and not _is_free_of_charge(job, result)
        # The next start of a resumable instance may have the ranks again that this one has lost.
        if not (self._queue.can_hold(job.spec) or (self._is_resumable and not is_retry)):
            return None
        changes: dict[str, Any] = {}
        if result.tasks_may_live:
            changes["not-before"] = time.time() + self._lost_rank_delay
        if result.outcome == outcome.OUT_OF_MEMORY and result.gpu_overuse:
            changes |= self._larger_share(job.spec, max(2, result.gpu_overuse))
        elif result.outcome == outcome.OUT_OF_MEMORY and (mem := job.spec.request.mem):
            changes["opts.mem"] = self._queue.most_memory(job.spec, 2 * mem)
        if job.attempt.gpus and job.attempt.allocation:
            changes["avoided-gpus"] = job.attempt.gpu_ids if has_failed_at_once(job.attempt) else []
        losses = job.losses + (is_loss and not _was_planned(result))
        return NextAttempt(job.retries_used + is_retry, losses, changes)

    def _larger_share(self, spec: Spec, factor: float) -> Fields:
        wanted, changes = spec.request.gpus, dict[str, Any]()
        assert wanted
        if wanted.memory:
            size = math.ceil(factor * wanted.memory)
            changes["opts.gpu-mem"] = self._queue.most_memory(spec, size, "opts.gpu-mem")
        if wanted.thousandths:
            thousandths = min(math.ceil(factor * wanted.thousandths), MILLI)
            changes["opts.gpus-per-task"] = from_thousandths(thousandths)
        # The larger shares of several tasks may need more GPUs than there are.
        return changes if self._queue.can_hold(spec.overridden(spec.ids[0], changes)) else {}


def _is_free_of_charge(job: Job, result: Result) -> bool:
    """Whether another attempt follows that uses none of the job's `--retries`."""
    if job.attempt.stop in (StopCause.REQUEUE, StopCause.PREEMPT):
        return True
    timeouts = sum(past.result.outcome == outcome.TIMEOUT for past in job.past_attempts if past.result)
    return result.outcome == outcome.TIMEOUT and timeouts < job.spec.fields.get("timeout-retries", 0)


def _is_loss_to_requeue(job: Job, result: Result) -> bool:
    return result.outcome == outcome.LOST and job.spec.requeue


def _was_planned(loss: Result) -> bool:
    """A long job outlasts many allocations, and their ends say nothing against it."""
    return OUT_OF_TIME in (loss.reason or "")
