"""The requests and events by which wreck's scripts make and steer jobs, and those behind `flux wreck`.

job.create, job.submit {the record's keys}  -> {jobid, kvs_path, state}
job.kvspath {ids}  -> {paths}
the event wrexec.run.N runs a reserved job, and wreck.N.kill {signal} signals one
"""

import errno
import os
import re
from signal import SIGKILL
from typing import Any

from lwj.errors import LwjError, quoted
from lwj.idset import LARGEST_ID
from lwj.job import fields, states, views
from lwj.job.totals import with_options_for_totals
from lwj_broker.core.router import Effect, Request, handles
from lwj_broker.job.control.stopping import Stopping
from lwj_broker.job.describe import listing_of
from lwj_broker.job.ingest.ingest import Ingest
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.job.table import HAS_ENDED, IS_OPEN
from lwj_broker.wreck import notes
from lwj_broker.wreck.records import JOBS

_RUN = re.compile(r"wrexec\.run\.([0-9]{1,16})")
_KILL = re.compile(r"wreck\.([0-9]{1,16})\.kill")


class WreckRequests:
    def __init__(self, lifecycle: Lifecycle, ingest: Ingest, stopping: Stopping, *, sched: bool) -> None:
        self._lifecycle = lifecycle
        self._table = lifecycle.table
        self._ingest = ingest
        self._stopping = stopping
        self._sched = sched

    @handles("job.create", Effect.CHANGES)
    def create(self, request: Request, /, **record: Any) -> dict[str, Any]:
        return self._add(record, states.RESERVED)

    @handles("job.submit", Effect.CHANGES)
    def submit(self, request: Request, /, **record: Any) -> dict[str, Any]:
        if not self._sched:
            raise LwjError(os.strerror(errno.ENOSYS), errno.ENOSYS)
        return self._add(record, states.SUBMITTED)

    @handles("job.kvspath")
    def kvs_paths(self, request: Request, ids: list[int]) -> dict[str, list[str]]:
        return {"paths": [f"{JOBS}.{job_id}" for job_id in ids]}

    @handles("job.has-scheduler")
    def has_scheduler(self, request: Request) -> bool:
        return self._sched

    @handles("job.recent")
    def recent(self, request: Request, most: int, active_only: bool = False) -> list[dict[str, Any]]:
        """The listings of active jobs, newest first, and then of the latest to have ended, oldest first."""
        most = min(max(most, 0), LARGEST_ID)
        jobs = list(self._table.select(f"WHERE {IS_OPEN} ORDER BY id DESC LIMIT ?", [most]))
        if not active_only:
            latest = self._table.select(f"WHERE {HAS_ENDED} ORDER BY ended DESC LIMIT ?", [most - len(jobs)])
            jobs += reversed(list(latest))
        return list(map(listing_of, jobs))

    @handles("job.set-state", Effect.CHANGES)
    def set_state(self, request: Request, id: int, state: str) -> None:
        """Queue a reserved job or cancel an active one. Other changes are only noted in the record."""
        job = self._table.get(id)
        if state not in states.NUMBERS:
            raise LwjError(f"there is no state {quoted(state)}; use {', '.join(states.NUMBERS)}")
        if job.has_ended:
            self._lifecycle.update(job, notes.adding(job, {"state": state}))
        elif state == states.CANCELLED:
            self._stopping.cancel(job)
        elif state in states.ENDED:  # Whoever waits for that would take the job's resources to be free.
            raise LwjError(f"job {id} is {job.state}, and only the broker can make it {state}", errno.EPERM)
        elif (job.state, state) == (states.RESERVED, states.SUBMITTED) and self._sched:
            self._ingest.run(job)
        else:
            self._lifecycle.update(job, notes.adding(job, {"state": state}))

    @handles("job.note", Effect.CHANGES)
    def note(self, request: Request, id: int, record: dict[str, Any]) -> None:
        """Show these values in a started job's record."""
        job = self._table.get(id)
        if job.state not in states.STARTED:
            raise LwjError(f"job {id} has become {job.state} meanwhile; try again", errno.EAGAIN)
        self._lifecycle.update(job, notes.adding(job, views.from_record(record)))

    def _add(self, record: dict[str, Any], state: str) -> dict[str, Any]:
        # A record shows defaults as if they had been given, and `opts.tasks-per-node` 1 would then bind.
        stated = {
            key: value
            for key, value in views.from_record(record).items()
            if value != fields.BY_KEY[key].default
        }
        job = with_options_for_totals(stated, {})
        for key in job:
            if not fields.BY_KEY[key].flags & fields.MESSAGE:
                raise LwjError(f"a new job's {key} cannot be given; leave it out")
        reserve = state == states.RESERVED
        job_id = self._ingest.add(None, views.request_of(job), reserve=reserve)["first"]
        return {"jobid": job_id, "kvs_path": f"{JOBS}.{job_id}", "state": state}

    def run(self, topic: str, payload: object) -> None:
        if found := _RUN.fullmatch(topic):
            self._ingest.run(self._table.get(int(found[1])))

    def kill(self, topic: str, payload: dict[str, Any] | None) -> None:
        if found := _KILL.fullmatch(topic):
            number = (payload or {}).get("signal", int(SIGKILL))
            if type(number) is not int:
                raise LwjError(f"signal takes a number, not {quoted(number)}")
            job = self._table.find(int(found[1]))
            # Whoever sends this races with the job's own end.
            if job and job.state in states.STARTED:
                self._stopping.signal(job, number)
