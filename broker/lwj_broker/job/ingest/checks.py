"""What a job may not ask for."""

from collections.abc import Callable, Sequence

from lwj.errors import LwjError, quoted
from lwj.job.fields import ENGINE_ONLY, REQUEST_FIELDS, with_flag
from lwj.job.templates import names_in
from lwj_broker.job.ingest.settings_files import SettingsFiles
from lwj_broker.job.model import Fields, Spec

# A key lies in each job's own directory, and these devices hold nothing to overwrite.
_UNSHARED_OUTPUTS = ("kvs://", "/dev/null", "/dev/pts/")
_ENGINE_OPTIONS = with_flag(ENGINE_ONLY)


class Checks:
    def __init__(self, settings_files: SettingsFiles, checks: Sequence[Callable[[Spec], object]]) -> None:
        self._settings_files = settings_files
        self._checks = checks

    def check(self, spec: Spec) -> None:
        """Raise `LwjError` for a job that could never run, whether it is new or has been changed."""
        if not spec.fields.get("cmdline"):
            raise LwjError("the job has no command; give one as cmdline")
        if spec.request.gpus:
            self._settings_files.load(None, []).require_gpus()
        for check in self._checks:
            check(spec)


def refuse_array_options(given: Fields) -> None:
    if given.get("max_running"):
        raise LwjError("--max-running limits the jobs of one array; use --array or --each, or drop it")


def refuse_engine_options(given: Fields) -> None:
    for field in _ENGINE_OPTIONS:
        if given.get(field.name):
            raise LwjError(f"--{field.flag} is for a job on an engine; add --on ENGINE, or drop it")


def check_files_differ(job: Fields) -> None:
    for field in (REQUEST_FIELDS["output"], REQUEST_FIELDS["error"]):
        path = job.get(field.key)
        if path and not path.startswith(_UNSHARED_OUTPUTS) and not {"id", "index"} & set(names_in(path)):
            cause = f"every job of the array would overwrite {quoted(path)}"
            raise LwjError(f"{cause}; put {{{{index}}}} or {{{{id}}}} in the name given to -{field.letter}")
