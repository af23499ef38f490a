"""A job's life: every change of state passes through here, and whoever cares is told."""

import errno
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from lwj.errors import LwjError
from lwj.job import outcome, states, views
from lwj.job.totals import totals
from lwj_broker.core.rounds import Rounds
from lwj_broker.job.job import Job, Spec
from lwj_broker.job.table import IS_OPEN, JobTable
from lwj_broker.overlay.events import Events

Observer = Callable[[Job], object]
Fields = Mapping[str, Any]


class Gate(Protocol):
    """Something that submitted jobs wait at: a hold, their parents, and last of all the scheduler."""

    def keep(self, ids: Sequence[int], fields: Fields) -> bool:
        """Take these jobs, which have the same fields, or let them pass.

        A gate that takes jobs later hands them to `JobManager.queue` again, or ends them.
        """

    def withdraw(self, job: Job) -> None:
        """Forget the job, if it is here."""

    def reason(self, job: Job) -> str | None:
        """Why the job waits, if it is here."""


class JobManager:
    def __init__(self, table: JobTable, events: Events, rounds: Rounds) -> None:
        self.table = table
        self._events = events
        self._rounds = rounds
        self.gates: list[Gate] = []
        self.open_count: int = table.query(f"SELECT count(*) FROM jobs WHERE {IS_OPEN}").fetchone()[0]

        # These run for every job, so an observer returns at once when it has nothing to do.
        self.on_add: list[Callable[[Spec], object]] = []
        self.on_change: list[Observer] = []
        self.on_end: list[Observer] = []
        self.on_purge: list[Observer] = []
        self._watchers: dict[int, list[Observer]] = {}
        rounds.to_write(table.flush)

    def watch(self, job_id: int, observer: Observer) -> Callable[[], None]:
        """Hear of each change to one job, until the returned function is called."""
        self._watchers.setdefault(job_id, []).append(observer)

        def stop() -> None:
            self._watchers[job_id].remove(observer)
            if not self._watchers[job_id]:
                del self._watchers[job_id]

        return stop

    def added(self, spec: Spec, passed: Sequence[str]) -> None:
        """Announce new jobs, which have gone through these states."""
        self.open_count += len(spec.ids)
        if self._events.has_subscribers:
            for job_id in spec.ids:
                for state in passed:
                    self._publish(job_id, state, spec.fields)
        for observer in self.on_add:
            observer(spec)

    def queue(self, ids: Sequence[int], fields: Fields) -> None:
        """Send submitted jobs to the first gate that keeps them."""
        for gate in self.gates:
            if gate.keep(ids, fields):
                break
        self._rounds.wake()

    def withdraw(self, job: Job) -> None:
        """Take a submitted job from wherever it waits."""
        for gate in self.gates:
            gate.withdraw(job)
        self._rounds.wake()

    def move(self, job: Job, state: str) -> None:
        """Enter a state that is not an end. Set the fields that go with it first."""
        job.state = state
        if self._events.has_subscribers:
            self._publish(job.id, state, job.fields if state in states.WAITING else {})
        self.changed(job)

    def changed(self, job: Job) -> None:
        self.table.save(job)
        for observer in self.on_change:
            observer(job)
        if job.id in self._watchers:
            for observer in list(self._watchers[job.id]):
                observer(job)

    def end(self, job: Job, state: str, when: float) -> None:
        job.own[f"{state}-time"] = when
        self.open_count -= 1
        self.move(job, state)
        self._rounds.call_each(self.on_end, job)
        self._rounds.wake()

    def end_unstarted(self, job: Job, state: str, reason: str) -> None:
        """Cancel or fail a job that no shell has."""
        self.withdraw(job)
        job.own.update(reason=reason, exit_code=outcome.NEVER_RAN)
        self.end(job, state, time.time())

    def reason(self, job: Job) -> str | None:
        """Why a job waits, which is worked out only when asked, or why it ended as it did."""
        if job.state == states.RESERVED:
            return f"reserved until the event wrexec.run.{job.id}"
        if job.state == states.SUBMITTED:
            return next(filter(None, (gate.reason(job) for gate in self.gates)), None)
        reason: str | None = job.own.get("reason")
        return reason

    def describe(self, job: Job) -> dict[str, Any]:
        """The job's fields with its present reason, for the views."""
        return job.fields | {"reason": self.reason(job)}

    def revised(self, job: Job, changes: Fields, check: Callable[[Fields], object] | None = None) -> Job:
        """What `revise` would make of a job, which is left as it is."""
        if changes.get("state", job.state) != job.state:
            raise LwjError(f"job {job.id}'s state is the broker's to change; try lwj cancel", errno.EPERM)
        if job.id in self.table.external:
            cause = f"job {job.id} has been handed to {job.get('on')}"
            raise LwjError(f"{cause}; change it there, or cancel and rerun it", errno.EBUSY)
        own = {**job.own, **changes}
        own.pop("state", None)
        revised = Job(job.id, job.state, job.spec, {k: v for k, v in own.items() if v is not None})
        waits = job.state in states.WAITING and not job.is_dispatched
        if waits and any(key.startswith("opts.") for key in changes):
            revised.own.update(totals(revised.fields))
        if waits and check:
            check(revised.fields)
        return revised

    def revise(self, job: Job, changes: Fields, check: Callable[[Fields], object] | None = None) -> None:
        """Change fields, by key; `None` removes one. A waiting job is queued anew, if `check` accepts it."""
        revised = self.revised(job, changes, check)
        is_queued = job.state == states.SUBMITTED and not job.is_dispatched
        if is_queued:
            self.withdraw(job)
        job.own = revised.own
        self.changed(job)
        if is_queued:
            self.queue([job.id], job.fields)
        self._rounds.wake()

    def purge(self, job: Job) -> None:
        if not job.has_ended:
            raise LwjError(f"job {job.id} is {job.state}; cancel it or wait for it first", errno.EBUSY)
        self.table.remove(job)
        for observer in self.on_purge:
            observer(job)

    def _publish(self, job_id: int, state: str, fields: Fields) -> None:
        sizes = views.event(fields) if fields else {}
        self._events.publish(f"wreck.state.{state}", {"jobid": job_id, "kvs_path": f"lwj.{job_id}", **sizes})
