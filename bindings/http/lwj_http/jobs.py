"""`/v1/jobs`: ordinary jobs. A handler's docstring is its summary in the OpenAPI document."""

import os
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import Any

import trio
from starlette.responses import Response, StreamingResponse
from starlette.types import Send

from lwj.client import connect
from lwj.errors import LwjError, nearest, quoted
from lwj.job import fields, queries, submitter, typos, views
from lwj.kinds import Choice, Integer
from lwj.options import Option
from lwj.output.follower import Follower, Streams
from lwj_http.calls import Call, json_response

# The other fields need an attached client, or describe the server's own process.
SUBMITTABLE = {
    name: field
    for name, field in fields.REQUEST_FIELDS.items()
    if field in fields.JOB_OPTIONS or name in ("cmdline", "cwd", "environ")
}

_STRIDE = 1 << 20

ID = Option("id", "the job's number", Integer(1))
AFTER = Option("after", "start after this id: the last page's next", Integer(), default=0)
LIMIT = Option("limit", "the most jobs on a page", Integer(1, 500), default=100)
FILTERS = (queries.CRITERIA["name"], queries.CRITERIA["state"])
STREAM = Option("stream", "which output (default: both)", Choice("stdout", "stderr"))
FOLLOW = Option("follow", "whether to go on until the job ends", Choice("true", "false"), default="true")


def submit(call: Call) -> Response:
    """Submit a job."""
    given = call.json()
    for name in given:
        if name not in SUBMITTABLE:
            raise LwjError(f"a request has no field {quoted(name)}; {_remedy(name)}")
    base = call.policy.base
    request = base | views.check_request(given)
    request["environ"] = base["environ"] | request["environ"]
    request["cwd"] = os.path.join(base["cwd"], request["cwd"])
    typos.check(request)
    job_id = submitter.submit(call.client, request)["first"]
    response = json_response(queries.info(call.client, job_id), HTTPStatus.CREATED)
    response.headers["Location"] = f"/v1/jobs/{job_id}"
    return response


def _remedy(name: str) -> str:
    meant = next((field.name for field in fields.JOB_OPTIONS if name in field.mistakes), None)
    return f"use {meant}" if meant else nearest(name, SUBMITTABLE, "/v1/openapi.json lists them")


def list_page(call: Call) -> dict[str, Any]:
    """List jobs in id order, a page at a time."""
    selection = {option.name: value for option in FILTERS if (value := call.query(option))}
    limit = call.query(LIMIT)
    body = {"jobs": selection | {"all": True}, "after": call.query(AFTER)}
    page = call.client.call("job.list", body, repeatable=True)
    jobs = page["jobs"][:limit]
    return {"jobs": jobs, "next": jobs[-1]["id"] if len(page["jobs"]) > limit else page["next"]}


def show(call: Call) -> Any:
    """Read a job."""
    return queries.info(call.client, _id(call))


def cancel(call: Call) -> None:
    """Cancel a job, in whatever state."""
    call.client.call("job.cancel", {"jobs": {"ids": _id(call)}}, repeatable=True)


class _AbortableResponse(StreamingResponse):
    async def stream_response(self, send: Send) -> None:
        """Once the status is sent, the only way to tell of an error is to leave out the body's end."""
        with suppress(LwjError):
            await super().stream_response(send)


def output(call: Call) -> Response:
    """Stream a job's output. If some was not kept, the transfer is broken off after the rest."""
    wanted, follows = call.query(STREAM), call.query(FOLLOW) == "true"
    job_id = show(call)["id"]
    return _AbortableResponse(_output(job_id, wanted, follows), media_type="application/octet-stream")


async def _output(job_id: int, wanted: str | None, follows: bool) -> AsyncIterator[bytes]:
    """A stretch is read only when the last one has been sent, so a slow client costs no memory."""
    pieces: list[bytes] = []

    def keep(new: list[Any]) -> None:
        pieces.extend(map(bytes, new))

    stdout, stderr = (keep if wanted in (None, name) else lambda _: None for name in ("stdout", "stderr"))
    with await trio.to_thread.run_sync(connect) as client:
        follower = await trio.to_thread.run_sync(
            partial(Follower, client, job_id, output=follows, stride=_STRIDE)
        )
        sink = Streams(stdout, stderr, ntasks=follower.job["ntasks"])
        stretches = follower.replay_in_stretches(sink)
        while await (_step(follower, sink) if follows else trio.to_thread.run_sync(next, stretches, False)):
            if pieces:
                yield b"".join(pieces)
                pieces.clear()
    if sink.gap:
        raise LwjError(sink.gap)


async def _step(follower: Follower, sink: Streams) -> bool:
    """Wait for the job's next change or stretch of output. False once there will be none."""
    while not follower.done:
        if await trio.to_thread.run_sync(follower.step, sink, 0):
            return True
        # Waiting here, not in a thread, lets a client that leaves take its request along.
        await trio.lowlevel.wait_readable(follower.fileno())
    return False


def _id(call: Call) -> int:
    job_id: int = ID.parse(call.path(ID.name), ID.name)
    return job_id
