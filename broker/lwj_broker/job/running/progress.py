"""What the shells report, turned into changes of state. A report may come late, or twice."""

import signal
from collections.abc import Callable
from typing import Any

from lwj.job import outcome, states
from lwj.messages.launch import (
    Abort,
    Acknowledge,
    Completing,
    Ended,
    Fence,
    FenceRelease,
    Revoked,
    Signal,
    Started,
)
from lwj_broker.core.rounds import Rounds
from lwj_broker.job.job import Job
from lwj_broker.job.manager import JobManager
from lwj_broker.job.running.dispatch import Dispatcher
from lwj_broker.launch.launcher import Launcher

CANCELLED_BY_USER = "cancelled by its user"


class Progress:
    def __init__(
        self, manager: JobManager, dispatcher: Dispatcher, launcher: Launcher, rounds: Rounds
    ) -> None:
        self._manager = manager
        self._dispatched = manager.table.dispatched
        self._dispatcher = dispatcher
        self._launcher = launcher
        self._rounds = rounds
        # Told of each attempt's end, with its allocation already freed.
        self.on_result: list[Callable[[Job, Ended], object]] = []
        # Told, with the keys that the record will get, how a job has ended that still runs its epilog.
        self.on_outcome: list[Callable[[Job, dict[str, Any]], object]] = []
        # Asked about an attempt that did not succeed. By returning true it takes the job over.
        self.retry: Callable[[Job, Ended], bool] = lambda job, result: False
        launcher.listen(Started, self._started)
        launcher.listen(Completing, self._completing)
        launcher.listen(Abort, self._abort)
        launcher.listen(Fence, self._fence)
        launcher.listen(Revoked, self.revoked)
        launcher.listen(Ended, self.ended)

    def ended(self, result: Ended) -> None:
        job = self._job_of(result)
        if job is None:
            self._launcher.order(self._ranks_of_past(result.job), Acknowledge(result.job, result.attempt))
            return
        self._launcher.order(job.ranks, Acknowledge(job.id, result.attempt))
        self._enter_starting(job)
        own = job.own
        self._dispatcher.release(job, result.complete_time - own.get("starting-time", 0))
        self._rounds.call_each(self.on_result, job, result)
        code = _exit_code(result)
        if (code or result.failed) and "stopping" not in own and self.retry(job, result):
            return
        if not result.failed and job.state != states.COMPLETING:
            own["completing-time"] = result.completing_time
            self._manager.move(job, states.COMPLETING)
        if code and self._dispatcher.is_halted:
            own.setdefault("reason", "its instance was stopped")
        own |= _result_keys(job, result, code)
        own.pop("stopping", None)
        self._manager.end(job, states.FAILED if result.failed else states.COMPLETE, result.complete_time)

    def revoked(self, report: Revoked) -> None:
        job = self._job_of(report)
        if job is None:
            return
        self._dispatcher.release(job, None)
        del job.own["seats"]
        job.own.pop("follows", None)
        if job.own.pop("stopping", False):
            self._manager.end_unstarted(job, states.CANCELLED, CANCELLED_BY_USER)
            return
        if job.state == states.SUBMITTED:
            self._manager.changed(job)
        else:
            self._manager.move(job, states.SUBMITTED)
        self._manager.queue([job.id], job.fields)

    def _started(self, report: Started) -> None:
        job = self._job_of(report)
        if job is None or job.state in (states.RUNNING, states.COMPLETING):
            return
        job.own["starting-time"] = report.starting_time
        self._enter_starting(job)
        job.own["running-time"] = report.running_time
        self._manager.move(job, states.SYNC if report.stopped else states.RUNNING)

    def _completing(self, report: Completing) -> None:
        job = self._job_of(report)
        if job and job.state != states.COMPLETING:
            job.own["completing-time"] = report.time
            self._manager.move(job, states.COMPLETING)
            result = Ended._make(report.so_far)
            code = _exit_code(result)
            keys = _result_keys(job, result, code)
            has_all_tasks = keys.get("exit_status", {}).get("count") == job.get("ntasks")
            if has_all_tasks and not result.failed and not (code and job.get("retries")):
                self._rounds.call_each(self.on_outcome, job, keys)

    def _abort(self, report: Abort) -> None:
        if job := self._job_of(report):
            if report.reason:
                job.own["reason"] = report.reason
            self._launcher.order(job.ranks, Signal(job.id, signal.SIGTERM, then_kill=True))

    def _fence(self, report: Fence) -> None:
        if job := self._job_of(report):
            self._launcher.order(job.ranks, FenceRelease(*report))

    def _enter_starting(self, job: Job) -> None:
        if job.state == states.SUBMITTED:
            job.own.pop("follows", None)
            self._manager.move(job, states.RUNREQUEST)
        if job.state == states.RUNREQUEST:
            self._manager.move(job, states.STARTING)

    def _job_of(self, report: Started | Completing | Abort | Fence | Revoked | Ended) -> Job | None:
        job = self._dispatched.get(report.job)
        return job if job and job.attempt == report.attempt else None

    def _ranks_of_past(self, job_id: int) -> list[int]:
        """Where a result that is recorded already may have come from."""
        job = self._manager.table.find(job_id)
        return sorted({0, *(job.ranks if job else ())})


def _exit_code(result: Ended) -> int:
    if result.exit_code is not None:
        return result.exit_code
    code = max(map(outcome.exit_code, result.statuses), default=outcome.NEVER_RAN)
    return code or int(result.failed)


def _result_keys(job: Job, result: Ended, code: int) -> dict[str, Any]:
    keys: dict[str, Any] = {"exit_code": code, "cpu-time": result.cpu_time}
    if result.statuses:
        keys["exit_status"] = outcome.exit_status(result.statuses, job.get("ntasks"))
    if result.peak_mem is not None:
        keys["peak-mem"] = result.peak_mem
    if result.errors:
        keys["errors"] = list(result.errors)
    if "stopping" in job.own:
        keys["reason"] = CANCELLED_BY_USER
    elif result.reason:
        keys["reason"] = result.reason
    return keys
