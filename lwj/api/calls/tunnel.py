"""A stream through the brokers, for a worker on another host than its caller.

It opens no port, and so is as private as the brokers' own links. It outlasts their restarts.
`lwj_broker/admin/callers.py` is the middle.
"""

import errno
import os
import select
import threading
import time

from lwj import wire
from lwj.api.calls.connection import Buffer, Task
from lwj.client import Body, Client, DisconnectedError, refusal
from lwj.errors import LwjError

_CHUNK = 4 << 20  # The brokers hold one at a time for each tunnel.
_RETRY_SECONDS = 0.2


class Tunnel:
    """The worker sends the even numbers, and the caller the odd ones. One with no data passes the turn."""

    def __init__(self, uri: str, caller: str, task: Task, *, first_number: int) -> None:
        self._uri = uri
        self._names = {"name": caller, "tunnel": str(task)}
        self._number = first_number
        self._client: Client | None = None
        self._unread = memoryview(b"")
        self._bell: int | None = os.eventfd(0)
        self._bell_lock = threading.Lock()

    def read(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            if not self._unread:
                self._exchange(b"")
            piece = self._unread[: size - len(data)]
            data += piece
            self._unread = self._unread[len(piece) :]
        return data

    def write(self, data: Buffer) -> None:
        """After a message's last byte, this waits for the first of the answer."""
        for start in range(0, len(data), _CHUNK):
            self._exchange(memoryview(data)[start : start + _CHUNK])

    def interrupt(self) -> None:
        with self._bell_lock:
            if self._bell is not None:
                os.eventfd_write(self._bell, 1)

    def close(self) -> None:
        with self._bell_lock:
            if self._bell is not None:
                os.close(self._bell)
            self._bell = None
        if self._client:
            self._client.close()

    def _exchange(self, data: Buffer) -> None:
        try:
            self._client = self._client or Client(self._uri)
            answer = self._repeat(self._client, {**self._names, "number": self._number, "data": data})
        except LwjError as error:
            raise EOFError(str(error)) from None
        self._unread = memoryview(answer)
        self._number += 2

    def _repeat(self, client: Client, body: Body) -> bytes:
        while True:
            try:
                return self._await_answer(client, client.send("caller.exchange", body))
            except DisconnectedError:
                client.reconnect()
            except LwjError as error:
                if error.errno != errno.EHOSTUNREACH:
                    raise
                time.sleep(_RETRY_SECONDS)

    def _await_answer(self, client: Client, tag: int) -> bytes:
        assert self._bell is not None
        poller = select.poll()
        poller.register(client, select.POLLIN)
        poller.register(self._bell, select.POLLIN)
        while (frame := client.take(tag)) is None:
            if self._bell in dict(poller.poll()):
                raise EOFError
            client.read()
        if frame[0] == wire.ERROR:
            raise refusal(frame[2])
        return bytes(frame[2])
