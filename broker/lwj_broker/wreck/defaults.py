"""Defaults for every job, and settings for one job or task, that scripts keep in the KVS.

`lwj.options`, `lwj.output` and `lwj.epilog` go into a request, so that the record shows them. The
environment, the walltime signal and `lwj.N.TASK` are read at the launch. All is cached from one commit to
the next, so where none of them is set a job pays one test for them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lwj import wire
from lwj.errors import LwjError
from lwj.job.fields import REQUEST_FIELDS, Field
from lwj.kinds import Text
from lwj.kvs_values import decoded
from lwj.limits import VALUE_BYTES
from lwj.options import Option
from lwj.settings import Settings
from lwj.units import format_size
from lwj_broker.job.model import Job
from lwj_broker.kvs.service import Kvs
from lwj_broker.wreck.records import JOBS, job_path, number

_SIGNAL = Option("walltime_signal", "the signal that a job gets at its walltime", Text(empty=True))
_ENVIRON, _CWD, _OPTIONS = (REQUEST_FIELDS[name] for name in ("environ", "cwd", "options"))
_OUTPUT = [field for field in REQUEST_FIELDS.values() if field.key.startswith("output/")]
_EPILOGS = [field for field in REQUEST_FIELDS.values() if field.key.startswith("epilog.")]


@dataclass(frozen=True)
class _Instance:
    """What the KVS says for all jobs. Requests are by field name."""

    options: dict[str, Any]
    output: dict[str, Any]
    epilogs: dict[str, Any]
    environ: dict[str, str]
    signal: str
    has_job_keys: bool


class Defaults:
    def __init__(self, kvs: Kvs, warn: Callable[[str], object]) -> None:
        self._kvs = kvs
        self._warn = warn
        self._cached: _Instance | None = None

    def forget(self) -> None:
        self._cached = None

    def fill_request(self, request: dict[str, Any], _: Settings) -> dict[str, Any]:
        instance = self._cached or self._read()
        if instance.options:
            request["options"] = instance.options | request.get("options", {})
        if "outer_jobids" in request and request.get("options", {}).get("no-filter-jobid"):
            request["environ"] = request["outer_jobids"] | request.get("environ", {})
        files = {} if "output" in request or "error" in request else instance.output
        for name, value in (files | instance.epilogs).items():
            request.setdefault(name, value)
        return {}

    def fill_shared(self, fields: dict[str, Any]) -> None:
        instance = self._cached or self._read()
        if instance.environ:
            fields["environ"] = instance.environ | fields.get("environ", {})
        if "default-path" in fields:
            fields["environ"] = {"PATH": fields["default-path"]} | fields.get("environ", {})
        if instance.signal:
            fields[_SIGNAL.flag] = instance.signal

    def fill_own(self, job: Job, own: dict[str, Any]) -> None:
        instance = self._cached or self._read()
        if instance.environ and "environ" in own:
            own["environ"] = instance.environ | own["environ"]
        if not instance.has_job_keys:
            return
        directory = f"{JOBS}.{job.id}"
        for name in self._kvs.stored.children(job_path(job.id), values=False):
            if name == _SIGNAL.flag and (signal := self._value(f"{directory}.{name}", _SIGNAL)):
                own[name] = signal
            elif (name == "0" or number(name)) and int(name) < job.spec.request.ntasks:
                setup = {
                    field.name: self._value(f"{directory}.{name}.{field.name}", field)
                    for field in (_ENVIRON, _CWD)
                }
                if setup := {key: value for key, value in setup.items() if value}:
                    own.setdefault("by-task", {})[int(name)] = setup
        if "by-task" in own and len(wire.pack(own["by-task"])) > VALUE_BYTES:
            del own["by-task"]  # A start request that no frame holds could never be sent.
            own["refusal"] = (
                f"its tasks' own settings pass the limit of {format_size(VALUE_BYTES)}; use files"
            )

    def _read(self) -> _Instance:
        has_output = isinstance(self._kvs.find(f"{JOBS}.output"), dict)
        output = self._request(_OUTPUT) if has_output else {}
        self._cached = _Instance(
            options=self._value(f"{JOBS}.options", _OPTIONS) or {},
            output=output if "output" in output or "error" in output else {},
            epilogs=self._request(_EPILOGS),
            environ=self._value(f"{JOBS}.environ", _ENVIRON) or {},
            signal=self._value(f"{JOBS}.{_SIGNAL.flag}", _SIGNAL) or "",
            has_job_keys=self._kvs.stored.has_numbers((JOBS,)),
        )
        return self._cached

    def _request(self, fields: list[Field]) -> dict[str, Any]:
        values = {field.name: self._value(f"{JOBS}.{field.key.replace('/', '.')}", field) for field in fields}
        return {name: value for name, value in values.items() if value}

    def _value(self, key: str, option: Option) -> Any:
        """A key's checked value. A bad one must not stop every job of the instance, so it is only logged."""
        value = self._find(key)
        if value in (None, ""):
            return None
        try:
            return option.check(option.kind.loosen(value), key)
        except LwjError as error:
            self._warn(f"{error}; it is ignored")
            return None

    def _find(self, key: str) -> Any:
        """To a Lua script, a JSON object is as good as a directory."""
        if (entry := self._kvs.find(key, deep=True)) is not None:
            return decoded(entry)
        above, _, name = key.rpartition(".")
        table = decoded(self._kvs.find(above)) if above.count(".") > 1 else None
        return table.get(name) if isinstance(table, dict) else None
