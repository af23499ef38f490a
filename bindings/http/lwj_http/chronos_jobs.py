"""Chronos's routes that define, list, run and remove jobs."""

import errno
import shlex
from typing import Any

from starlette.responses import PlainTextResponse, Response

from lwj.cron import chronos
from lwj.cron.requests import define, listed, named
from lwj.errors import LwjError, quoted
from lwj.kinds import Integer, Text
from lwj.options import Option
from lwj_http.calls import Call

GPU_FLAG = "--enable-features=gpu_resources"

_ANY_TEXT = Text(empty=True)
_SEARCHES = {
    Option("name", "", _ANY_TEXT, default=""): ("name",),
    Option("command", "", _ANY_TEXT, default=""): ("command",),
    Option("any", "", _ANY_TEXT, default=""): ("name", "command"),
}
_LIMIT = Option("limit", "", Integer(), default=10)
_OFFSET = Option("offset", "", Integer(), default=0)
_ARGUMENTS = Option("arguments", "", _ANY_TEXT, default="")
_ELEMENTS = Option("numAdditionalElementsProcessed", "", Integer())


def named_job(call: Call) -> dict[str, Any]:
    return named(call.client, call.path("name"))


def define_scheduled(call: Call) -> None:
    job = call.json()
    if job.get("parents"):
        raise LwjError("a job with parents has no schedule; send it to /dependency")
    _define(call, job)


def define_dependent(call: Call) -> None:
    job = call.json()
    if not job.get("parents"):
        raise LwjError("parents is empty; name some, or send the job to /iso8601")
    _define(call, job)


def list_jobs(call: Call) -> list[dict[str, Any]]:
    return list(map(chronos.to_json, listed(call.client)))


def show_job(call: Call) -> dict[str, Any]:
    return chronos.to_json(named_job(call))


def search(call: Call) -> list[dict[str, Any]]:
    wanted = [(call.query(option).casefold(), fields) for option, fields in _SEARCHES.items()]
    found = [
        job
        for job in list_jobs(call)
        if all(any(text in job[field].casefold() for field in fields) for text, fields in wanted)
    ]
    return found[call.query(_OFFSET) :][: call.query(_LIMIT)]


def summary(call: Call) -> dict[str, Any]:
    shown = ("name", "status", "state", "parents", "disabled")
    return {
        "jobs": [
            {name: cron_job[name] for name in shown} | {"schedule": cron_job["schedule"] or ""}
            for cron_job in listed(call.client)
        ]
    }


def run_now(call: Call) -> None:
    text = call.query(_ARGUMENTS)
    try:
        arguments = shlex.split(text)
    except ValueError as error:
        raise LwjError(f"arguments {quoted(text)} cannot be split into words ({error}); correct it") from None
    call.client.call("cron.run", _name(call) | {"arguments": arguments})


def mark_success(call: Call) -> Response:
    try:
        call.client.call("cron.succeed", _name(call))
    except LwjError as error:
        if error.errno != errno.ENOENT:
            raise
        return PlainTextResponse("marked as successful: false")
    return PlainTextResponse("marked as successful: true")


def remove(call: Call) -> None:
    call.client.call("cron.remove", _name(call))


def kill_tasks(call: Call) -> None:
    call.client.call("cron.kill", _name(call))


def progress(call: Call) -> None:
    elements = _ELEMENTS.check(call.json().get(_ELEMENTS.name))
    if not show_job(call)["dataProcessingJobType"]:
        raise LwjError("only a job with dataProcessingJobType reports progress; define it so")
    call.client.call("cron.progress", _name(call) | {"task": call.path("task"), "elements": elements})


def _define(call: Call, job: dict[str, Any]) -> None:
    definition = chronos.to_definition(job, call.policy.base, call.policy.default_gpus)
    if definition["chronos"].get("gpus") and not call.policy.allows_gpus:
        raise LwjError(f"gpus is above 0, but this server gives none; start it with {GPU_FLAG}")
    define(call.client, definition, as_chronos=True)


def _name(call: Call) -> dict[str, Any]:
    return {"name": call.path("name")}
