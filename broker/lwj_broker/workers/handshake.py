"""The first two frames of a worker's link: its `Greeting`, and then rank 0's `Welcome` or refusal.

Members go by name, so that a worker and an instance of different versions can still tell each other so.
"""

import errno
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import trio

from lwj import __version__, wire
from lwj.client import refusal
from lwj.errors import LwjError, quoted
from lwj_broker.core.router import check_for

_MOST_BYTES = 1 << 20


class Greeting(NamedTuple):
    credential: str  # Of the invitation. ssh needs none.
    secret: bytes  # The worker's own, by which it is known again.
    has_joined: bool  # And still has jobs or results from then.
    inventory: bytes
    boot: str
    idle_timeout: float | None
    root_address: str  # Where it reaches rank 0's host.
    is_reconnecting: bool = False  # The same `lwj join` has been welcomed before.
    version: str = __version__


class Welcome(NamedTuple):
    rank: int
    name: str
    size: int
    settings: dict[str, Any]  # Those on which both sides must agree.
    shell: list[Any] | None  # The `ShellId` of the shell that rank 0 last gave start requests.
    version: str = __version__


_Message = TypeVar("_Message", Greeting, Welcome)


async def send(stream: trio.abc.Stream, message: Greeting | Welcome) -> None:
    await stream.send_all(wire.frame(wire.HELLO, 0, message._asdict()))


async def refuse(stream: trio.abc.Stream, error: LwjError) -> None:
    with suppress(trio.BrokenResourceError):
        await stream.send_all(wire.frame(wire.ERROR, 0, (error.errno, str(error))))


async def receive(stream: trio.abc.Stream, kind: type[_Message]) -> _Message:
    """Raises the other side's refusal, or `BrokenResourceError` if that has hung up."""
    header = await _read(stream, wire.HEADER)
    size = int.from_bytes(header)
    reader = wire.FrameReader()
    reader.feed(header + await _read(stream, size if size <= _MOST_BYTES else 0))
    match reader.next():
        case wire.ERROR, _, [int(), str()] as error:
            raise refusal(error)
        case wire.HELLO, _, {"version": str(version)} if version != __version__:
            versions = f"the worker runs lwj {quoted(version)}, and the instance {__version__}"
            raise LwjError(f"{versions}; install the same version on both", errno.EPROTO)
        case wire.HELLO, _, {**members} if _fit(members, kind.__annotations__):
            return kind._make(members[name] for name in kind._fields)
    raise LwjError("this connection is for lwj's workers; use lwj join", errno.EBADMSG)


def _fit(members: Mapping[Any, Any], types: Mapping[str, Any]) -> bool:
    return members.keys() == types.keys() and all(check_for(types[name])(members[name]) for name in types)


async def _read(stream: trio.abc.Stream, size: int) -> bytes:
    """Exactly so much: what follows is the link's."""
    data = b""
    while len(data) < size:
        if not (more := await stream.receive_some(size - len(data))):
            raise trio.BrokenResourceError
        data += more
    return data
