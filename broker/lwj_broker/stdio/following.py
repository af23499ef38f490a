"""Serving `lwj.output.follower`: a job's states as a stream, and its output by offset.

`reader` is a table: a random `name`, which outlasts a restart of the broker, a `pid` and a `viewpoint`.
"""

import os
from dataclasses import dataclass
from typing import Any

from lwj.errors import LwjError
from lwj.idset import IdSet
from lwj.job import states
from lwj.job.fields import BROKER_ONLY_KEYS
from lwj.messages.launch import Hello
from lwj.messages.stdio import Follow, Record, Unfollow, Wrote
from lwj.output import spool
from lwj_broker.core.rounds import Rounds, Timer
from lwj_broker.core.router import Request, handles
from lwj_broker.job.describe import failed_tasks_of, fields_of, result_fields
from lwj_broker.job.feed import Changes
from lwj_broker.job.ingest.ingest import Ingest
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.job.model import Job, Phase
from lwj_broker.job.queries.unreported import Unreported
from lwj_broker.launch.launcher import Launcher, hears
from lwj_broker.stdio import kvs_copies

_NOT_SHOWN = {"environ", *BROKER_ONLY_KEYS}
_MOST_IN_A_REPLY = 2 << 20
_FIRST_REASON_AFTER = 1.0
_LAST_REASON_AFTER = 60.0


@dataclass(slots=True, eq=False)
class _Follower:
    states: Request
    pid: int | None  # The process for which output is kept, if it is attached.
    state: str = ""
    submitted: bool = False
    reason: str | None = None
    reason_timer: Timer | None = None
    read: Request | None = None  # One that waits for more.


class _Records(spool.Sink):
    def __init__(self) -> None:
        self.records: list[Record] = []

    def write(self, kind: int, task: int, data: bytes) -> None:
        self.records.append((kind, task, data))


class Following:
    def __init__(
        self,
        folder: str,
        lifecycle: Lifecycle,
        ingest: Ingest,
        launcher: Launcher,
        rounds: Rounds,
        unreported: Unreported,
    ) -> None:
        self._unreported = unreported
        self._folder = folder
        self._table = lifecycle.table
        self._queue = lifecycle.queue
        self._ingest = ingest
        self._launcher = launcher
        self._rounds = rounds
        self._viewpoint = spool.viewpoint()
        self._followers: dict[int, dict[bytes, _Follower]] = {}

    @handles("stdio.follow")
    def follow(
        self,
        request: Request,
        reader: dict[str, Any],
        attached: bool,
        offset: int,
        id: int | None = None,
        submission: dict[str, Any] | None = None,
    ) -> None:
        """Stream the job now, at each change of state and when it has a new reason to wait, to its end.

        A `submission` is the body of a `job.add`. Making it here leaves
        no moment in which the job could write more than is kept for its reader.
        """
        name, pid = _identity(reader)
        warnings = []
        if submission is not None:
            added = self._ingest.add(None, **submission)
            id, warnings = added["first"], added["warnings"]
        job = self._table.get(id or 0)
        request.send({"id": job.id, "job": _shown(job), "warnings": warnings})
        if job.has_ended:
            if attached:
                self._unreported.report(IdSet([job.id]))
                self._unreported.read_to_end(job.id)
            return
        # For a client that cannot see the spool, it is the broker that reads.
        holder = (pid if self._sees_spools(reader) else os.getpid()) if attached else None
        follower = _Follower(request, holder, job.state, submitted=submission is not None)
        if earlier := self._followers.get(job.id, {}).get(name):
            earlier.states.close()
        self._followers.setdefault(job.id, {})[name] = follower
        request.hold(lambda: self._forget(job.id, name))
        self._explain_later(job, follower, _FIRST_REASON_AFTER)
        if attached:
            self._launcher.order([0], Follow(job.id, name, offset, holder))

    @handles("stdio.read")
    def read(self, request: Request, id: int, reader: dict[str, Any], offset: int, wait: bool) -> None:
        """Answer with what follows `offset`; with `wait`, not before there is some or the job has ended."""
        name, _ = _identity(reader)
        if offset < 0:
            raise LwjError(f"stdio.read: {offset} is no offset")
        follower = self._followers.get(id, {}).get(name)
        if wait and follower:
            request.hold()
            follower.read = request
            self._launcher.order([0], Follow(id, name, offset, follower.pid))
        else:
            self._answer(request, ended=_has_all_output(self._table.get(id)))

    @handles("stdio.seen")
    def seen(self, request: Request, id: int) -> None:
        """A reader that is not attached has shown all of the job's output, and not just its start or end."""
        self._unreported.read_to_end(id)

    def hear(self, changes: Changes) -> None:
        if self._followers:
            for job in changes.changed().values():
                for follower in list(self._followers.get(job.id, {}).values()):
                    self._tell(follower, job)

    def _tell(self, follower: _Follower, job: Job) -> None:
        if job.has_ended:
            if follower.pid or follower.submitted:
                self._unreported.report(IdSet([job.id]))
            self._dismiss(follower, _shown(job))
        elif follower.submitted and follower.pid and _has_all_output(job) and not kvs_copies.are_wanted(job):
            # An attached `wreckrun` does not wait for the epilog, unless its caller may read keys afterwards.
            self._unreported.report_early(job.id)
            self._dismiss(follower, _shown(job) | result_fields(job))
        elif job.state != follower.state:
            follower.state, follower.reason = job.state, None
            follower.states.send({"job": _shown(job) | {"reason": None}})  # A reason must first last a while.
            self._explain_later(job, follower, _FIRST_REASON_AFTER)
        elif job.attempt.failed_tasks:
            self._explain_later(job, follower, _FIRST_REASON_AFTER)  # Unless the others end meanwhile.

    def _dismiss(self, follower: _Follower, shown: dict[str, Any]) -> None:
        if follower.pid:
            self._unreported.read_to_end(shown["id"])
        follower.states.send({"job": shown})
        self._answer_waiting(follower, ended=True)
        follower.states.reply()

    @hears(Hello)
    def _introduce(self, hello: Hello) -> None:
        """Rank 0's shell may be a new one, which knows of no reader."""
        for job_id, followers in self._followers.items() if hello.rank == 0 else ():
            for name, follower in followers.items():
                if follower.read or follower.pid:
                    offset = follower.read.body["offset"] if follower.read else 0
                    self._launcher.order([0], Follow(job_id, name, offset, follower.pid))

    def _explain_later(self, job: Job, follower: _Follower, delay: float) -> None:
        if follower.reason_timer:
            follower.reason_timer.cancel()
        if job.state == states.SUBMITTED or job.attempt.failed_tasks:
            follower.reason_timer = self._rounds.call_later(
                delay, lambda: self._explain(job.id, follower, delay)
            )

    def _explain(self, job_id: int, follower: _Follower, delay: float) -> None:
        job = self._table.get(job_id)
        if (reason := self._queue.reason(job) or failed_tasks_of(job)) != follower.reason:
            follower.reason = reason
            follower.states.send({"job": _shown(job) | {"reason": reason}})
        self._explain_later(job, follower, min(2 * delay, _LAST_REASON_AFTER))

    def _forget(self, job_id: int, name: bytes) -> None:
        follower = self._followers[job_id].pop(name)
        if not self._followers[job_id]:
            del self._followers[job_id]
        if follower.reason_timer:
            follower.reason_timer.cancel()
        if follower.read:
            follower.read.close()
        self._launcher.order([0], Unfollow(job_id, name))

    @hears(Wrote)
    def _wrote(self, report: Wrote) -> None:
        for follower in list(self._followers.get(report.job, {}).values()):
            self._answer_waiting(follower, ended=False)

    def _answer_waiting(self, follower: _Follower, *, ended: bool) -> None:
        request, follower.read = follower.read, None
        if request:
            try:
                self._answer(request, ended=ended)
            except OSError as error:
                request.fail(LwjError(f"the job's output cannot be read: {error}"))

    def _answer(self, request: Request, *, ended: bool) -> None:
        """Point to the spool's file, or send records. `last` says that nothing will follow them."""
        path, offset = spool.path_of(self._folder, request.body["id"]), request.body["offset"]
        reply: dict[str, Any] = {} if request.body["wait"] else {"size": spool.size(path)}
        if self._sees_spools(request.body["reader"]) and spool.has_file(path):
            request.reply(reply | {"path": path, "last": ended})
            return
        taken, stop = _Records(), offset + _MOST_IN_A_REPLY
        offset = spool.read(path, offset, stop, taken)
        request.reply(reply | {"records": taken.records, "offset": offset, "last": ended and offset < stop})

    def _sees_spools(self, reader: dict[str, Any]) -> bool:
        return reader.get("viewpoint") == self._viewpoint


def _identity(reader: dict[str, Any]) -> tuple[bytes, int]:
    name, pid = reader.get("name"), reader.get("pid")
    if not (isinstance(name, bytes) and isinstance(pid, int) and 0 < pid < 1 << 31):
        raise LwjError("a reader needs a name and a pid; connect with lwj's own client")
    return name, pid


def _has_all_output(job: Job) -> bool:
    return job.phase >= Phase.CLEANUP and job.attempt.result is not None


def _shown(job: Job) -> dict[str, Any]:
    return {key: value for key, value in fields_of(job).items() if key not in _NOT_SHOWN}
