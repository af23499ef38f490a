"""Changing the priority, the walltime or the array's limit of jobs that have not ended."""

from typing import Any

from lwj.errors import LwjError, quoted
from lwj.idset import IdSet
from lwj.job import states, views
from lwj.job.fields import UPDATE_OPTIONS
from lwj_broker.core.rounds import Rounds
from lwj_broker.core.router import Effect, Request, handles
from lwj_broker.job import bulk
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.job.model import Fields, Job
from lwj_broker.job.selection import Selection


class Updates:
    def __init__(self, lifecycle: Lifecycle, rounds: Rounds) -> None:
        self._lifecycle = lifecycle
        self._table = lifecycle.table
        self._rounds = rounds

    @handles("job.update", Effect.CHANGES)
    def update(self, request: Request, jobs: dict[str, Any], fields: dict[str, Any]) -> None:
        """`max_running` belongs to an array, so it goes to every job of the selected jobs' arrays."""
        changes = _checked(fields)
        selection = Selection.parse(jobs).require(self._table, states.OPEN, "updated")
        if "max-running" not in changes:
            chosen = selection.jobs(self._table)
            bulk.for_each(self._rounds, request, chosen, lambda job: self._change(job, changes))
            return
        named = selection.resolve(self._table)
        arrays = IdSet(spec.ids for spec in selection.specs(self._table) if spec.array)
        if not arrays and not selection.is_all:
            raise LwjError(
                "--max-running limits an array, and these jobs are in none; see lwj submit --array"
            )
        limit = {"max-running": changes.pop("max-running")}

        def change(job: Job) -> None:
            self._change(job, (changes if job.id in named else {}) | (limit if job.spec.array else {}))

        bulk.for_each(
            self._rounds, request, Selection(named | arrays).only(states.OPEN).jobs(self._table), change
        )

    def _change(self, job: Job, changes: Fields) -> None:
        if changes and not job.has_ended:
            self._lifecycle.update(job, changes)
            self._lifecycle.note(
                job, "updated", ", ".join(f"{key}={value}" for key, value in changes.items())
            )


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
