"""The shell's end of the link to its broker: orders in, and batches of reports out.

The shell listens, so that a new broker can take over from one that died. While no broker is
connected, reports are dropped: the next broker is told the state of every job.
"""

from __future__ import annotations

import os
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from lwj.errors import LwjError
from lwj.host import sockets
from lwj.messages.packing import Message
from lwj_shell.connection import Connection
from lwj_shell.loop import Loop


class BrokerLink:
    def __init__(
        self,
        loop: Loop,
        listener: socket.socket,
        on_orders: Callable[[list[Any]], None],
        on_loss: Callable[[], None],
    ) -> None:
        self._loop = loop
        self._on_orders = on_orders
        self._on_loss = on_loss
        self._connection: Connection | None = None
        self._broker: Connection | None = None  # The same, once the broker has spoken.
        self._listen(listener)

    def restore_socket(self, path: str) -> None:
        """Make the socket again if a cleaner of /tmp has removed it."""
        if not os.path.exists(path):
            with suppress(OSError, LwjError):
                old = self._listener
                self._listen(sockets.listen(path))
                self._loop.remove_reader(old.fileno())
                old.close()

    def report(self, report: Message) -> None:
        if self._broker:
            self._broker.post(report)

    def report_soon(self, report: Message, seconds: float) -> None:
        """Let a report wait a moment for others: each batch costs the broker an fsync."""
        if self._broker:
            self._broker.post_soon(report, seconds)

    def close(self) -> None:
        if self._connection:
            self._connection.finish()

    def _listen(self, listener: socket.socket) -> None:
        self._listener = listener
        listener.setblocking(False)
        self._loop.add_reader(listener.fileno(), self._accept)

    def _accept(self) -> None:
        try:
            peer, _ = self._listener.accept()
        except OSError:  # Out of descriptors, for one: the connection waits for the next iteration.
            return
        if self._connection:
            self._connection.close()
        self._broker = None
        self._connection = Connection(self._loop, peer, self._hear, self._on_loss)

    def _hear(self, orders: list[Any]) -> None:
        self._broker = self._connection
        self._on_orders(orders)
