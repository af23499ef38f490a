"""The one door by which jobs come in. A request is resolved and checked once, however many jobs it has."""

import os
import time
from collections.abc import Callable, Sequence
from typing import Any

from lwj import limits
from lwj.errors import LwjError, quoted
from lwj.host.allocation import ALLOCATION_END_VARIABLE
from lwj.idset import IdSet
from lwj.job import outcome, params, views
from lwj.job.fields import REQUEST_FIELDS
from lwj.job.totals import totals, wants_gpus
from lwj.kinds import Ids, Words
from lwj.options import Option
from lwj.places import allocation
from lwj.settings import Settings
from lwj_broker.core.router import Effect, Request, handles
from lwj_broker.job.ingest.advice import Advice
from lwj_broker.job.ingest.checks import (
    Checks,
    check_files_differ,
    refuse_array_options,
    refuse_engine_options,
)
from lwj_broker.job.ingest.settings_files import SettingsFiles
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.job.model import Fields, Job, Phase, Spec
from lwj_broker.job.selection import Selection

# It may fill in a request, by field name, after the defaults, and returns further fields by key.
Resolver = Callable[[dict[str, Any], Settings], Fields]

_ARRAY = Option("array", "the indexes of an array", Ids())
_LINES = Option("lines", "a command for each job", Words(empty=False))
_POINTS = Option("points", "the parameters and the command of each job", params.Points())
_PLACEHOLDER_WARNING = "there is no GPU driver here, so the job gets placeholder GPUs"


class Ingest:
    def __init__(
        self,
        lifecycle: Lifecycle,
        settings_files: SettingsFiles,
        resolvers: Sequence[Resolver],
        checks: Checks,
        advice: Advice,
        admit: Callable[[Fields], None],
    ) -> None:
        self._lifecycle = lifecycle
        self._table = lifecycle.table
        self.settings = settings_files.load
        self._resolvers = resolvers
        self._checks = checks
        self._advice = advice
        self._admit = admit
        self._allocation_tmpdir = os.environ.get("TMPDIR") if allocation() else None
        self._unapplied = settings_files.unapplied

    @handles("job.add", Effect.CHANGES)
    def add(
        self,
        request: Request | None,
        fields: dict[str, Any],
        token: bytes | None = None,
        user_file: str | None = None,
        site_files: list[str] | None = None,
        contents: dict[str, bytes | None] | None = None,
        array: str | None = None,
        lines: list[str] | None = None,
        points: list[Any] | None = None,
        once: bool = False,
        reserve: bool = False,
        at_terminal: bool = False,
        use_defaults: bool = True,
    ) -> dict[str, Any]:
        """Record jobs, and queue them unless they are only reserved. A `token` that was seen adds nothing."""
        spec = self._table.submitted_with(token) if token is not None else None
        settings = self.settings(user_file, site_files or [], contents)
        if spec is None and once and (spec := self._namesake(fields)):
            return _reply(spec, _differences(spec, fields)) | {"existed": True, "engine": False}
        if spec is None:
            if sum(each is not None for each in (fields.get("grid"), points, array or lines)) > 1:
                raise LwjError("grid and points each make an array of their own; leave out the rest")
            if lines is not None:
                lines = _LINES.check(lines)
                fields = {**fields, "cmdline": ["sh", "-c", lines[0]]}
            elif points is not None:
                fields, lines = _with_points(fields, _POINTS.check(points))
            job = self.resolve(fields, settings, use_defaults)
            if token is not None:  # It comes from a client, and not from a cron job.
                self._admit(job)
            if not reserve and "on" not in job:
                refuse_engine_options(fields)
            indexes = range(params.size(job["grid"])) if "grid" in job else _indexes(array, lines)
            if not reserve and indexes is None:
                refuse_array_options(fields)
            spec = self.record(job, indexes, lines, token, reserve)
        warnings = [_PLACEHOLDER_WARNING] if spec.fields.get("placeholder-gpus") else []
        warnings += self._unapplied(settings) + self._advice.on(spec, at_terminal=at_terminal)
        return _reply(spec, warnings)

    def run(self, job: Job) -> None:
        """Queue a reserved job, or fail it if what has been written to its record since cannot run."""
        if job.phase is not Phase.RESERVED:
            raise LwjError(f"job {job.id} is {job.state}; only a reserved job can be run")
        try:
            self._checks.check(job.spec)
        except LwjError as error:
            self._lifecycle.end_unstarted(job, outcome.FAILED, str(error))
        else:
            self._lifecycle.enqueue(job)

    def try_out(self, fields: Fields, settings: Settings) -> Spec:
        """Refuse a request for one job as `add` would, but record nothing."""
        job = self.resolve(fields, settings)
        refuse_array_options(fields)
        return self.check(job)

    def resources(self, spec: Spec, fields: Fields, settings: Settings) -> dict[str, Any]:
        """What changes, by key, if a waiting job asks for these resources. Refuses them as `add` would."""
        request = {**views.request_of(spec.fields), **fields}
        if not (request.get("gpus_per_task") or request.get("gpu_mem")):
            request.pop("gpu_model", None)
        job = self.resolve(request, settings, use_defaults=False)
        keys = [REQUEST_FIELDS[name].key for name in fields]
        changes = {key: job.get(key) for key in keys}
        if "placeholder-gpus" in job or "placeholder-gpus" in spec.fields:
            changes["placeholder-gpus"] = "placeholder-gpus" in job
        without_parents = {"after": None, "after-any": None}  # They may have been purged since.
        self.check({**spec.fields, **changes, **totals(job), **without_parents})
        return changes

    def check(self, job: Fields) -> Spec:
        """Refuse a new job that could never run."""
        first = self._table.last_id + 1
        spec = Spec.parse(range(first, first + 1), job)
        self._checks.check(spec)
        return spec

    def resolve(self, given: Fields, settings: Settings, use_defaults: bool = True) -> dict[str, Any]:
        defaults = settings.job_defaults() if use_defaults else {}
        if "on" in defaults and ALLOCATION_END_VARIABLE in os.environ:
            del defaults["on"]  # This instance is what the engine gave, and its jobs are to stay in it.
        request = defaults | views.check_request(given)
        if "options" in defaults:
            request["options"] = defaults["options"] | request["options"]
        job: dict[str, Any] = {}
        for resolve in self._resolvers:
            job |= resolve(request, settings)
        job |= views.job_of(request)
        if given.get("gpu_model") and not wants_gpus(job):
            raise LwjError(
                f"--gpu-model {quoted(job['opts.gpu-model'])} asks for no GPU; add -g or --gpu-mem"
            )
        job |= totals(job)
        if self._allocation_tmpdir:
            job["allocation-tmpdir"] = self._allocation_tmpdir
        if settings["output.limit"] != limits.SPOOL_BYTES:
            job["output-limit"] = settings["output.limit"]
        if wants_gpus(job):
            settings.require_gpus()
        return job

    def record(
        self,
        job: dict[str, Any],
        indexes: Sequence[int] | None,
        lines: list[str] | None,
        token: bytes | None = None,
        reserve: bool = False,
    ) -> Spec:
        if not reserve:
            self.check(job)
        if indexes is not None and len(indexes) > 1:
            check_files_differ(job, lines)
        job["create-time"] = time.time()
        if indexes is not None:
            job["array"] = self._table.last_id + 1
        return self._lifecycle.add(job, Phase.RESERVED if reserve else Phase.QUEUED, indexes, lines, token)

    def _namesake(self, fields: Fields) -> Spec | None:
        """The first submission of that name. Its reruns have the name too."""
        name = views.check_request({"name": fields.get("name")}).get("name")
        if not name:
            raise LwjError("--once knows a submission by its name; give it one with -J")
        return next(Selection(name=name).specs(self._table), None)


def _reply(spec: Spec, warnings: list[str]) -> dict[str, Any]:
    return {"first": spec.ids[0], "last": spec.ids[-1], "warnings": warnings, "engine": bool(spec.engine)}


def _differences(earlier: Spec, fields: Fields) -> list[str]:
    # A snapshot's folder is new each time, and may stand in the command.
    compared = ("grid",) if "snapshot" in fields else ("grid", "cmdline")
    if all(fields[name] == earlier.fields.get(name) for name in compared if name in fields):
        return []
    return [f"{quoted(earlier.name)} was submitted with another command or grid; a new name submits this one"]


def _with_points(fields: Fields, points: list[dict[str, Any]]) -> tuple[dict[str, Any], list[str]]:
    """The request, which needs a command like any other, and what each job's row holds as its line."""
    if "cmdline" not in fields and not all("cmdline" in point for point in points):
        raise LwjError("a point has no command; give each a cmdline, or give one for all")
    return {"cmdline": points[0].get("cmdline"), **fields}, list(map(params.as_line, points))


def _indexes(array: str | None, lines: list[str] | None) -> Sequence[int] | None:
    if array is None and lines is None:
        return None
    ids = IdSet([range(len(lines or ()))]) if array is None else IdSet.parse(_ARRAY.check(array))
    if len(ids) > limits.JOBS_PER_ARRAY:
        raise LwjError(f"{len(ids)} jobs are more than the {limits.JOBS_PER_ARRAY} of an array; split it")
    if lines is not None and len(lines) != len(ids):
        raise LwjError(f"{len(lines)} commands do not match {len(ids)} indexes; leave out the array")
    return ids.ranges[0] if len(ids.ranges) == 1 else list(ids)
