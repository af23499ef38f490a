"""Holding jobs back. A hold is a field of the job and nothing else, so it survives a restart."""

from collections.abc import Sequence
from typing import Any

from lwj.job import states
from lwj_broker.core.rounds import Rounds
from lwj_broker.core.router import Effect, Request, handles
from lwj_broker.job import bulk
from lwj_broker.job.job import Job
from lwj_broker.job.manager import Fields, JobManager
from lwj_broker.job.running.dispatch import Dispatcher
from lwj_broker.job.selection import Selection


class Holds:
    def __init__(self, manager: JobManager, dispatcher: Dispatcher, rounds: Rounds) -> None:
        self._manager = manager
        self._table = manager.table
        self._dispatcher = dispatcher
        self._rounds = rounds
        manager.gates.insert(0, self)

    @handles("job.hold", Effect.CHANGES)
    def hold(self, request: Request, jobs: dict[str, Any]) -> None:
        selection = Selection.parse(jobs).require(self._table, states.WAITING, "held")
        bulk.for_each(self._rounds, request, selection.jobs(self._table), self._hold)

    @handles("job.release", Effect.CHANGES)
    def release(self, request: Request, jobs: dict[str, Any]) -> None:
        """A job that is not held is left as it is, so that the request can be repeated."""
        selection = Selection.parse(jobs).check(self._table).only(states.OPEN)
        bulk.for_each(self._rounds, request, selection.jobs(self._table), self._release)

    def keep(self, ids: Sequence[int], fields: Fields) -> bool:
        return bool(fields.get("hold"))

    def withdraw(self, job: Job) -> None:
        """There is nothing to forget."""

    def reason(self, job: Job) -> str | None:
        if not job.get("hold"):
            return None
        # An array's row shows the reason of its first job, whose id alone would not release it.
        return "held until lwj release" if job.get("array") else f"held until lwj release {job.id}"

    def _hold(self, job: Job) -> None:
        if job.state in states.WAITING and not job.get("hold"):
            self._manager.revise(job, {"hold": True})
            if job.is_dispatched:
                self._dispatcher.recall(job)

    def _release(self, job: Job) -> None:
        if job.get("hold") and not job.has_ended:
            self._manager.revise(job, {"hold": False})
