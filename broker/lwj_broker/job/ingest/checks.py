"""What a job may not ask for."""

from collections.abc import Callable, Sequence

from lwj.errors import LwjError, quoted
from lwj.job import params
from lwj.job.fields import ENGINE_ONLY, REQUEST_FIELDS, with_flag
from lwj.job.templates import fill, names_in
from lwj_broker.job.ingest.settings_files import SettingsFiles
from lwj_broker.job.model import Fields, Spec

# A key lies in each job's own directory, and these devices hold nothing to overwrite.
_UNSHARED_OUTPUTS = ("kvs://", "/dev/null", "/dev/pts/")
_ARRAY_OPTIONS = (REQUEST_FIELDS["max_running"], REQUEST_FIELDS["max_fails"])
_ENGINE_OPTIONS = with_flag(ENGINE_ONLY)


class Checks:
    def __init__(self, settings_files: SettingsFiles, checks: Sequence[Callable[[Spec], object]]) -> None:
        self._settings_files = settings_files
        self._checks = checks

    def check(self, spec: Spec) -> None:
        """Raise `LwjError` for a job that could never run, whether it is new or has been changed."""
        if not spec.fields.get("cmdline"):
            raise LwjError("the job has no command; give one as cmdline")
        if "snapshot" in spec.fields and spec.engine == "k8s":
            raise LwjError("a pod cannot reach a snapshot; send the job to workers: lwj workers add --on k8s")
        if "notify-on" in spec.fields and not (spec.fields.get("notify") or "notify-cmd" in spec.fields):
            raise LwjError("--notify-on says when, but not whom; add --notify URL or --notify-cmd CMD")
        if spec.request.gpus:
            self._settings_files.load(None, []).require_gpus()
        for check in self._checks:
            check(spec)


def refuse_array_options(given: Fields) -> None:
    for field in _ARRAY_OPTIONS:
        if given.get(field.name):
            cause = f"--{field.flag} limits the jobs of one array"
            raise LwjError(f"{cause}; use --array, --grid or --each, or drop it")


def refuse_engine_options(given: Fields) -> None:
    for field in _ENGINE_OPTIONS:
        if given.get(field.name):
            raise LwjError(f"--{field.flag} is for a job on an engine; add --on ENGINE, or drop it")


def check_files_differ(job: Fields, lines: Sequence[str] | None) -> None:
    for field in (REQUEST_FIELDS["output"], REQUEST_FIELDS["error"]):
        path = job.get(field.key)
        if not path or path.startswith(_UNSHARED_OUTPUTS) or {"id", "index"} & (used := set(names_in(path))):
            continue
        cause, wanted = f"every job of the array would overwrite {quoted(path)}", "{{index}}"
        if grid := job.get("grid"):
            left_out = [name for name in grid if name not in used and len(params.values_of(grid[name])) > 1]
            if not left_out:
                continue
            cause = f"jobs that differ only in {' and '.join(left_out)} would overwrite {quoted(path)}"
            wanted = " and ".join("{{" + name + "}}" for name in left_out) + ","
        elif lines and used:
            names = {fill(path, params.fields_of_line(line).get("params", {})) for line in lines}
            if len(names) == len(lines):
                continue
        raise LwjError(f"{cause}; put {wanted} or {{{{id}}}} in the name given to -{field.letter}")


def check_folder(has_workers: Callable[[], bool], spec: Spec) -> None:
    """An engine's nodes, or workers, may have a folder that the submitter lacks."""
    if spec.fields.get("missing-cwd") and not (spec.engine or has_workers()):
        raise LwjError(f"there is no folder {quoted(spec.fields['cwd'])}; make it, or give --cwd another")
