"""A job's output: all of it as a stream, or only its end."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import trio
from starlette.responses import Response, StreamingResponse
from starlette.types import Send

from lwj.client import Client
from lwj.errors import LwjError
from lwj.kinds import Choice, Integer
from lwj.options import Option
from lwj.output.follower import Follower, Streams
from lwj_http.calls import Call
from lwj_http.jobs import job_id, show

STREAM = Option("stream", "which output (default: both)", Choice("stdout", "stderr"))
FOLLOW = Option("follow", "whether to go on until the job ends", Choice("true", "false"), default="true")
OFFSET = Option("offset", "start here: the Lwj-Offset header of the last answer", Integer(), default=0)

_STRIDE = 1 << 20
_TAIL_BYTES = 512 << 10
_BYTES = "application/octet-stream"


class _AbortableResponse(StreamingResponse):
    async def stream_response(self, send: Send) -> None:
        """Once the status is sent, the only way to tell of an error is to leave out the body's end."""
        with suppress(LwjError):
            await super().stream_response(send)


def output(call: Call) -> Response:
    """Stream a job's output. If some was not kept, the transfer is broken off after the rest."""
    wanted, follows = call.query(STREAM), call.query(FOLLOW) == "true"
    stretches = _output(call.policy.connect, show(call)["id"], wanted, follows)
    return _AbortableResponse(stretches, media_type=_BYTES)


async def _output(
    connect: Callable[[], Client], id: int, wanted: str | None, follows: bool
) -> AsyncIterator[bytes]:
    """A stretch is read only when the last one has been sent, so a slow client costs no memory."""
    pieces: list[bytes] = []

    def keep(new: list[Any]) -> None:
        pieces.extend(map(bytes, new))

    stdout, stderr = (keep if wanted in (None, name) else lambda _: None for name in ("stdout", "stderr"))
    with await trio.to_thread.run_sync(connect) as client:
        follower = await trio.to_thread.run_sync(
            partial(Follower, client, id, output=follows, stride=_STRIDE)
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


class _Tail(Streams):
    def __init__(self, ntasks: int) -> None:
        super().__init__(self._keep, self._keep, ntasks=ntasks, label=ntasks > 1)
        self.kept = bytearray()
        self.is_cut = False

    def copy(self, kind: int, task: int, fd: int, position: int, length: int) -> None:
        skipped = max(0, length - _TAIL_BYTES - 1)
        self.write(kind, task, os.pread(fd, length - skipped, position + skipped))

    def _keep(self, pieces: list[Any]) -> None:
        self.kept += b"".join(pieces)
        self.is_cut |= len(self.kept) > _TAIL_BYTES
        del self.kept[:-_TAIL_BYTES]


def tail(call: Call) -> Response:
    """Read the end of what a job has written so far. The header Lwj-Cut says whether more came before."""
    follower = Follower(call.client, job_id(call), output=False)
    follower.offset = call.query(OFFSET)
    end = _Tail(follower.job["ntasks"])
    follower.replay(end)
    headers = {"Lwj-Offset": str(follower.offset), "Lwj-Cut": str(end.is_cut).lower()}
    return Response(bytes(end.kept), headers=headers, media_type=_BYTES)
