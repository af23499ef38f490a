"""Frames to and from another process. What is posted leaves after the round's commit, in one write."""

import socket
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import trio

from lwj import wire
from lwj.errors import LwjError
from lwj_broker.core.rounds import Rounds

_READ_SIZE = 1 << 16


class Channel:
    """Over any trio stream. Posting never waits, so a peer that stalls holds up nobody else."""

    def __init__(self, rounds: Rounds, stream: trio.abc.Stream) -> None:
        self._rounds = rounds
        self.stream = stream
        self._posted: list[bytes] = []
        self._unsent: deque[bytes | memoryview] = deque()
        self._has_unsent = trio.Event()
        self._scope = trio.CancelScope()
        self._is_closing = False
        self.backlog = 0  # Bytes that are committed, but that the peer has not taken yet.
        self.closed = trio.Event()

    def post(self, frame: bytes) -> None:
        if not self._posted:
            self._rounds.after_commit(self._release)
        self._posted.append(frame)

    def post_ahead(self, frame: bytes) -> None:
        """Send what tells of no change, even while a full disk holds back all that was posted."""
        self._send(frame)

    def close(self) -> None:
        """Hang up once all that was posted is sent."""
        self._is_closing = True
        self.post(b"")

    def abort(self) -> None:
        self._scope.cancel()

    async def run(self, on_frame: Callable[[int, int, object], None]) -> None:
        """Serve until either side hangs up. A malformed frame, or an `LwjError`, is refused and ends it."""
        try:
            with self._scope:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._write)
                    await self._read(on_frame)
                    if not self._is_closing:
                        self.abort()
        finally:
            self.closed.set()
            await trio.aclose_forcefully(self.stream)

    async def _read(self, on_frame: Callable[[int, int, object], None]) -> None:
        reader = wire.FrameReader()
        try:
            while data := await self._receive():
                reader.feed(data)
                while frame := reader.next():
                    on_frame(*frame)
        except LwjError as error:
            self.post(wire.frame(wire.ERROR, 0, (error.errno, str(error))))
            self.close()

    async def _write(self) -> None:
        with suppress(trio.BrokenResourceError):
            while self._unsent or self._posted or not self._is_closing:
                await self._has_unsent.wait()
                self._has_unsent = trio.Event()
                while self._unsent:
                    await self.stream.send_all(self._unsent[0])
                    self.backlog -= len(self._unsent.popleft())
        # After a failed write, what the peer said before it left is still to be read.
        if self._is_closing:
            self.abort()

    def _release(self) -> None:
        data = b"".join(self._posted)
        self._posted.clear()
        self._send(data)

    def _send(self, data: bytes | memoryview) -> None:
        if not self._unsent:
            data = memoryview(data)[self._send_at_once(data) :]
        if data:
            self._unsent.append(data)
            self.backlog += len(data)
        if data or self._is_closing:
            self._has_unsent.set()

    async def _receive(self) -> bytes:
        try:
            return bytes(await self.stream.receive_some(_READ_SIZE))
        except trio.BrokenResourceError:
            return b""

    def _send_at_once(self, data: bytes | memoryview) -> int:
        return 0


class SocketChannel(Channel):
    """Over a plain socket, where the usual frame costs one system call and no change of task."""

    def __init__(self, rounds: Rounds, connection: socket.socket) -> None:
        self._socket = connection
        connection.setblocking(False)
        super().__init__(rounds, trio.SocketStream(trio.socket.from_stdlib_socket(connection)))

    async def _receive(self) -> bytes:
        await trio.lowlevel.wait_readable(self._socket)
        try:
            return self._socket.recv(_READ_SIZE)
        except ConnectionError:
            return b""

    def _send_at_once(self, data: bytes | memoryview) -> int:
        try:
            return self._socket.send(data)
        except BlockingIOError:
            return 0
        except OSError:
            return len(data)  # The peer has gone, as the reading side is about to find.
