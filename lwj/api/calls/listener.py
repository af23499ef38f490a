"""Where workers find their caller. While it is open, the broker knows that the caller lives."""

import os
import select
import socket
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress

from lwj import wire
from lwj.api.calls import connection
from lwj.api.calls.connection import SocketStream, Stream, Task
from lwj.api.calls.tunnel import Tunnel
from lwj.client import DisconnectedError, connect, peer_uid, refusal
from lwj.errors import LwjError
from lwj.limits import CALLER_ABSENCE_SECONDS


class Listener:
    def __init__(self, uri: str, serve: Callable[[Task, Stream], None]) -> None:
        """`serve` gets a thread for each task."""
        self.name = os.urandom(12).hex()
        self._uri = uri
        self._serve = serve
        self._tunnels: set[str] = set()  # After a restart, one may be announced again.
        self._client = connect(uri)
        try:
            self._attach()
        except BaseException:
            self._client.close()
            raise
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.bind(connection.address_of(self.name))
        self._socket.listen(socket.SOMAXCONN)
        _OPEN.add(self)
        start_thread(self._run)

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close_descriptors(self) -> None:
        self._client.close()
        self._socket.close()

    def _attach(self) -> None:
        # Only a connection that leaves this host can break while both ends live.
        is_direct = not self._client.host and self._client.call("attr.get", {"name": "rank"})["value"] == "0"
        body = {"name": self.name, "timeout": 0 if is_direct else CALLER_ABSENCE_SECONDS}
        next(iter(self._client.stream("caller.attach", body)))

    def _run(self) -> None:
        try:
            with suppress(LwjError):  # The instance has ended, which the jobs' watcher tells the futures.
                self._listen_through_restarts()
        finally:
            self.close_descriptors()

    def _listen_through_restarts(self) -> None:
        is_attached = True
        while True:
            try:
                if not is_attached:
                    self._attach()
                return self._listen()
            except DisconnectedError:
                self._client.reconnect()
                is_attached = False

    def _listen(self) -> None:
        poller = select.poll()
        poller.register(self._client, select.POLLIN)
        poller.register(self._socket, select.POLLIN)
        while True:
            for kind, _, payload in iter(self._client.take, None):
                if kind == wire.ERROR:
                    raise refusal(payload)
                if kind == wire.ITEM and payload not in self._tunnels:
                    self._tunnels.add(payload)
                    task = Task.parse(payload)
                    start_thread(self._serve, task, Tunnel(self._uri, self.name, task, first_number=1))
            for fd, events in poller.poll():
                if fd == self._client.fileno():
                    self._client.read()
                elif events & select.POLLHUP:
                    return
                else:
                    with suppress(OSError):
                        start_thread(self._greet, self._socket.accept()[0])

    def _greet(self, accepted: socket.socket) -> None:
        stream = SocketStream(accepted)
        with suppress(EOFError, OSError):
            # Whoever gets in can have us unpickle anything.
            if peer_uid(accepted) == os.geteuid():
                self._serve(Task.parse(bytes(connection.receive(stream)[0]).decode()), stream)
        stream.close()


def start_thread(function: Callable[..., object], *arguments: object) -> None:
    threading.Thread(target=function, args=arguments, name="lwj-executor", daemon=True).start()


def _close_in_child() -> None:
    """Else a forked child would keep the jobs of its dead parent alive."""
    for listener in _OPEN:
        listener.close_descriptors()


_OPEN: weakref.WeakSet[Listener] = weakref.WeakSet()
os.register_at_fork(after_in_child=_close_in_child)
