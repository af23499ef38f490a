"""`/v1/events`: the change feed, as server-sent events."""

import json
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any

import trio
from starlette.responses import Response, StreamingResponse

from lwj import __version__, wire
from lwj.client import Client, refusal
from lwj.errors import LwjError
from lwj.idset import IdSet
from lwj_http.calls import Call

TICK_SECONDS = 3
# Each event makes its readers ask for more. So the more jobs change, the rarer the events: nobody can follow
# a thousand jobs a second, and watching must not slow them down.
_SHORTEST_PAUSE, _LONGEST_PAUSE, _PAUSE_FOR_EACH_JOB = 0.4, 5, 0.01


def events(call: Call) -> Response:
    """Stream the ids of the jobs that change. The stream ends when the broker does."""
    hello = {
        "version": __version__,
        "host": call.client.call("attr.get", {"name": "hostname"}, repeatable=True)["value"],
        "read_only": call.policy.is_read_only,
    }
    return StreamingResponse(_stream(call.policy.connect, hello), media_type="text/event-stream")


async def _stream(connect: Callable[[], Client], hello: dict[str, Any]) -> AsyncIterator[str]:
    with suppress(LwjError), await trio.to_thread.run_sync(connect) as client:
        # The cursor comes first, so that no change falls between a reader's first look and the first event.
        client.send("job.changes")
        changes = await _reply(client)
        yield _event("hello", hello)
        while changes:
            client.send("job.changes", {"cursor": changes["cursor"]})
            while not (changes := await _reply(client, TICK_SECONDS)):
                yield _event("tick", {})
            yield _event("changes", {"ids": changes["ids"]})
            await trio.sleep(_pause_after(changes["ids"]))


async def _reply(client: Client, timeout: float = float("inf")) -> Any:
    """None if it takes longer. Waiting here, not in a thread, lets a reader that leaves end its request."""
    with trio.move_on_after(timeout):
        while (frame := client.take()) is None:
            await trio.lowlevel.wait_readable(client.fileno())
            client.read()
        kind, _, payload = frame
        if kind == wire.ERROR:
            raise refusal(payload)
        return payload
    return None


def _pause_after(ids: str | None) -> float:
    if ids is None:
        return _LONGEST_PAUSE
    return min(_SHORTEST_PAUSE + _PAUSE_FOR_EACH_JOB * len(IdSet.parse(ids)), _LONGEST_PAUSE)


def _event(name: str, data: object) -> str:
    return f"event: {name}\ndata: {json.dumps(data)}\n\n"
