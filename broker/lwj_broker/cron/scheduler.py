"""The rules of cron jobs, after Chronos: when one runs, retries, counts, and releases its children.

There is no I/O here. The time is passed in, jobs start through a `Runner`, and the names of the cron
jobs that must be stored again collect in `changed`.
"""

import errno
import math
from collections import defaultdict
from typing import Protocol

from sortedcontainers import SortedList

from lwj.errors import LwjError, nearest, quoted
from lwj_broker.cron import redefinition
from lwj_broker.cron.cron_job import CronJob, Run

HISTORY_LENGTH = 50
MOST_IN_A_TICK = 200  # The broker serves others between ticks.
# As in Vixie's cron: a clock that goes back by less than this does not repeat the run that has just been.
_CLOCK_CORRECTION = 3 * 3600


class Runner(Protocol):
    def start(self, cron_job: CronJob, run: Run) -> int | None:
        """Submit a job, unless that is refused."""

    def is_waiting(self, job_id: int) -> bool: ...

    def cancel(self, job_id: int) -> None: ...


class CronScheduler:
    def __init__(self, runner: Runner, *, retry_delay: float, disable_after: int) -> None:
        self._runner = runner
        self._retry_delay = retry_delay
        self._disable_after = disable_after
        self.cron_job: dict[str, CronJob] = {}
        self.changed: set[str] = set()
        self.name_of_job: dict[int, str] = {}
        self._children: defaultdict[str, set[str]] = defaultdict(set)
        self._alarms = SortedList()  # Of (time, name), one at most for each cron job.
        self._alarm_of: dict[str, float] = {}
        self._to_rearm: set[str] = set()
        self._latest_time = math.inf  # Nobody knows what the clock did before this broker started.

    def get(self, name: str) -> CronJob:
        if name not in self.cron_job:
            remedy = nearest(name, self.cron_job, "lwj cron list shows them")
            raise LwjError(f"there is no cron job with the name {quoted(name)}; {remedy}", errno.ENOENT)
        return self.cron_job[name]

    def next_alarm(self) -> float | None:
        self._rearm()
        return self._alarms[0][0] if self._alarms else None

    def define(self, cron_job: CronJob, *, as_chronos: bool = False) -> None:
        """Add a cron job, or replace the one of its name, whose runs carry on."""
        self.check(cron_job)
        self._latest_time = max(self._latest_time, cron_job.created)
        if cron_job.schedule is not None:
            schedule = cron_job.parse_schedule()
            cron_job.remaining = schedule.count
            cron_job.due = schedule.first(cron_job.created) if schedule.count != 0 else None
        if old := self.cron_job.get(cron_job.name):
            redefinition.carry_over(old, cron_job, as_chronos=as_chronos)
            self._unlink(old)
        self.restore(cron_job)
        self._touch(cron_job.name)

    def restore(self, cron_job: CronJob) -> None:
        self.cron_job[cron_job.name] = cron_job
        for parent in cron_job.parents:
            self._children[parent].add(cron_job.name)
        for run in cron_job.runs:
            if run.job is not None:
                self.name_of_job[run.job] = cron_job.name
        self._to_rearm.add(cron_job.name)

    def remove(self, name: str) -> None:
        """Its children inherit its schedule or its parents."""
        cron_job = self.get(name)
        self.kill(name)
        for run in cron_job.runs:
            self.name_of_job.pop(run.job or 0, None)
        self._unlink(cron_job)
        del self.cron_job[name]
        self._touch(name)
        for child in [self.cron_job[child] for child in self._children.pop(name, ())]:
            child.parents = [
                other for other in dict.fromkeys(child.parents + cron_job.parents) if other != name
            ]
            child.ready_parents = [other for other in child.ready_parents if other != name]
            if not child.parents:
                child.schedule, child.time_zone, child.created = (
                    cron_job.schedule,
                    cron_job.time_zone,
                    cron_job.created,
                )
                child.due, child.remaining = cron_job.due, cron_job.remaining
            self.restore(child)
            self._touch(child.name)

    def kill(self, name: str) -> None:
        cron_job = self.get(name)
        cron_job.runs = [run for run in cron_job.runs if run.job is not None]
        self._touch(name)
        for job_id in [run.job for run in cron_job.runs if run.job is not None]:
            self._runner.cancel(job_id)

    def trigger(self, name: str, now: float, arguments: list[str] | None = None) -> int | None:
        """Run now, apart from the schedule, unless the cron job is disabled or in the way of itself."""
        cron_job = self.get(name)
        if cron_job.disabled or self._is_busy(cron_job):
            return None
        return self._begin(cron_job, Run(now, arguments=arguments or []), now)

    def tick(self, now: float) -> None:
        """Start what is due. What that leaves or makes due, such as a retry, is for the next tick."""
        if now < self._latest_time:
            for cron_job in self.cron_job.values():
                self._follow_clock_back(cron_job, now)
        self._latest_time = now
        self._rearm()
        for name in [name for moment, name in self._alarms[:MOST_IN_A_TICK] if moment <= now]:
            cron_job = self.cron_job[name]
            for run in [run for run in cron_job.runs if run.job is None and run.queued <= now]:
                self._start(cron_job, run, now)
            self._start_if_due(cron_job, now)
            self._start_if_released(cron_job, now)

    def job_ended(self, job_id: int, now: float, *, started: float | None, succeeded: bool | None) -> None:
        """`succeeded` is `None` for a job that was killed, which is neither retried nor counted."""
        cron_job = self.cron_job[self.name_of_job.pop(job_id)]
        run = next(run for run in cron_job.runs if run.job == job_id)
        run.started = started
        self._finish(cron_job, run, now, succeeded)

    def count_success(self, name: str, now: float) -> None:
        cron_job = self.get(name)
        cron_job.success_count += 1
        cron_job.errors_since_last_success = 0
        cron_job.last_success = now
        cron_job.disabled |= cron_job.remaining == 0
        self._touch(name)
        self._release_children(cron_job, now)

    def _start_if_due(self, cron_job: CronJob, now: float) -> None:
        if cron_job.due is None or cron_job.due > now or not _may_start(cron_job):
            return
        is_merged = self._is_busy(cron_job)
        if cron_job.remaining is not None and not is_merged:
            cron_job.remaining -= 1
        # Stepping past the present merges all the runs that were missed into this one.
        cron_job.due = cron_job.parse_schedule().after(now) if cron_job.remaining != 0 else None
        self._touch(cron_job.name)
        if not is_merged:
            self._begin(cron_job, Run(now), now)

    def _start_if_released(self, cron_job: CronJob, now: float) -> None:
        if not cron_job.is_released:
            return
        # A run that has yet to start will see what the parents have made.
        is_merged = self._has_run_in_queue(cron_job)
        if is_merged or _may_start(cron_job):
            cron_job.ready_parents = []
            self._touch(cron_job.name)
            if not is_merged:
                self._begin(cron_job, Run(now), now)

    def _follow_clock_back(self, cron_job: CronJob, now: float) -> None:
        """Bring back the times that were worked out while the clock was ahead."""
        for run in cron_job.runs:
            if run.job is None and run.queued > now + self._retry_delay:
                run.queued = now + self._retry_delay
                self._touch(cron_job.name)
        if cron_job.due is None or cron_job.due <= now:
            return
        cron_job.created = min(cron_job.created, now)  # It stands in for a start that was left out.
        schedule = cron_job.parse_schedule()
        due = schedule.after(now)
        if due is None or due >= cron_job.due:
            return
        if due - now > _CLOCK_CORRECTION or (schedule.after(due) or math.inf) < cron_job.due:
            cron_job.due = due
            self._touch(cron_job.name)

    def _is_busy(self, cron_job: CronJob) -> bool:
        """Even a concurrent one has at most one run in the queue."""
        return self._has_run_in_queue(cron_job) if cron_job.concurrent else bool(cron_job.runs)

    def _has_run_in_queue(self, cron_job: CronJob) -> bool:
        return any(run.job is not None and self._runner.is_waiting(run.job) for run in cron_job.runs)

    def _begin(self, cron_job: CronJob, run: Run, now: float) -> int | None:
        self._hold_back_children(cron_job)
        cron_job.runs.append(run)
        self._start(cron_job, run, now)
        return run.job

    def _start(self, cron_job: CronJob, run: Run, now: float) -> None:
        self._touch(cron_job.name)
        if cron_job.disabled:
            cron_job.runs.remove(run)
        elif job_id := self._runner.start(cron_job, run):
            run.job = job_id
            self.name_of_job[job_id] = cron_job.name
        else:
            self._finish(cron_job, run, now, succeeded=False)

    def _finish(self, cron_job: CronJob, run: Run, now: float, succeeded: bool | None) -> None:
        cron_job.runs.remove(run)
        run.ended, run.succeeded = now, bool(succeeded)
        cron_job.history = [*cron_job.history, run][-HISTORY_LENGTH:]
        self._touch(cron_job.name)
        if succeeded:
            self.count_success(cron_job.name, now)
        elif succeeded is None:
            return
        elif run.attempt < cron_job.retries and not cron_job.errors_since_last_success:
            cron_job.runs.append(Run(now + self._retry_delay, run.attempt + 1, run.arguments))
        else:
            self._count_failure(cron_job, now)

    def _count_failure(self, cron_job: CronJob, now: float) -> None:
        cron_job.error_count += 1
        cron_job.errors_since_last_success += 1
        cron_job.last_error = now
        cron_job.disabled |= 0 < self._disable_after <= cron_job.errors_since_last_success
        if cron_job.soft_error:
            self._release_children(cron_job, now)
        else:
            self._hold_back_children(cron_job)  # A concurrent run may have succeeded meanwhile.

    def _release_children(self, cron_job: CronJob, now: float) -> None:
        for child in [self.cron_job[name] for name in sorted(self._children.get(cron_job.name, ()))]:
            child.ready_parents = sorted({*child.ready_parents, cron_job.name})
            self._touch(child.name)
            self._start_if_released(child, now)

    def _hold_back_children(self, cron_job: CronJob) -> None:
        """Only a parent's latest run counts."""
        for name in self._children.get(cron_job.name, ()):
            if cron_job.name in (ready := self.cron_job[name].ready_parents):
                ready.remove(cron_job.name)
                self._touch(name)

    def _touch(self, name: str) -> None:
        self.changed.add(name)
        self._to_rearm.add(name)

    def _rearm(self) -> None:
        while self._to_rearm:
            name = self._to_rearm.pop()
            if name in self._alarm_of:
                self._alarms.remove((self._alarm_of.pop(name), name))
            if name in self.cron_job and (moment := _next_moment(self.cron_job[name])) is not None:
                self._alarm_of[name] = moment
                self._alarms.add((moment, name))

    def _unlink(self, cron_job: CronJob) -> None:
        for parent in cron_job.parents:
            self._children[parent].discard(cron_job.name)

    def check(self, cron_job: CronJob) -> None:
        """Refuse what `define` would."""
        cron_job.check_timing()
        for parent in cron_job.parents:
            if parent != cron_job.name and parent not in self.cron_job:
                raise LwjError(f"parents names {quoted(parent)}, which is no cron job; define that first")
        ancestors, unvisited = set(), list(cron_job.parents)
        while unvisited:
            if (name := unvisited.pop()) == cron_job.name:
                raise LwjError(f"parents would make a cycle through {quoted(name)}; leave one out")
            if name not in ancestors:
                ancestors.add(name)
                unvisited += self.cron_job[name].parents


def _may_start(cron_job: CronJob) -> bool:
    """One that is held up by a run of its own stays due, or released, until that ends."""
    return not cron_job.disabled and (cron_job.concurrent or not cron_job.runs)


def _next_moment(cron_job: CronJob) -> float | None:
    moments = [run.queued for run in cron_job.runs if run.job is None]
    if cron_job.due is not None and _may_start(cron_job):
        moments.append(cron_job.due)
    if cron_job.is_released and _may_start(cron_job):
        moments.append(0)
    return min(moments, default=None)
