"""Changing the priority, the walltime or the array's limit of jobs that have not ended."""

from typing import Any

from lwj.errors import LwjError, quoted
from lwj.idset import IdSet
from lwj.job import states, views
from lwj.job.fields import UPDATE_OPTIONS
from lwj.messages.launch import SetWalltime
from lwj_broker.core.rounds import Rounds
from lwj_broker.core.router import Effect, Request, handles
from lwj_broker.job import bulk
from lwj_broker.job.job import Job
from lwj_broker.job.manager import Fields, JobManager
from lwj_broker.job.running.dispatch import Dispatcher
from lwj_broker.job.selection import Selection
from lwj_broker.launch.launcher import Launcher
from lwj_broker.sched.scheduler import Scheduler


class Updates:
    def __init__(
        self,
        manager: JobManager,
        dispatcher: Dispatcher,
        scheduler: Scheduler,
        launcher: Launcher,
        rounds: Rounds,
    ) -> None:
        self._manager = manager
        self._table = manager.table
        self._dispatcher = dispatcher
        self._scheduler = scheduler
        self._launcher = launcher
        self._rounds = rounds

    @handles("job.update", Effect.CHANGES)
    def update(self, request: Request, jobs: dict[str, Any], fields: dict[str, Any]) -> None:
        """`max_running` belongs to an array, so it goes to every job of the selected jobs' arrays."""
        changes = _checked(fields)
        selection = Selection.parse(jobs).require(self._table, states.OPEN, "updated")
        if "max-running" not in changes:
            chosen = selection.jobs(self._table)
            bulk.for_each(self._rounds, request, chosen, lambda job: self.change(job, changes))
            return
        named = selection.resolve(self._table)
        arrays = IdSet(spec.ids for spec in selection.specs(self._table) if "array" in spec.fields)
        if not arrays and not selection.is_all:
            raise LwjError(
                "--max-running limits an array, and these jobs are in none; see lwj submit --array"
            )
        limit = {"max-running": changes.pop("max-running")}

        def change(job: Job) -> None:
            self.change(job, (changes if job.id in named else {}) | (limit if job.get("array") else {}))

        bulk.for_each(
            self._rounds, request, Selection(named | arrays).only(states.OPEN).jobs(self._table), change
        )

    def change(self, job: Job, changes: Fields) -> None:
        """Revise a job, and tell those who have it already."""
        if job.has_ended or not changes:
            return
        self._manager.revise(job, changes)
        if not job.is_dispatched:
            return
        if "max-running" in changes and self._dispatcher.allocates(job.fields):
            self._scheduler.change_limit(job.get("array"), changes["max-running"])
        if "walltime" in changes:
            self._scheduler.retime(job.id, changes["walltime"])
            self._launcher.order(job.ranks, SetWalltime(job.id, changes["walltime"]))
        if job.state == states.SUBMITTED:
            self._dispatcher.recall(job)


def _checked(fields: Fields) -> dict[str, Any]:
    names = [field.name for field in UPDATE_OPTIONS]
    for name in fields:
        if name not in names:
            raise LwjError(
                f"{quoted(name)} cannot be updated, only {', '.join(names)}; cancel and rerun the job"
            )
    if changes := views.job_of(views.check_request(fields)):
        return changes
    raise LwjError(f"nothing to change; give {' or '.join(f'--{field.flag}' for field in UPDATE_OPTIONS)}")
