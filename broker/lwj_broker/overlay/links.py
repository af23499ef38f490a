"""A broker's connections to its parent and its children, and the heartbeats that show them to be alive.

A child gives its parent up after `instance.silence`, and kills its tasks. The parent waits half as long
again, so those tasks are gone before their jobs are failed or retried. Rank 0 may be too busy to beat, which
is no silence: only it can give their jobs to another rank.
"""

import os
import socket
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import trio

from lwj import wire
from lwj.errors import LwjError
from lwj.host import sockets
from lwj_broker.clients.server import accept_owner
from lwj_broker.core.channel import Channel, SocketChannel
from lwj_broker.core.log import Log
from lwj_broker.core.rounds import Rounds
from lwj_broker.overlay import liveness
from lwj_broker.overlay.routing import Overlay
from lwj_broker.overlay.wiring import Wiring

HUNG_UP = "its broker has gone"

_BEATS_TO_GIVE_UP_PARENT = 10
_BEATS_TO_GIVE_UP_CHILD = 15


@dataclass(eq=False)
class _Link:
    channel: Channel
    rank: int | None = None
    host: str = "an unknown host"
    cause: str = HUNG_UP
    # Counting our own beats, not seconds, lets a whole instance be suspended and go on.
    beats_unanswered: int = 0


class Links:
    _on_gone: Callable[[int, str, str], None]

    def __init__(self, wiring: Wiring, overlay: Overlay, rounds: Rounds, log: Log) -> None:
        self._wiring = wiring
        self._topology = wiring.topology
        self._overlay = overlay
        self._rounds = rounds
        self._log = log
        self._links: dict[int, _Link] = {}

    async def open(self, nursery: trio.Nursery, on_gone: Callable[[int, str, str], None]) -> None:
        """Connect to the parent, and then begin to accept the children.

        `on_gone(rank, host, cause)` is called once for each neighbour that leaves.
        """
        self._on_gone = on_gone
        wiring = self._wiring
        if isinstance(wiring.parent, socket.socket):
            self._add_parent(SocketChannel(self._rounds, wiring.parent), nursery)
        elif isinstance(wiring.parent, str):
            self._add_parent(SocketChannel(self._rounds, sockets.connect(wiring.parent)), nursery)
        elif wiring.parent:
            from lwj_broker.overlay import remote

            self._add_parent(Channel(self._rounds, await remote.dial(wiring.parent)), nursery)
        for child in wiring.children.values():
            nursery.start_soon(self._serve, _Link(SocketChannel(self._rounds, child.link)), None)
        if wiring.local_listener:
            nursery.start_soon(self._accept_local, wiring.local_listener, nursery)
        if wiring.remote_listener:
            from lwj_broker.overlay import remote

            nursery.start_soon(remote.admit, wiring, self._log, self._serve_remote)

    async def watch(self, silence: float, on_beat: Callable[[], None]) -> None:
        """Keep the heartbeats going. Begin once all ranks are up: until then, some are slow to answer."""
        interval = silence / _BEATS_TO_GIVE_UP_PARENT
        while True:
            await trio.sleep(interval)
            for rank in self._overlay.links:
                link = self._links[rank]
                link.channel.post_ahead(wire.frame(wire.ITEM, 0, None))
                is_root_busy = rank == 0 and liveness.is_busy(link.channel.stream, within=1.5 * interval)
                link.beats_unanswered = 0 if is_root_busy else link.beats_unanswered + 1
                timeout = (
                    _BEATS_TO_GIVE_UP_PARENT if rank == self._topology.parent else _BEATS_TO_GIVE_UP_CHILD
                )
                if link.beats_unanswered > timeout:
                    link.cause = f"it was silent for {timeout * interval:g} s"
                    link.channel.abort()
            on_beat()

    def send_down_ahead(self, channel: str) -> None:
        """For when a full disk holds back all that is sent in the usual way."""
        for rank in self._overlay.links.keys() - {self._topology.parent}:
            self._links[rank].channel.post_ahead(wire.frame(wire.ITEM, 0, (channel, None, ())))

    async def children_gone(self) -> None:
        for rank, link in list(self._links.items()):
            if rank != self._topology.parent:
                await link.channel.closed.wait()

    async def leave_parent(self) -> None:
        if self._topology.parent in self._links:
            channel = self._links[self._topology.parent].channel
            channel.close()
            await channel.closed.wait()

    def _add_parent(self, channel: Channel, nursery: trio.Nursery) -> None:
        assert self._topology.parent is not None
        link = _Link(channel)
        channel.post(wire.frame(wire.HELLO, 0, (self._topology.rank, os.uname().nodename)))
        self._register(link, self._topology.parent)
        nursery.start_soon(self._serve, link, None)

    async def _accept_local(self, listener: socket.socket, nursery: trio.Nursery) -> None:
        while True:
            nursery.start_soon(
                self._serve, _Link(SocketChannel(self._rounds, await accept_owner(listener))), None
            )

    async def _serve_remote(self, stream: trio.abc.Stream, certified_rank: int) -> None:
        await self._serve(_Link(Channel(self._rounds, stream)), certified_rank)

    def _register(self, link: _Link, rank: int) -> None:
        link.rank = rank
        self._links[rank] = link
        self._overlay.links[rank] = lambda message: link.channel.post(wire.frame(wire.ITEM, 0, message))

    async def _serve(self, link: _Link, certified_rank: int | None) -> None:
        def on_frame(kind: int, _tag: int, payload: Any) -> None:
            link.beats_unanswered = 0
            match kind, payload:
                case wire.ITEM, _ if link.rank is not None:
                    if payload:
                        self._overlay.receive(payload)
                        self._rounds.wake()
                case wire.HELLO, [int(rank), str(host)] if self._expects(rank) and certified_rank in (
                    None,
                    rank,
                ):
                    link.host = host
                    self._register(link, rank)
                case _:
                    raise LwjError("this socket is for the children of a broker, each of which joins once")

        await link.channel.run(on_frame)
        if link.rank is not None:
            del self._overlay.links[link.rank]
            self._on_gone(link.rank, link.host, link.cause)

    def _expects(self, rank: int) -> bool:
        return rank in self._topology.children and rank not in self._links
