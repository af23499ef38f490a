"""The socket at which clients reach this broker. Only its owner gets in."""

import errno
import os
import resource
import select
import socket
from collections.abc import Callable
from contextlib import suppress

import trio

from lwj import wire
from lwj.client import SCHEME, peer_uid
from lwj.host import sockets
from lwj_broker.clients.connection import Connection
from lwj_broker.core.channel import SocketChannel
from lwj_broker.core.config import Config
from lwj_broker.core.rounds import Rounds
from lwj_broker.core.router import Request

_RETRY_SECONDS = 0.1
_SPARE_DESCRIPTORS = 16
_FIRST_CLIENT_SECONDS = 60  # Whoever started the broker has yet to connect, however short the idle timeout.


async def accept_owner(listener: socket.socket) -> socket.socket:
    """The next connection from this user."""
    listener.setblocking(False)
    while True:
        await trio.lowlevel.wait_readable(listener)
        try:
            _require_spare_descriptors(listener)
            connection, _ = listener.accept()
        except BlockingIOError:
            continue
        except OSError:
            await trio.sleep(_RETRY_SECONDS)  # Out of descriptors, until somebody leaves.
            continue
        if peer_uid(connection) == os.geteuid():
            return connection
        with connection, suppress(OSError):
            refusal = f"this instance belongs to uid {os.geteuid()}; start one of your own"
            connection.send(wire.frame(wire.ERROR, 0, (errno.EPERM, refusal)))


def _require_spare_descriptors(listener: socket.socket) -> None:
    """Clients must not take the last ones, which the broker needs for imports, settings and output."""
    lowest_free = os.dup(listener.fileno())
    os.close(lowest_free)
    if lowest_free >= resource.getrlimit(resource.RLIMIT_NOFILE)[0] - _SPARE_DESCRIPTORS:
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))


class ClientServer:
    def __init__(self, config: Config, rounds: Rounds, route: Callable[[Request, int | None], None]) -> None:
        self._config = config
        self._path = config.uri.removeprefix(SCHEME)
        self._rounds = rounds
        self._route = route
        self._listener: socket.socket | None = None
        self.opened = trio.Event()  # Until then, clients that connect are kept waiting.
        self._connections: set[Connection] = set()
        self._last_departure = trio.current_time() + _FIRST_CLIENT_SECONDS

    @property
    def unused_since(self) -> float | None:
        """When the last client left; None while there is one."""
        return None if self._connections else self._last_departure

    def listen(self, nursery: trio.Nursery, listener: socket.socket | None = None) -> None:
        """Make the socket, or make it again if it was removed. The old one serves whoever had reached it."""
        if not (self._listener and os.path.exists(self._path)):
            self._listener = listener or sockets.listen(self._path)
            nursery.start_soon(self._accept, self._listener, nursery)

    def withdraw(self) -> bool:
        """Remove the socket, and tell whether that was in time: nobody had just connected."""
        with suppress(FileNotFoundError):
            os.unlink(self._path)
        waiting = select.poll()
        if self._listener:
            waiting.register(self._listener, select.POLLIN)
        return not waiting.poll(0)

    async def dismiss_clients(self, *, to_come_back: bool = False) -> None:
        self.withdraw()
        connections = list(self._connections)
        for connection in connections:
            if to_come_back:
                connection.send(
                    wire.ERROR, 0, (errno.ERESTART, "the default instance was replaced; try again")
                )
            connection.channel.close()
        for connection in connections:
            await connection.channel.closed.wait()

    async def _accept(self, listener: socket.socket, nursery: trio.Nursery) -> None:
        await self.opened.wait()
        while True:
            channel = SocketChannel(self._rounds, await accept_owner(listener))
            connection = Connection(channel, self._route, self._config)
            self._connections.add(connection)
            nursery.start_soon(self._serve, connection)

    async def _serve(self, connection: Connection) -> None:
        await connection.serve()
        self._connections.remove(connection)
        self._last_departure = trio.current_time()
