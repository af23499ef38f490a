"""Programs that call functions in jobs, through `lwj.Executor`. Nothing here touches the store.

    caller.attach   {name, timeout}                 ->  nil, then the name of each new tunnel
    caller.exchange {name, tunnel, number, data}    ->  the data of the next number

A job names its caller in the field `caller`, and is cancelled when that has been gone for its `timeout`.

A job that cannot reach its caller's socket speaks through a *tunnel*, whose two ends take turns. Each request
is held until the other end has sent the next. So it can be repeated, and a new broker needs no state.
"""

import errno
from dataclasses import dataclass, field
from functools import partial

from lwj.errors import LwjError
from lwj.idset import IdSet
from lwj.job import states
from lwj.limits import CALLER_ABSENCE_SECONDS
from lwj_broker.core.rounds import Rounds, Timer
from lwj_broker.core.router import Request, handles
from lwj_broker.job import bulk
from lwj_broker.job.control.stopping import Stopping
from lwj_broker.job.feed import Changes
from lwj_broker.job.model import Spec
from lwj_broker.job.selection import Selection
from lwj_broker.job.table import JobTable

_GONE = "the program that submitted this job has gone"


@dataclass(slots=True)
class _Caller:
    attachment: Request | None = None
    expiry: Timer | None = None
    jobs: list[range] = field(default_factory=list)
    tunnels: dict[str, Request] = field(default_factory=dict)  # The latest request on each.


class Callers:
    def __init__(self, table: JobTable, stopping: Stopping, rounds: Rounds) -> None:
        self._table = table
        self._stopping = stopping
        self._rounds = rounds
        self._callers: dict[str, _Caller] = {}

    def resume(self) -> None:
        """The last broker's callers get some time to come back."""
        for spec in Selection().only(states.OPEN).specs(self._table):
            self._note(spec, CALLER_ABSENCE_SECONDS)

    def hear(self, changes: Changes) -> None:
        for spec, _ in changes.added:
            self._note(spec)

    @handles("caller.attach")
    def attach(self, request: Request, name: str, timeout: int) -> None:
        caller = self._caller(name)
        if caller.expiry:
            caller.expiry.cancel()

        def detach() -> None:
            if caller.attachment is request:
                caller.attachment = None
                caller.expiry = self._rounds.call_later(timeout, partial(self._expire, name))

        caller.attachment = request
        request.hold(detach)
        request.send(None)
        for tunnel, latest in caller.tunnels.items():
            if latest.body["number"] == 0:
                request.send(tunnel)

    @handles("caller.exchange")
    def exchange(self, request: Request, name: str, tunnel: str, number: int, data: bytes) -> bytes | None:
        caller = self._caller(name)
        if latest := caller.tunnels.get(tunnel):
            if latest.body["number"] > number:  # A repeat, whose answer was lost.
                return bytes(latest.body["data"])
            if latest.body["number"] < number:
                latest.reply(data)
            latest.close()
        caller.tunnels[tunnel] = request
        request.hold(partial(caller.tunnels.pop, tunnel))
        if number == 0 and caller.attachment:
            caller.attachment.send(tunnel)
        return None

    def _note(self, spec: Spec, timeout: int = 0) -> None:
        if name := spec.fields.get("caller"):
            self._caller(name, timeout).jobs.append(spec.ids)

    def _caller(self, name: str, timeout: int = 0) -> _Caller:
        """One that is not known has gone, unless it attaches within `timeout`."""
        if name not in self._callers:
            expiry = self._rounds.call_later(timeout, partial(self._expire, name))
            self._callers[name] = _Caller(expiry=expiry)
        return self._callers[name]

    def _expire(self, name: str) -> None:
        caller = self._callers.pop(name)
        if caller.jobs:
            jobs = Selection(IdSet(caller.jobs)).only(states.OPEN).jobs(self._table, newest_first=True)
            cancel = partial(self._stopping.cancel, reason=_GONE)
            bulk.in_slices(self._rounds, map(cancel, jobs), lambda count: None)
        for request in list(caller.tunnels.values()):
            request.fail(LwjError(_GONE, errno.ESRCH))
