"""Submitting to an engine.

engine.plan {fields, ...}   What `job.add` would send to an engine, as text. For a local job, its listing.
engine.accepted {id}        Answered when the engine has the job; its refusal is ours.
"""

from typing import Any

from lwj.errors import LwjError
from lwj.job import states, views
from lwj.job.fields import LOCAL
from lwj.settings import Settings
from lwj_broker.core.router import Request, handles
from lwj_broker.executors.external.executor import ExternalExecutor, new_tag
from lwj_broker.job.feed import Changes
from lwj_broker.job.ingest.ingest import Ingest
from lwj_broker.job.model import Fields, Job
from lwj_broker.job.table import JobTable


def resolve(request: dict[str, Any], settings: Settings) -> Fields:
    if request.get("on", LOCAL) == LOCAL:
        return {}
    from lwj.engines.admission import admit

    return admit(request, settings)


class EngineRequests:
    def __init__(self, table: JobTable, ingest: Ingest, executor: ExternalExecutor) -> None:
        self._table = table
        self._ingest = ingest
        self._executor = executor
        self._waiting: dict[Request, int] = {}

    @handles("engine.plan")
    def plan(
        self,
        request: Request,
        fields: dict[str, Any],
        user_file: str,
        site_files: list[str],
        use_defaults: bool,
        contents: dict[str, bytes | None] | None = None,
    ) -> str | dict[str, Any]:
        from lwj.engines.engine import EngineJob
        from lwj.engines.registry import engine_for

        job = self._ingest.resolve(
            fields, self._ingest.settings(user_file, site_files, contents), use_defaults
        )
        spec = self._ingest.check(job)
        if not spec.engine:
            return views.listing(job)
        engine_job = EngineJob(new_tag(spec.ids[0]), job)
        return engine_for(engine_job).describe(engine_job)

    @handles("engine.accepted")
    def accepted(self, request: Request, id: int) -> None:
        self._executor.dispatch()
        job = self._table.get(id)
        self._waiting[request] = id
        request.hold(lambda: self._waiting.pop(request))
        _answer(request, job)

    def hear(self, changes: Changes) -> None:
        if self._waiting:
            changed = changes.changed()
            for request, job_id in list(self._waiting.items()):
                if job_id in changed:
                    _answer(request, changed[job_id])


def _answer(request: Request, job: Job) -> None:
    is_accepted = job.attempt.engine and job.attempt.engine.id
    if job.state == states.FAILED and not is_accepted:
        request.fail(LwjError(f"job {job.id}: {job.result.reason}"))
    elif is_accepted or not job.is_active:
        request.reply()
