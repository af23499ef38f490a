"""A broker's connections to its parent and its children, and the heartbeats that show them to be alive.

A child gives its parent up after `instance.silence`, and kills its tasks. The parent waits half as long
again, so those tasks are gone before their jobs are failed or retried. Rank 0 may be too busy to beat, which
is no silence: only it can give their jobs to another rank. A worker makes no such allowance, since a proxy
may stand in between, and it loses nothing by hanging up.
"""

import itertools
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
from lwj_broker.overlay.wiring import RemoteParent, Wiring

HUNG_UP = "its broker has gone"

_BEATS_TO_GIVE_UP_PARENT = 10
_BEATS_TO_GIVE_UP_CHILD = 15
_WORKERS_BEAT_EVERY = 3  # Rank 0 may have a thousand.
_HEARTBEAT = wire.frame(wire.ITEM, 0, None)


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
    _nursery: trio.Nursery
    _watches_workers = False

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
        self._on_gone, self._nursery = on_gone, nursery
        wiring = self._wiring
        if isinstance(wiring.parent, socket.socket):
            self._add_parent(SocketChannel(self._rounds, wiring.parent), nursery)
        elif isinstance(wiring.parent, str):
            self._add_parent(SocketChannel(self._rounds, sockets.connect(wiring.parent)), nursery)
        elif isinstance(wiring.parent, RemoteParent):
            from lwj_broker.overlay import remote

            self._add_parent(Channel(self._rounds, await remote.dial_parent(wiring.parent)), nursery)
        elif wiring.parent:
            self._add_parent(Channel(self._rounds, wiring.parent), nursery)
        for child in wiring.children.values():
            nursery.start_soon(self._serve, _Link(SocketChannel(self._rounds, child.link)), None)
        if wiring.local_listener:
            nursery.start_soon(self._accept_local, wiring.local_listener, nursery)
        if wiring.remote_listener:
            from lwj_broker.overlay import remote

            nursery.start_soon(remote.admit, wiring, self._log, self._serve_remote)

    async def watch(self, silence: float, on_beat: Callable[[], None]) -> None:
        """Keep the heartbeats going. Begin once all ranks are up: until then, some are slow to answer."""
        await self._watch(silence, lambda rank: not self._topology.is_worker(rank), on_beat)

    async def serve_worker(self, stream: trio.abc.Stream, rank: int, silence: float) -> str:
        """On rank 0. Returns why the link has ended."""
        if not self._watches_workers:
            self._watches_workers = True
            self._nursery.start_soon(self._watch, silence, self._topology.is_worker, lambda: None)
        link = _Link(Channel(self._rounds, stream), cause="the connection was closed")
        self._register(link, rank)
        try:
            await self._carry(link, None)
        finally:
            del self._links[rank]
        return link.cause

    def hang_up(self, rank: int) -> None:
        """Send a worker nothing more."""
        if self._overlay.links.pop(rank, None):
            self._links[rank].channel.abort()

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

    async def _watch(
        self, silence: float, is_watched: Callable[[int], bool], on_beat: Callable[[], None]
    ) -> None:
        interval, topology = silence / _BEATS_TO_GIVE_UP_PARENT, self._topology
        for beat in itertools.count():
            await trio.sleep(interval)
            for rank in filter(is_watched, self._overlay.links):
                link, is_of_worker = self._links[rank], topology.is_worker(max(rank, topology.rank))
                if not (is_of_worker and beat % _WORKERS_BEAT_EVERY):
                    link.channel.post_ahead(_HEARTBEAT)
                link.beats_unanswered += 1
                if rank == 0 and not is_of_worker and liveness.is_busy(link.channel.stream, 1.5 * interval):
                    link.beats_unanswered = 0
                timeout = _BEATS_TO_GIVE_UP_PARENT if rank == topology.parent else _BEATS_TO_GIVE_UP_CHILD
                if link.beats_unanswered > timeout:
                    link.cause = f"it was silent for {timeout * interval:g} s"
                    link.channel.abort()
            on_beat()

    def _add_parent(self, channel: Channel, nursery: trio.Nursery) -> None:
        assert self._topology.parent is not None
        link = _Link(channel)
        if not self._topology.is_worker(self._topology.rank):  # A worker has introduced itself already.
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
        await self._carry(link, certified_rank)
        if link.rank is not None:
            self._on_gone(link.rank, link.host, link.cause)

    async def _carry(self, link: _Link, certified_rank: int | None) -> None:
        def on_frame(kind: int, _tag: int, payload: Any) -> None:
            link.beats_unanswered = 0
            match kind, payload:
                case wire.ITEM, _ if link.rank is not None:
                    if payload and link.rank in self._overlay.links:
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

        try:
            await link.channel.run(on_frame)
        finally:
            if link.rank is not None:
                self._overlay.links.pop(link.rank, None)

    def _expects(self, rank: int) -> bool:
        return rank in self._topology.children and rank not in self._links
