"""From a request to a job, and from a job to each of its views."""

from __future__ import annotations

from lwj.errors import LwjError, nearest, quoted
from lwj.job import fields
from lwj.job.fields import BY_KEY, REQUEST_FIELDS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping
    from typing import Any

    Values = Mapping[str, Any]

_RECORD = fields.with_flag(fields.RECORD)
_EVENT = fields.with_flag(fields.EVENT)
_LISTING = fields.with_flag(fields.LISTING)
_LUA = fields.with_flag(fields.LUA)
RECORD_KEYS = frozenset(field.key.partition("/")[0] for field in _RECORD)


def check_request(request: Values) -> dict[str, Any]:
    """A request in its stored form. `None` means not given; an unknown or ill-typed field is refused."""
    for name in request:
        if name not in REQUEST_FIELDS:
            raise _no_field(name, REQUEST_FIELDS)
    return {name: REQUEST_FIELDS[name].check(value) for name, value in request.items() if value is not None}


def job_of(request: Values) -> dict[str, Any]:
    return {REQUEST_FIELDS[name].key: value for name, value in request.items()}


def request_of(job: Values) -> dict[str, Any]:
    """The request that would make this job again."""
    return {name: job[field.key] for name, field in REQUEST_FIELDS.items() if field.key in job}


def record(job: Values) -> dict[str, Any]:
    """The values under `lwj.N`, by dotted key. The outcome can be read before there is one."""
    return {"outcome": None} | _folded(job, _RECORD)


def lua_table(job: Values) -> dict[str, Any]:
    return _folded(job, _LUA)


def event(job: Values) -> dict[str, Any]:
    return _folded(job, _EVENT)


def listing(job: Values) -> dict[str, Any]:
    """The job for programs: every field is there by name, null if unset, and those of `opts` apart."""
    listed: dict[str, Any] = {"opts": {}}
    for field in _LISTING:
        if field.is_opt:  # Only what was asked for: wreck's default of one task a node limits nothing.
            listed["opts"][field.name] = job.get(field.key)
        else:
            listed[field.name] = job.get(field.key, field.default)
    return listed


def from_record(values: Values) -> dict[str, Any]:
    """The inverse of `record`: checked values, by the job's own keys."""
    job = {}
    for key, value in values.items():
        for path, member in _members(key, value):
            if (path, member) == ("outcome", None):
                continue
            if path not in BY_KEY or not BY_KEY[path].flags & fields.RECORD:
                raise _no_field(path, RECORD_KEYS)
            job[path] = BY_KEY[path].check(BY_KEY[path].kind.loosen(member), path)
    return job


def _no_field(name: object, known: Iterable[str]) -> LwjError:
    remedy = nearest(str(name), known, "the reference lists a job's fields")
    return LwjError(f"a job has no field {quoted(name)}; {remedy}")


def _members(key: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict) and any(path.startswith(f"{key}/") for path in BY_KEY):
        for name, member in value.items():
            yield from _members(f"{key}/{name}", member)
    else:
        yield key, value


def _folded(job: Values, shown: tuple[fields.Field, ...]) -> dict[str, Any]:
    view: dict[str, Any] = {}
    for field in shown:
        value = job.get(field.key, field.default)
        if value is not None:
            *objects, name = field.key.split("/")
            table = view
            for parent in objects:
                table = table.setdefault(parent, {})
            table[name] = value
    return view
