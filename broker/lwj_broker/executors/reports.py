"""What the shells report, turned into steps of the life cycle. A report may come late, or twice."""

import math
import signal

from lwj.job import outcome, states
from lwj.messages.launch import (
    Abort,
    Acknowledge,
    Completing,
    Ended,
    GpuSample,
    PostscriptFailed,
    Revoked,
    Signal,
    Started,
    TaskFailed,
)
from lwj_broker.executors.shell import ShellExecutor
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.job.model import Job, Phase, Result
from lwj_broker.job.retries import after_lost_output
from lwj_broker.launch.launcher import Launcher, hears

_Report = Started | TaskFailed | Completing | Abort | Revoked | Ended | GpuSample


class Reports:
    def __init__(self, lifecycle: Lifecycle, shells: ShellExecutor, launcher: Launcher) -> None:
        self._lifecycle = lifecycle
        self._active = lifecycle.table.active
        self._shells = shells
        self._launcher = launcher

    @hears(Started)
    def started(self, report: Started) -> None:
        if (job := self._job_of(report)) and job.phase < Phase.RUNNING:
            phase = Phase.SUSPENDED if report.stopped else Phase.RUNNING
            self._lifecycle.start(job, phase, report.starting_time, report.running_time)

    @hears(TaskFailed)
    def task_failed(self, report: TaskFailed) -> None:
        if job := self._job_of(report):
            self._lifecycle.fail_task(job, report.task, report.status)

    @hears(GpuSample)
    def sampled(self, report: GpuSample) -> None:
        if job := self._job_of(report):
            self._lifecycle.sample(job, report.uses)

    @hears(PostscriptFailed)
    def postscript_failed(self, report: PostscriptFailed) -> None:
        job = self._lifecycle.table.find(report.job)
        is_last_attempt = job and job.has_ended and job.attempt.number == report.attempt
        if job and is_last_attempt and report.error not in job.result.errors:
            self._lifecycle.add_errors(job, [report.error])

    @hears(Completing)
    def completing(self, report: Completing) -> None:
        if (job := self._job_of(report)) and job.phase is not Phase.CLEANUP:
            so_far = Ended(*report.so_far)
            ntasks = job.spec.request.ntasks
            has_all_tasks = (
                so_far.statuses and outcome.exit_status(so_far.statuses, ntasks)["count"] == ntasks
            )
            result = _result(job, so_far) if has_all_tasks and not (so_far.failed or so_far.lost) else None
            self._lifecycle.clean_up(job, report.time, result)

    @hears(Ended)
    def ended(self, report: Ended) -> None:
        job = self._job_of(report)
        if job is None:
            self._launcher.order(self._ranks_of_past(report.job), Acknowledge(report.job, report.attempt))
            return
        attempt = job.attempt
        self._launcher.order(attempt.ranks, Acknowledge(job.id, report.attempt))
        ran_for = report.complete_time - (attempt.starting_time or 0)
        # Prefetching would feed a bad GPU many jobs before its failures could pause it.
        self._shells.release(job, math.inf if attempt.gpus and any(report.statuses) else ran_for)
        completing_time = None if report.failed else report.completing_time
        self._lifecycle.finish(job, _result(job, report), completing_time, report.complete_time)

    @hears(Revoked)
    def revoked(self, report: Revoked) -> None:
        if job := self._job_of(report):
            self._shells.release(job, None)
            self._lifecycle.give_back(job)

    @hears(Abort)
    def abort(self, report: Abort) -> None:
        if job := self._job_of(report):
            if report.reason:
                self._lifecycle.abort(job, report.reason)
            self._launcher.order(job.attempt.ranks, Signal(job.id, signal.SIGTERM, then_kill=True))

    def _job_of(self, report: _Report) -> Job | None:
        job = self._active.get(report.job)
        return job if job and job.attempt.number == report.attempt and job.attempt.allocation else None

    def _ranks_of_past(self, job_id: int) -> list[int]:
        """Where a result that is recorded already may have come from."""
        job = self._lifecycle.table.find(job_id)
        attempts = (*job.past_attempts, job.attempt) if job else ()
        return sorted({0, *(rank for attempt in attempts for rank in attempt.ranks)})


def _result(job: Job, ended: Ended) -> Result:
    code = ended.exit_code
    if code is None:
        code = max(map(outcome.exit_code, ended.statuses), default=outcome.NEVER_RAN)
    reason = ended.reason or job.attempt.abort_reason
    if ended.lost:
        ending, code = outcome.LOST, code or outcome.INTERRUPTED
    elif ended.out_of_memory:
        ending = outcome.OUT_OF_MEMORY
    elif reason and reason.startswith(outcome.OUT_OF_TIME):
        ending, code = outcome.TIMEOUT, code or outcome.INTERRUPTED
    elif ended.failed or job.attempt.abort_reason:
        ending, code = outcome.FAILED, code or outcome.NEVER_RAN
    else:
        ending = outcome.FAILED if code else outcome.SUCCEEDED
    result = Result(
        ending,
        code,
        states.FAILED if ended.failed or ended.lost else states.COMPLETE,
        reason,
        ended.statuses,
        ended.errors,
        ended.cpu_time,
        ended.peak_mem,
        ended.tasks_finished,
        ended.tasks_may_live,
        gpu_uses=ended.gpu_uses,
        gpu_overuse=ended.gpu_overuse,
    )
    return after_lost_output(result) if ended.errors else result
