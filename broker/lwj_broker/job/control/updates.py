"""Changing jobs that have not ended: their resources, priority or walltime, or their array's limit."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from lwj.errors import LwjError, quoted
from lwj.idset import IdSet
from lwj.job import states, views
from lwj.job.fields import REQUEST_FIELDS, UPDATE_OPTIONS
from lwj.settings import Settings
from lwj_broker.core.rounds import Rounds
from lwj_broker.core.router import Effect, Request, handles
from lwj_broker.job import bulk
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.job.model import Fields, Job, Phase, Spec
from lwj_broker.job.selection import Selection


class Updates:
    def __init__(
        self,
        lifecycle: Lifecycle,
        rounds: Rounds,
        load_settings: Callable[[str | None, list[str], dict[str, bytes | None] | None], Settings],
        resolve_resources: Callable[[Spec, Fields, Settings], Fields],
    ) -> None:
        self._lifecycle = lifecycle
        self._table = lifecycle.table
        self._rounds = rounds
        self._load_settings = load_settings
        self._resolve_resources = resolve_resources

    @handles("job.update", Effect.CHANGES)
    def update(
        self,
        request: Request,
        jobs: dict[str, Any],
        fields: dict[str, Any],
        user_file: str | None = None,
        site_files: list[str] | None = None,
        contents: dict[str, bytes | None] | None = None,
    ) -> None:
        """Resources change only for the jobs that wait, of which there must be one.

        `max_running` belongs to an array, so it goes to every job of the selected jobs' arrays.
        """
        given = _checked(fields)
        resources = {name: given.pop(name) for name in list(given) if REQUEST_FIELDS[name].is_opt}
        limit = {"max-running": given.pop("max_running")} if "max_running" in given else {}
        changes = views.job_of(given)
        selected = Selection.parse(jobs)
        selection = selected.require(self._table, states.OPEN, "updated")
        settings = self._load_settings(user_file, site_files or [], contents)

        @lru_cache(64)
        def resolved(spec: Spec) -> Fields:
            return self._resolve_resources(spec, resources, settings)

        if resources:
            waiting = selection.only(states.WAITING)
            if not (waiting.exists(self._table) or selected.is_all):
                cause = "none of these jobs is waiting, so their resources cannot change"
                raise LwjError(f"{cause}; lwj rerun takes the same options for jobs that have ended")
            for spec in waiting.specs(self._table):
                resolved(spec)  # A refusal comes before anything has changed.
        named = selection.resolve(self._table) if limit else None
        if named is not None:
            selection = Selection(named | self._arrays(selected, selection)).only(states.OPEN)

        def change(job: Job) -> None:
            own = dict(changes) if named is None or job.id in named else {}
            if resources and job.state in states.WAITING and (named is None or job.id in named):
                if job.phase is Phase.PENDING:
                    cause = f"job {job.id} is already with its shell or engine, and keeps its resources"
                    raise LwjError(f"{cause}; cancel and rerun it")
                own |= resolved(job.spec if _has_own_resources(job) else job.submission)
            self._change(job, own | (limit if job.spec.array else {}))

        bulk.for_each(self._rounds, request, selection.jobs(self._table), change)

    def _arrays(self, selected: Selection, still_open: Selection) -> IdSet:
        arrays = IdSet(spec.ids for spec in still_open.specs(self._table) if spec.array)
        if arrays or selected.is_all:
            return arrays
        if any(spec.array for spec in selected.specs(self._table)):
            raise LwjError(
                "these jobs have ended, so nothing is left to limit; lwj rerun takes --max-running too"
            )
        raise LwjError("--max-running limits an array, and these jobs are in none; see lwj submit --array")

    def _change(self, job: Job, changes: Fields) -> None:
        if changes and not job.has_ended:
            self._lifecycle.update(job, changes)
            detail = ", ".join(f"{key.removeprefix('opts.')}={value}" for key, value in changes.items())
            self._lifecycle.note(job, "updated", detail)


def _has_own_resources(job: Job) -> bool:
    return any(key.startswith("opts.") for key in job.overrides)


def _checked(fields: Fields) -> dict[str, Any]:
    names = [field.name for field in UPDATE_OPTIONS]
    for name in fields:
        if name not in names:
            raise LwjError(
                f"{quoted(name)} cannot be updated, only {', '.join(names)}; cancel and rerun the job"
            )
    if fields.get("mem") == "auto":
        raise LwjError("--mem auto applies only as a job is submitted; give a size")
    if changes := views.check_request(fields):
        return changes
    raise LwjError(
        f"nothing to change; give one of {', '.join(f'--{field.flag}' for field in UPDATE_OPTIONS)}"
    )
