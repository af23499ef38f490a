"""Chronos's job JSON: its fields, declared once, and the way to a cron job's definition and back."""

import math
import os
import re
import shlex
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo

from lwj.errors import LwjError, quoted
from lwj.host import users
from lwj.job.fields import REQUEST_FIELDS
from lwj.kinds import Integer, Kind, Switch, Text, TextTable, Words
from lwj.options import Option
from lwj.units import SIZE_UNITS, plain

SHELL = ["/bin/sh", "-c"]
# This runs a program under another name, which sh cannot do. The options keep bash from reading any file.
_WITH_ARGV0 = ["/bin/bash", "--norc", "-pc", 'exec -a "$0" -- "$@"']
ONCE_NOW = "R1//PT24H"


class Name(Kind):
    wants = "up to 200 letters, digits, '_', '.' and '-'"
    metavar = "NAME"

    def check(self, value: object) -> str:
        if not isinstance(value, str) or not re.fullmatch(r"[\w.-]{1,200}", value, re.ASCII):
            raise ValueError
        return value


class Zone(Kind):
    wants = "the name of a time zone, such as Europe/Paris"
    metavar = "ZONE"

    def check(self, value: object) -> str:
        try:
            return ZoneInfo(Text().check(value)).key
        except (KeyError, OSError):
            raise ValueError from None


class _Number(Kind):
    """Chronos takes numbers as strings too."""

    def __init__(self, *, whole: bool = False) -> None:
        self.whole = whole
        self.wants = f"a {'whole ' * whole}number that is not negative"

    def check(self, value: object) -> float:
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise ValueError
        number = float(value)
        if not 0 <= number < 1 << 32 or (self.whole and not number.is_integer()):
            raise ValueError
        return int(number) if self.whole else number


class _Flag(Switch):
    def check(self, value: object) -> bool:
        return value == "true" if value in ("true", "false") else super().check(value)


class _Time(Kind):
    wants = "a time such as 2024-05-01T08:00:00.000Z"

    def check(self, value: object) -> float:
        moment = datetime.fromisoformat(Text().check(value))
        # Not every time that can be written has a year in UTC, in which it is listed.
        moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
        return Integer().check(math.floor(moment.timestamp() * 1000)) / 1000


class _Arguments(Words):
    """Chronos takes numbers and booleans for text, here and in a variable's value."""

    def check(self, value: object) -> list[str]:
        return super().check(self.loosen(value))


class _Variables(Kind):
    wants = 'a list of {"name": ..., "value": ...}'

    def check(self, value: object) -> list[dict[str, str]]:
        if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
            raise ValueError
        table = TextTable().check({item.get("name"): Text().loosen(item.get("value")) for item in value})
        return [{"name": name, "value": text} for name, text in table.items()]


class _Field(Option):
    def __init__(self, name: str, kind: Kind, default: object, ours: str = "") -> None:
        """`ours` is the field's name in a cron job, if it has its own place there."""
        super().__init__(name, "", kind, default=default)
        self.ours = ours


_TEXT, _FLAG, _COUNT, _TIME = Text(empty=True), _Flag(), _Number(whole=True), _Time()
_FIELDS = (
    _Field("name", Name(), None, "name"),
    _Field("schedule", _TEXT, None, "schedule"),
    _Field("scheduleTimeZone", Zone(), "", "time_zone"),
    _Field("parents", Words(), None, "parents"),
    _Field("retries", _COUNT, 2, "retries"),
    _Field("disabled", _FLAG, False, "disabled"),
    _Field("concurrent", _FLAG, False, "concurrent"),
    _Field("softError", _FLAG, False, "soft_error"),
    _Field("successCount", _COUNT, 0, "success_count"),
    _Field("errorCount", _COUNT, 0, "error_count"),
    _Field("errorsSinceLastSuccess", _COUNT, 0, "errors_since_last_success"),
    _Field("lastSuccess", _TIME, "", "last_success"),
    _Field("lastError", _TIME, "", "last_error"),
    _Field("command", _TEXT, ""),
    _Field("shell", _FLAG, True),
    _Field("arguments", _Arguments(), []),
    _Field("cpus", _Number(), 0.1),
    _Field("mem", _Number(), 128.0),
    _Field("disk", _Number(), 256.0),
    _Field("gpus", _Number(), 0),
    _Field("maxCompletionTime", _COUNT, 0),
    _Field("highPriority", _FLAG, False),
    _Field("environmentVariables", _Variables(), []),
    _Field("owner", _TEXT, ""),
    _Field("ownerName", _TEXT, ""),
    _Field("description", _TEXT, ""),
    _Field("runAsUser", _TEXT, ""),
    _Field("epsilon", _TEXT, "PT60S"),
    _Field("dataProcessingJobType", _FLAG, False),
)
_DEFAULTS = {field.name: field.default for field in _FIELDS}

# What needs Mesos, each with the value that asks for nothing.
_UNSUPPORTED: dict[str, object] = {
    "container": None,
    "constraints": [],
    "fetch": [],
    "uris": [],
    "executor": "",
    "executorFlags": "",
    "taskInfoData": "",
    "async": False,
}


def to_definition(job: object, base: Mapping[str, Any], default_gpus: int = 0) -> dict[str, Any]:
    """A Chronos job as the body of `cron.define`. `base` is the job request that it adds to."""
    given = _checked(job)
    if default_gpus:
        given.setdefault("gpus", default_gpus)
    ours = {field.ours: given.pop(field.name) for field in _FIELDS if field.ours and field.name in given}
    if not ours.get("parents"):
        ours.setdefault("schedule", ONCE_NOW)
    return {**ours, "chronos": given, "fields": _request(given, base)}


def to_json(cron_job: Mapping[str, Any]) -> dict[str, Any]:
    """An item of `cron.list` as Chronos would list it."""
    listed = described(cron_job["fields"], cron_job["chronos"]) | _UNSUPPORTED
    # An older release read `arguments` otherwise. Its jobs keep their commands, even if posted back.
    if cron_job["chronos"] and _cmdline(listed) != cron_job["fields"]["cmdline"]:
        listed |= _from_cmdline(cron_job["fields"]["cmdline"])
    for field in _FIELDS:
        if field.ours and (value := cron_job[field.ours]) is not None:
            listed[field.name] = format_time(value) if field.kind is _TIME else value
    for name in ("schedule", "scheduleTimeZone") if cron_job["parents"] else ("parents",):
        del listed[name]
    return listed


def format_time(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _checked(job: object) -> dict[str, Any]:
    """The fields that were given. As in Chronos, unknown ones are ignored and empty means not given."""
    if not isinstance(job, dict):
        raise LwjError("a Chronos job is a JSON object; give one with a name and a command")
    for name in _UNSUPPORTED:
        if job.get(name) and job[name] != "false":
            raise LwjError(f"{name} needs Mesos and cannot be honoured here; leave it out")
    given = {
        field.name: field.check(job[field.name]) for field in _FIELDS if job.get(field.name) not in (None, "")
    }
    for name in ("name", "command"):
        if name not in given:
            raise LwjError(f"the job has no {name}; give one")
    if re.match(r"(http|ftp)s?://", given["command"]):
        raise LwjError("a command that is a URL needs Mesos to fetch it; give the path of a copy")
    if given.get("runAsUser", _user()) != _user():
        raise LwjError(f"runAsUser is {quoted(given['runAsUser'])}, but jobs run as {_user()}; leave it out")
    return {name: value for name, value in given.items() if value or name not in ("cpus", "mem", "disk")}


def _request(given: Mapping[str, Any], base: Mapping[str, Any]) -> dict[str, Any]:
    job = _DEFAULTS | dict(given)
    variables = {item["name"]: item["value"] for item in job["environmentVariables"]}
    request = {
        **base,
        "cmdline": _cmdline(job),
        "environ": base.get("environ", {}) | variables,
        "cores_per_task": REQUEST_FIELDS["cores_per_task"].check(job["cpus"], "cpus"),
        "gpus_per_task": REQUEST_FIELDS["gpus_per_task"].check(job["gpus"], "gpus"),
        "walltime": job["maxCompletionTime"],
        "priority": int(job["highPriority"]),
    }
    if "mem" in given:
        request["mem"] = math.ceil(given["mem"] * SIZE_UNITS["M"])
    return request


def _cmdline(job: Mapping[str, Any]) -> list[str]:
    """As Mesos runs it: a shell gets no arguments, and a program gets them as its whole argv."""
    command = job["command"]
    if job["shell"]:
        return [*SHELL, command]
    argv0, *rest = job["arguments"] or [command]
    return [command, *rest] if argv0 == command else [*_WITH_ARGV0, argv0, command, *rest]


def _from_cmdline(cmdline: list[str]) -> dict[str, Any]:
    if cmdline[:-1] == SHELL:
        return {"command": cmdline[-1], "shell": True, "arguments": []}
    return {"command": cmdline[0], "shell": False, "arguments": cmdline}


def with_arguments(cmdline: list[str], arguments: list[str]) -> list[str]:
    """Add words to a command, quoted if a shell will read them."""
    if arguments and cmdline[:-1] == SHELL:
        return [*SHELL, f"{cmdline[-1].rstrip()} {shlex.join(arguments)}"]
    return cmdline + arguments


def described(request: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A cron job's command, resources and owner in Chronos's terms, however it was defined."""
    job: dict[str, Any] = _DEFAULTS | {"runAsUser": _user()} | dict(given or _from_request(request))
    return job | {"gpus": plain(job["gpus"])}


def _from_request(request: Mapping[str, Any]) -> dict[str, Any]:
    """The Chronos fields of a cron job that `lwj cron add` defined."""
    fields = {
        "command": shlex.join(request["cmdline"]),
        "cpus": float(request.get("cores_per_task", 1)),
        "gpus": request.get("gpus_per_task", 0),
        "maxCompletionTime": request.get("walltime", 0),
        "highPriority": request.get("priority", 0) > 0,
    }
    if isinstance(request.get("mem"), int):
        fields["mem"] = request["mem"] / SIZE_UNITS["M"]
    return fields


@cache
def _user() -> str:
    return users.name_of(os.geteuid()) or str(os.geteuid())
