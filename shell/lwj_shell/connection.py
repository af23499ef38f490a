"""Batches of messages over a socket, without ever waiting for the other side."""

from __future__ import annotations

import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from lwj import wire
from lwj.messages.packing import Message, frames_of, unpack_messages
from lwj_shell.loop import Loop, Timer

_FINISH_TIMEOUT = 10.0


class Connection:
    def __init__(
        self,
        loop: Loop,
        peer: socket.socket,
        on_batch: Callable[[list[Any]], object],
        on_end: Callable[[], object],
    ) -> None:
        """`on_end` is called when the other side has hung up."""
        self.is_open = True
        self._loop = loop
        self._peer = peer
        self._on_batch = on_batch
        self._on_end = on_end
        self._frames = wire.FrameReader()
        self._batch: list[Message] = []
        self._is_flush_due = False
        self._batch_timer: Timer | None = None
        self._batch_seconds = 0.0
        self._unsent = bytearray()
        peer.setblocking(False)
        loop.add_reader(peer.fileno(), self._read)

    def post(self, message: Message) -> None:
        """Send it at the end of this iteration of the loop."""
        self._batch.append(message)
        if not self._is_flush_due:
            self._is_flush_due = True
            self._loop.defer(self._flush)

    def post_soon(self, message: Message, seconds: float) -> None:
        """Send it within so long, so that others can join its batch."""
        if not self._batch or seconds < self._batch_seconds:
            if self._batch_timer:
                self._batch_timer.cancel()
            self._batch_timer, self._batch_seconds = self._loop.call_later(seconds, self._flush), seconds
        self._batch.append(message)

    def drain(self) -> None:
        """Handle now all the messages that have arrived."""
        while self.is_open and self._read():
            pass

    def finish(self) -> None:
        """Deliver what is left, unless the other side does not read it, and close."""
        self._flush()
        with suppress(OSError):
            self._peer.settimeout(_FINISH_TIMEOUT)
            self._peer.sendall(self._unsent)
        self.close()

    def close(self) -> None:
        """What is posted from now on is dropped."""
        if self.is_open:
            self.is_open = False
            self._loop.remove_reader(self._peer.fileno())
            self._loop.remove_writer(self._peer.fileno())
            self._peer.close()

    def _read(self) -> bool:
        """Whether there was anything to read."""
        try:
            data = self._peer.recv(1 << 16)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        if not data:
            self.close()
            self._on_end()
            return False
        self._frames.feed(data)
        while frame := self._frames.next():
            self._on_batch(unpack_messages(frame[2]))
        return True

    def _flush(self) -> None:
        self._is_flush_due = False
        if self._batch_timer:
            self._batch_timer.cancel()
        if self._batch and self.is_open:
            self._unsent += frames_of(self._batch)
            self._write()
        self._batch.clear()

    def _write(self) -> None:
        try:
            del self._unsent[: self._peer.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:  # The reader will find the connection's end.
            self._unsent.clear()
        if self._unsent:
            self._loop.add_writer(self._peer.fileno(), self._write)
        else:
            self._loop.remove_writer(self._peer.fileno())
