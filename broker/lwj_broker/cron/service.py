"""The requests about cron jobs, and the clock that drives them.

A run's job and the step in its schedule go into one commit, and so do a job's end and its count. So no
restart doubles or skips either.
"""

import dataclasses
import errno
import heapq
import time
from collections.abc import Callable
from typing import Any

from lwj.cron.chronos import Name, Zone
from lwj.errors import LwjError, quoted
from lwj.idset import LARGEST_ID
from lwj.job import outcome, views
from lwj.options import Option
from lwj.settings import Settings
from lwj_broker.core.rounds import Rounds, Timer
from lwj_broker.core.router import Effect, Request, check_for, handles
from lwj_broker.cron import redefinition
from lwj_broker.cron.cron_job import CronJob, Definition, Run
from lwj_broker.cron.runner import JobRunner
from lwj_broker.cron.scheduler import CronScheduler
from lwj_broker.cron.store import CronStore
from lwj_broker.job.control.stopping import Stopping
from lwj_broker.job.feed import Changes
from lwj_broker.job.ingest.ingest import Ingest
from lwj_broker.job.model import Job
from lwj_broker.job.table import JobTable
from lwj_broker.kvs.service import Kvs

# Timers stand still while a laptop sleeps and miss a change of the clock, so look at it now and then.
LONGEST_SLEEP = 60.0
PAGE = 200

_NAME = Option("name", "", Name())
_ZONE = Option("time_zone", "", Zone())
_DEFINABLE = {field.name: field.type for field in dataclasses.fields(Definition)}


class CronJobs:
    def __init__(
        self,
        settings: Settings,
        rounds: Rounds,
        kvs: Kvs,
        table: JobTable,
        ingest: Ingest,
        stopping: Stopping,
        complain: Callable[[str], object],
    ) -> None:
        self._rounds = rounds
        self._table = table
        self._ingest = ingest
        self._complain = complain
        self._cron_store = CronStore(kvs)
        self._runner = JobRunner(table, ingest, stopping, self._cron_store, complain)
        self.scheduler = CronScheduler(
            self._runner,
            retry_delay=settings["cron.retry-delay"],
            disable_after=settings["cron.disable-after-failures"],
        )
        for cron_job in self._cron_store.load(complain):
            self.scheduler.restore(cron_job)
        self._timer: Timer | None = None
        self._timer_is_for: float | None = None
        rounds.call_later(0, self._catch_up)

    @handles("cron.define", Effect.ADDS)
    def define(
        self,
        request: Request,
        definition: dict[str, Any],
        user_file: str | None = None,
        site_files: list[str] | None = None,
        contents: dict[str, bytes | None] | None = None,
        only_check: bool = False,
        replace: bool = True,
        as_chronos: bool = False,
    ) -> str | None:
        """Add or replace a cron job. `definition` has the fields of `Definition`. The reply is a warning."""
        for name, value in definition.items():
            if name not in _DEFINABLE or not check_for(_DEFINABLE[name])(value):
                raise LwjError(f"a cron job cannot have {quoted(name)} as given", errno.EPROTO)
        cron_job = CronJob(
            **definition, created=time.time(), user_file=user_file, site_files=site_files or []
        )
        _NAME.check(cron_job.name)
        if cron_job.time_zone:
            _ZONE.check(cron_job.time_zone)
        cron_job.parents = list(dict.fromkeys(cron_job.parents))
        cron_job.fields = views.check_request(cron_job.fields)
        self._ingest.try_out(cron_job.fields, self._ingest.settings(user_file, cron_job.site_files, contents))
        if only_check:
            cron_job.check_timing()
            return None
        self.scheduler.check(cron_job)
        environ = cron_job.fields.pop("environ", {})
        cron_job.environ = self._cron_store.name_environ(environ)
        if not replace and (old := self.scheduler.cron_job.get(cron_job.name)):
            return redefinition.require_unchanged(old, cron_job)
        self._cron_store.keep_environ(environ)
        self.scheduler.define(cron_job, as_chronos=as_chronos)
        self.save()
        return None

    @handles("cron.list")
    def listing(self, request: Request, after: str = "", history: bool = False) -> list[dict[str, Any]]:
        """The page that follows the name `after`."""
        names = heapq.nsmallest(PAGE, filter(after.__lt__, self.scheduler.cron_job))
        return [self._describe(self.scheduler.cron_job[name], history) for name in names]

    @handles("cron.show")
    def show(self, request: Request, name: str) -> dict[str, Any]:
        return self._describe(self.scheduler.get(name), history=True)

    @handles("cron.run", Effect.ADDS)
    def run(self, request: Request, name: str, arguments: list[str] | None = None) -> int | None:
        """The reply is the new job's id, or nil if the cron job is disabled or already under way."""
        return self.scheduler.trigger(name, time.time(), arguments)

    @handles("cron.remove", Effect.CHANGES)
    def remove(self, request: Request, name: str) -> None:
        self.scheduler.remove(name)

    @handles("cron.kill", Effect.CHANGES)
    def kill(self, request: Request, name: str) -> None:
        self.scheduler.kill(name)

    @handles("cron.succeed", Effect.CHANGES)
    def succeed(self, request: Request, name: str) -> None:
        self.scheduler.count_success(name, time.time())

    @handles("cron.progress", Effect.CHANGES)
    def progress(self, request: Request, name: str, task: str, elements: int) -> None:
        cron_job = self.scheduler.get(name)
        run = next((run for run in cron_job.runs + cron_job.history if run.task_id(name) == task), None)
        if run is None:
            raise LwjError(f"{name} has no task with the id {quoted(task)}; see MESOS_TASK_ID", errno.ENOENT)
        run.elements = min(run.elements + elements, LARGEST_ID)
        self.scheduler.changed.add(name)

    def _describe(self, cron_job: CronJob, history: bool) -> dict[str, Any]:
        def shown(run: Run) -> dict[str, Any]:
            is_open = run.job and not run.ended
            started = self._table.get(run.job or 0).attempt.running_time if is_open else run.started
            return vars(run) | {"task": run.task_id(cron_job.name), "started": started}

        listed = vars(cron_job) | {
            "runs": list(map(shown, cron_job.runs)),
            "history": list(map(shown, cron_job.history)) if history else None,
            "last_job": max((run.job for run in cron_job.history + cron_job.runs if run.job), default=None),
        }
        if cron_job.schedule is not None:
            listed["schedule"] = cron_job.parse_schedule().text(cron_job.remaining, cron_job.due)
        running = sum(run.job is not None and not self._runner.is_waiting(run.job) for run in cron_job.runs)
        state = f"{running} running" if running else "queued" if cron_job.runs else "idle"
        return listed | {"status": cron_job.status, "state": state}

    def _catch_up(self) -> None:
        """Close the runs whose jobs ended, or were even purged, before this service was there to hear."""
        for job_id in list(self.scheduler.name_of_job):
            job = self._table.find(job_id)
            if job is None:
                self.scheduler.job_ended(job_id, time.time(), started=None, succeeded=None)
            elif job.has_ended:
                self._job_ended(job)

    def hear(self, changes: Changes) -> None:
        for job in changes.ended:
            self._job_ended(job)

    def _job_ended(self, job: Job) -> None:
        if job.id in self.scheduler.name_of_job:
            result = job.result
            was_killed = result.reason == outcome.CANCELLED_BY_USER or result.outcome == outcome.TIMEOUT
            succeeded = None if was_killed else result.outcome == outcome.SUCCEEDED
            self.scheduler.job_ended(
                job.id, time.time(), started=job.attempt.running_time, succeeded=succeeded
            )

    def save(self) -> None:
        scheduler = self.scheduler
        if scheduler.changed:
            changed, scheduler.changed = scheduler.changed, set()
            try:
                self._cron_store.put({name: scheduler.cron_job.get(name) for name in changed})
            except LwjError as error:  # Somebody has put a link in the way.
                self._complain(f"cron jobs cannot be stored: {error}")
        alarm = scheduler.next_alarm()
        if alarm is not None and alarm != self._timer_is_for:
            if self._timer:
                self._timer.cancel()
            self._timer = self._rounds.call_later(min(alarm - time.time(), LONGEST_SLEEP), self._tick)
            self._timer_is_for = alarm

    def _tick(self) -> None:
        self._timer_is_for = None
        self.scheduler.tick(time.time())
