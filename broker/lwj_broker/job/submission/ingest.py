"""Taking jobs in: a request is resolved and checked once, whatever the number of its jobs."""

import os
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from lwj import limits, settings_paths
from lwj.errors import LwjError, quoted
from lwj.host.allocation import ALLOCATION_END_VARIABLE
from lwj.idset import IdSet
from lwj.job import states, views
from lwj.job.fields import REQUEST_FIELDS
from lwj.job.templates import names_in
from lwj.job.totals import totals, wants_gpus
from lwj.kinds import Ids, Words
from lwj.options import Option
from lwj.settings import Settings, load
from lwj_broker.core.config import Config
from lwj_broker.core.router import Effect, Request, handles
from lwj_broker.job.job import Job, Spec
from lwj_broker.job.manager import Fields, JobManager
from lwj_broker.job.running.dispatch import Dispatcher
from lwj_broker.job.submission.advice import Advice

_ARRAY = Option("array", "the indexes of an array", Ids())
_LINES = Option("lines", "a command for each job", Words(empty=False))
# A key lies in each job's own directory, and these devices hold nothing to overwrite.
_UNSHARED_OUTPUTS = ("kvs://", "/dev/null", "/dev/pts/")
_PLACEHOLDER_WARNING = "there is no GPU driver here, so the job gets placeholder GPUs"


class Ingest:
    def __init__(self, config: Config, manager: JobManager, dispatcher: Dispatcher, advice: Advice) -> None:
        self._config = config
        self._manager = manager
        self._dispatcher = dispatcher
        self._advice = advice
        # Each may fill in a request, by field name, after the defaults, and return fields by key.
        self.resolvers: list[Callable[[dict[str, Any], Settings], Fields]] = []
        # Each may refuse a job, by key, with an `LwjError`.
        self.checks: list[Callable[[Fields], object]] = [dispatcher.check]

    @handles("job.add", Effect.CHANGES)
    def add(
        self,
        request: Request | None,
        fields: dict[str, Any],
        token: bytes | None = None,
        user_file: str | None = None,
        site_files: list[str] | None = None,
        array: str | None = None,
        lines: list[str] | None = None,
        reserve: bool = False,
        at_terminal: bool = False,
        use_defaults: bool = True,
    ) -> dict[str, Any]:
        """Record jobs, and queue them unless they are only reserved. A `token` that was seen adds nothing."""
        spec = self._manager.table.submitted_with(token) if token is not None else None
        if spec is None:
            if lines is not None:
                lines = _LINES.check(lines)
                fields = {**fields, "cmdline": ["sh", "-c", lines[0]]}
            job = self.resolve(fields, self.settings(user_file, site_files or []), use_defaults)
            if not reserve and "on" not in job:
                _refuse_engine_options(fields)
            if not reserve and array is None and lines is None:
                refuse_array_options(fields)
            spec = self.record(job, _indexes(array, lines), lines, token, reserve)
        warnings = [_PLACEHOLDER_WARNING] if spec.fields.get("placeholder-gpus") else []
        if at_terminal:
            warnings += self._advice.on(spec.fields)
        is_for_engine = "engine" in spec.fields
        return {"first": spec.ids[0], "last": spec.ids[-1], "warnings": warnings, "engine": is_for_engine}

    def run(self, job: Job) -> None:
        """Queue a reserved job, or fail it if what has been written to its record since cannot run."""
        if job.state != states.RESERVED:
            raise LwjError(f"job {job.id} is {job.state}; only a reserved job can be run")
        try:
            self.check(job.fields)
        except LwjError as error:
            self._manager.end_unstarted(job, states.FAILED, str(error))
            return
        if self._dispatcher.allocates(job.fields):
            self._manager.move(job, states.SUBMITTED)
        else:
            job.state = states.SUBMITTED
            self._manager.table.save(job)
        self._manager.queue([job.id], job.fields)

    def try_out(self, fields: Fields, user_file: str | None, site_files: list[str]) -> None:
        """Refuse a request as `add` would, but record nothing."""
        self.check(self.resolve(fields, self.settings(user_file, site_files)))
        refuse_array_options(fields)

    def check(self, job: Fields) -> None:
        """Refuse a job that could never run."""
        if not job.get("cmdline"):
            raise LwjError("the job has no command; give one as cmdline")
        _check_gpus_allowed(job, self.settings(None, []))
        for check in self.checks:
            check(job)

    def resolve(self, given: Fields, settings: Settings, use_defaults: bool = True) -> dict[str, Any]:
        defaults = settings.job_defaults() if use_defaults else {}
        if "on" in defaults and ALLOCATION_END_VARIABLE in os.environ:
            del defaults["on"]  # This instance is what the engine gave, and its jobs are to stay in it.
        request = defaults | views.check_request(given)
        if "options" in defaults:
            request["options"] = defaults["options"] | request["options"]
        job: dict[str, Any] = {}
        for resolve in self.resolvers:
            job |= resolve(request, settings)
        job |= views.job_of(request)
        if given.get("gpu_model") and not wants_gpus(job):
            raise LwjError(
                f"--gpu-model {quoted(job['opts.gpu-model'])} asks for no GPU; add -g or --gpu-mem"
            )
        if "inside" in job:
            job["opts.ntasks"] = job["opts.nnodes"] = len(self._dispatcher.parent_of(job).allocation)
        job |= totals(job)
        if settings["output.limit"] != limits.SPOOL_BYTES:
            job["output-limit"] = settings["output.limit"]
        _check_gpus_allowed(job, settings)
        if wants_gpus(job) and "engine" not in job and self._dispatcher.has_only_placeholders():
            job["placeholder-gpus"] = True
        elif not self._config.is_default:
            # Only the default instance leaves it to each submitter's mask which GPUs a job may have.
            job.pop("gpu-mask", None)
        return job

    def record(
        self,
        job: dict[str, Any],
        indexes: Sequence[int] | None,
        lines: list[str] | None,
        token: bytes | None = None,
        reserve: bool = False,
    ) -> Spec:
        table = self._manager.table
        if not reserve:
            self.check(job)
        if indexes is not None and len(indexes) > 1:
            check_files_differ(job)
        job["create-time"] = time.time()
        if indexes is not None:
            job["array"] = table.last_id + 1
        state = states.RESERVED if reserve else states.SUBMITTED
        spec = table.add(job, state, indexes=indexes, lines=lines, token=token)
        is_scheduled = not reserve and self._dispatcher.allocates(job)
        self._manager.added(spec, states.WAITING if is_scheduled else [states.RESERVED])
        if not reserve:
            self._manager.queue(spec.ids, spec.fields)
        return spec

    def settings(self, user_file: str | None, site_files: list[str]) -> Settings:
        user_file = self._config.given.get("config") or user_file or settings_paths.user_file()
        sites = (*settings_paths.site_files(), *site_files)
        return _load(user_file, sites, tuple(map(_version, (settings_paths.SYSTEM_FILE, user_file, *sites))))


def refuse_array_options(given: Fields) -> None:
    if given.get("max_running"):
        raise LwjError("--max-running limits the jobs of one array; use --array or --each, or drop it")


def _refuse_engine_options(given: Fields) -> None:
    for field in (REQUEST_FIELDS["engine_arg"], REQUEST_FIELDS["gpu_provider"]):
        if given.get(field.name):
            raise LwjError(f"--{field.flag} is for a job on an engine; add --on ENGINE, or drop it")


def _check_gpus_allowed(job: Fields, settings: Settings) -> None:
    if wants_gpus(job):
        settings.require_gpus()


def check_files_differ(job: Fields) -> None:
    for field in (REQUEST_FIELDS["output"], REQUEST_FIELDS["error"]):
        path = job.get(field.key)
        if path and not path.startswith(_UNSHARED_OUTPUTS) and not {"id", "index"} & set(names_in(path)):
            cause = f"every job of the array would overwrite {quoted(path)}"
            raise LwjError(f"{cause}; put {{{{index}}}} or {{{{id}}}} in the name given to -{field.letter}")


def _indexes(array: str | None, lines: list[str] | None) -> Sequence[int] | None:
    if array is None and lines is None:
        return None
    ids = IdSet([range(len(lines or ()))]) if array is None else IdSet.parse(_ARRAY.check(array))
    if len(ids) > limits.JOBS_PER_ARRAY:
        raise LwjError(f"{len(ids)} jobs are more than the {limits.JOBS_PER_ARRAY} of an array; split it")
    if lines is not None and len(lines) != len(ids):
        raise LwjError(f"{len(lines)} commands do not match {len(ids)} indexes; leave out the array")
    return ids.ranges[0] if len(ids.ranges) == 1 else list(ids)


@lru_cache(16)
def _load(user_file: str, site_files: tuple[str, ...], versions: object) -> Settings:
    """`versions` only keeps the cache from serving a file that has changed."""
    return load(user_file, site_files)


def _version(path: str) -> object:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns
