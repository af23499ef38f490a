"""`/v1/jobs`: ordinary jobs. A handler's docstring is its summary in the OpenAPI document."""

import os
import shlex
from http import HTTPStatus
from typing import Any

from starlette.responses import Response

from lwj.client import Body
from lwj.errors import LwjError, nearest, quoted
from lwj.idset import IdSet
from lwj.job import fields, queries, submitter, templates, views
from lwj.job.paging import SORT
from lwj.kinds import Integer, Text
from lwj.options import Option
from lwj.sweeps import submission
from lwj_http.calls import Call, json_response

# The other fields need an attached client, or describe the server's own process.
SUBMITTABLE: dict[str, Option] = {
    name: field
    for name, field in fields.REQUEST_FIELDS.items()
    if field in fields.JOB_OPTIONS or name in ("cmdline", "cwd", "environ")
} | submission.OPTIONS

ID = Option("id", "the job's number", Integer(1))
AFTER = Option("after", "start after this job: the last page's next", Integer(), default=0)
LIMIT = Option("limit", "the most jobs on a page", Integer(1, 500), default=100)
FILTERS = (queries.IDS, queries.CRITERIA["name"], queries.CRITERIA["state"])
SEARCH = Option(
    "search", "only jobs with this in their name, command or params", Text(empty=True), default=""
)


def submit(call: Call) -> Response:
    """Submit a job, or an array of them. The answer is the first, and the header Lwj-Ids has all."""
    given = call.json()
    for name in given:
        if name not in SUBMITTABLE:
            raise LwjError(f"a request has no field {quoted(name)}; {_remedy(name)}")
    base = call.policy.base
    own, sweep = submission.split(given)
    own = views.check_request(own)
    request = base | own | {"environ": base["environ"]}
    if "environ" in own:
        submitter.add_variables(request, own["environ"])
    if "cwd" in own:
        request |= {"cwd": os.path.join(base["cwd"], own["cwd"]), "given_cwd": True}
    reply = submission.submit(call.client, request, sweep)
    first, ids = reply["first"], IdSet([range(reply["first"], reply["last"] + 1)])
    response = json_response(queries.info(call.client, first), HTTPStatus.CREATED)
    response.headers.update({"Location": f"/v1/jobs/{first}", "Lwj-Ids": str(ids)})
    return response


def _remedy(name: str) -> str:
    meant = next((field.name for field in fields.JOB_OPTIONS if name in field.mistakes), None)
    return f"use {meant}" if meant else nearest(name, SUBMITTABLE, "/v1/openapi.json lists them")


def list_page(call: Call) -> Any:
    """List jobs, a page at a time."""
    body = {option.name: call.query(option) for option in (SORT, AFTER, LIMIT)}
    body |= {"jobs": selection(call), "text": call.query(SEARCH)}
    return call.client.call("job.search", body, repeatable=True)


def show(call: Call) -> Any:
    """Read a job."""
    return queries.info(call.client, job_id(call))


def command(call: Call) -> dict[str, Any]:
    """Read the words that a job runs, with its index and its parameters put in."""
    job = show(call)
    own = {"array-index": job["array_index"], "params": job["params"]}
    words = templates.command_line(
        {"cmdline": job["cmdline"] or []} | {key: value for key, value in own.items() if value is not None}
    )
    return {"words": words, "line": shlex.join(words)}


def history(call: Call) -> Any:
    """List what happened to a job, oldest first."""
    return call.client.call("job.history", {"id": job_id(call)}, repeatable=True)


def cancel(call: Call) -> None:
    """Cancel a job, in whatever state."""
    call.client.call("job.cancel", {"jobs": {"ids": job_id(call)}}, repeatable=True)


def job_id(call: Call) -> int:
    return int(ID.parse(call.path(ID.name), ID.name))


def selection(call: Call) -> Body:
    return {option.name: value for option in FILTERS if (value := call.query(option))} | {"all": True}
