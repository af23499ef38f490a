"""Holding jobs back. A hold is a field of the job and nothing else, so it survives a restart."""

from collections.abc import Sequence
from typing import Any

from lwj.job import states
from lwj_broker.core.rounds import Rounds
from lwj_broker.core.router import Effect, Request, handles
from lwj_broker.job import bulk
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.job.model import Job, Spec
from lwj_broker.job.selection import Selection


class Holds:
    def __init__(self, lifecycle: Lifecycle, rounds: Rounds) -> None:
        self._lifecycle = lifecycle
        self._table = lifecycle.table
        self._rounds = rounds

    @handles("job.hold", Effect.CHANGES)
    def hold(self, request: Request, jobs: dict[str, Any]) -> None:
        selection = Selection.parse(jobs).require(self._table, states.WAITING, "held")
        bulk.for_each(self._rounds, request, selection.jobs(self._table), self._hold)

    @handles("job.release", Effect.CHANGES)
    def release(self, request: Request, jobs: dict[str, Any]) -> None:
        """A job that is not held is left as it is, so that the request can be repeated."""
        selection = Selection.parse(jobs).check(self._table).only(states.OPEN)
        bulk.for_each(self._rounds, request, selection.jobs(self._table), self._release)

    def keep(self, ids: Sequence[int], spec: Spec) -> bool:
        return spec.is_held

    def withdraw(self, job: Job) -> None:
        """There is nothing to forget."""

    def reason(self, job: Job) -> str | None:
        if not job.spec.is_held:
            return None
        # An array's row shows the reason of its first job, whose id alone would not release it.
        return "held until lwj release" if job.spec.array else f"held until lwj release {job.id}"

    def _hold(self, job: Job) -> None:
        if job.state in states.WAITING and not job.spec.is_held:
            self._lifecycle.update(job, {"hold": True})
            self._lifecycle.note(job, "held")

    def _release(self, job: Job) -> None:
        if job.spec.is_held and not job.has_ended:
            self._lifecycle.update(job, {"hold": False})
            self._lifecycle.note(job, "released")
