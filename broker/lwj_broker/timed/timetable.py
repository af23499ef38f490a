"""The rules of timed jobs, after Chronos: when one runs, retries, counts, and releases its children.

There is no I/O here. The time is passed in, jobs start through a `Runner`, and the names of the timed
jobs that must be stored again collect in `changed`.
"""

import errno
from collections import defaultdict
from typing import Protocol

from sortedcontainers import SortedList

from lwj.errors import LwjError, nearest, quoted
from lwj_broker.timed.timed_job import Run, TimedJob

HISTORY_LENGTH = 50
MOST_IN_A_TICK = 200  # The broker serves others between ticks.


class Runner(Protocol):
    def start(self, timed: TimedJob, run: Run) -> int | None:
        """Submit a job, unless that is refused."""

    def is_waiting(self, job_id: int) -> bool: ...

    def cancel(self, job_id: int) -> None: ...


class Timetable:
    def __init__(self, runner: Runner, *, retry_delay: float, disable_after: int) -> None:
        self._runner = runner
        self._retry_delay = retry_delay
        self._disable_after = disable_after
        self.timed: dict[str, TimedJob] = {}
        self.changed: set[str] = set()
        self.name_of_job: dict[int, str] = {}
        self._children: defaultdict[str, set[str]] = defaultdict(set)
        self._alarms = SortedList()  # Of (time, name), one at most for each timed job.
        self._alarm_of: dict[str, float] = {}
        self._to_rearm: set[str] = set()

    def get(self, name: str) -> TimedJob:
        if name not in self.timed:
            remedy = nearest(name, self.timed, "lwj cron list shows them")
            raise LwjError(f"there is no timed job with the name {quoted(name)}; {remedy}", errno.ENOENT)
        return self.timed[name]

    def next_alarm(self) -> float | None:
        self._rearm()
        return self._alarms[0][0] if self._alarms else None

    def define(self, timed: TimedJob) -> None:
        """Add a timed job, or replace the one of its name, whose runs carry on."""
        self.check(timed)
        if timed.schedule is not None:
            schedule = timed.parse_schedule()
            timed.remaining = schedule.count
            timed.due = schedule.first(timed.created) if schedule.count != 0 else None
        if old := self.timed.get(timed.name):
            timed.runs, timed.history = old.runs, old.history
            self._unlink(old)
        self.restore(timed)
        self._touch(timed.name)

    def restore(self, timed: TimedJob) -> None:
        self.timed[timed.name] = timed
        for parent in timed.parents:
            self._children[parent].add(timed.name)
        for run in timed.runs:
            if run.job is not None:
                self.name_of_job[run.job] = timed.name
        self._to_rearm.add(timed.name)

    def remove(self, name: str) -> None:
        """Its children inherit its schedule or its parents."""
        timed = self.get(name)
        self.kill(name)
        for run in timed.runs:
            self.name_of_job.pop(run.job or 0, None)
        self._unlink(timed)
        del self.timed[name]
        self._touch(name)
        for child in [self.timed[child] for child in self._children.pop(name, ())]:
            child.parents = [other for other in dict.fromkeys(child.parents + timed.parents) if other != name]
            if not child.parents:
                child.schedule, child.time_zone, child.created = (
                    timed.schedule,
                    timed.time_zone,
                    timed.created,
                )
                child.due, child.remaining = timed.due, timed.remaining
            self.restore(child)
            self._touch(child.name)

    def kill(self, name: str) -> None:
        timed = self.get(name)
        timed.runs = [run for run in timed.runs if run.job is not None]
        self._touch(name)
        for job_id in [run.job for run in timed.runs if run.job is not None]:
            self._runner.cancel(job_id)

    def trigger(self, name: str, now: float, arguments: list[str] | None = None) -> int | None:
        """Run now, apart from the schedule, unless the timed job is disabled or in the way of itself."""
        timed = self.get(name)
        if timed.disabled or self._is_busy(timed):
            return None
        return self._begin(timed, Run(now, arguments=arguments or []), now)

    def tick(self, now: float) -> None:
        """Start what is due. What that leaves or makes due, such as a retry, is for the next tick."""
        self._rearm()
        for name in [name for moment, name in self._alarms[:MOST_IN_A_TICK] if moment <= now]:
            timed = self.timed[name]
            for run in [run for run in timed.runs if run.job is None and run.queued <= now]:
                self._start(timed, run, now)
            self._start_if_due(timed, now)

    def job_ended(self, job_id: int, now: float, *, started: float | None, succeeded: bool | None) -> None:
        """`succeeded` is `None` for a job that was killed, which is neither retried nor counted."""
        timed = self.timed[self.name_of_job.pop(job_id)]
        run = next(run for run in timed.runs if run.job == job_id)
        run.started = started
        self._finish(timed, run, now, succeeded)

    def count_success(self, name: str, now: float) -> None:
        timed = self.get(name)
        timed.success_count += 1
        timed.errors_since_last_success = 0
        timed.last_success = now
        timed.disabled |= timed.remaining == 0
        self._touch(name)
        self._release_children(timed, now)

    def _start_if_due(self, timed: TimedJob, now: float) -> None:
        if timed.due is None or timed.due > now or not _heeds_schedule(timed):
            return
        is_merged = self._is_busy(timed)
        if timed.remaining is not None and not is_merged:
            timed.remaining -= 1
        # Stepping past the present merges all the runs that were missed into this one.
        timed.due = timed.parse_schedule().after(now) if timed.remaining != 0 else None
        self._touch(timed.name)
        if not is_merged:
            self._begin(timed, Run(now), now)

    def _is_busy(self, timed: TimedJob) -> bool:
        """Even a concurrent one has at most one run in the queue."""
        if timed.concurrent:
            return any(run.job is not None and self._runner.is_waiting(run.job) for run in timed.runs)
        return bool(timed.runs)

    def _begin(self, timed: TimedJob, run: Run, now: float) -> int | None:
        timed.ready_parents = []
        timed.runs.append(run)
        self._start(timed, run, now)
        return run.job

    def _start(self, timed: TimedJob, run: Run, now: float) -> None:
        self._touch(timed.name)
        if timed.disabled:
            timed.runs.remove(run)
        elif job_id := self._runner.start(timed, run):
            run.job = job_id
            self.name_of_job[job_id] = timed.name
        else:
            self._finish(timed, run, now, succeeded=False)

    def _finish(self, timed: TimedJob, run: Run, now: float, succeeded: bool | None) -> None:
        timed.runs.remove(run)
        run.ended, run.succeeded = now, bool(succeeded)
        timed.history = [*timed.history, run][-HISTORY_LENGTH:]
        self._touch(timed.name)
        if succeeded:
            self.count_success(timed.name, now)
        elif succeeded is None:
            return
        elif run.attempt < timed.retries and not timed.errors_since_last_success:
            timed.runs.append(Run(now + self._retry_delay, run.attempt + 1, run.arguments))
        else:
            self._count_failure(timed, now)

    def _count_failure(self, timed: TimedJob, now: float) -> None:
        timed.error_count += 1
        timed.errors_since_last_success += 1
        timed.last_error = now
        timed.disabled |= 0 < self._disable_after <= timed.errors_since_last_success
        if timed.soft_error:
            self._release_children(timed, now)

    def _release_children(self, timed: TimedJob, now: float) -> None:
        for child in [self.timed[name] for name in sorted(self._children.get(timed.name, ()))]:
            child.ready_parents = sorted({*child.ready_parents, timed.name})
            self._touch(child.name)
            if set(child.parents) <= set(child.ready_parents):
                self.trigger(child.name, now)

    def _touch(self, name: str) -> None:
        self.changed.add(name)
        self._to_rearm.add(name)

    def _rearm(self) -> None:
        while self._to_rearm:
            name = self._to_rearm.pop()
            if name in self._alarm_of:
                self._alarms.remove((self._alarm_of.pop(name), name))
            if name in self.timed and (moment := _next_moment(self.timed[name])) is not None:
                self._alarm_of[name] = moment
                self._alarms.add((moment, name))

    def _unlink(self, timed: TimedJob) -> None:
        for parent in timed.parents:
            self._children[parent].discard(timed.name)

    def check(self, timed: TimedJob) -> None:
        """Refuse what `define` would."""
        timed.check_timing()
        for parent in timed.parents:
            if parent != timed.name and parent not in self.timed:
                raise LwjError(f"parents names {quoted(parent)}, which is no timed job; define that first")
        ancestors, unvisited = set(), list(timed.parents)
        while unvisited:
            if (name := unvisited.pop()) == timed.name:
                raise LwjError(f"parents would make a cycle through {quoted(name)}; leave one out")
            if name not in ancestors:
                ancestors.add(name)
                unvisited += self.timed[name].parents


def _heeds_schedule(timed: TimedJob) -> bool:
    """One that is held up by a run of its own stays due until that ends."""
    return not timed.disabled and (timed.concurrent or not timed.runs)


def _next_moment(timed: TimedJob) -> float | None:
    moments = [run.queued for run in timed.runs if run.job is None]
    if timed.due is not None and _heeds_schedule(timed):
        moments.append(timed.due)
    return min(moments, default=None)
