"""Many connections over one stream. A remote client and its relay each run one of these.

Each connection is a *channel*, and the tag of its frames is its number:

    REQUEST  (topic, body)  opens it; only the client sends this
    ITEM     bytes          what was read from the channel's socket
    REPLY    a count        that many bytes have been passed on, so as many more may be sent
    HANG_UP  None           its socket has closed

The counts keep a reader that has stalled from holding up the other channels, or from filling memory.
"""

import os
import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from lwj import wire

WINDOW = 4 << 20
_READ_SIZE = 1 << 18


class _Channel:
    def __init__(self, end: socket.socket) -> None:
        end.setblocking(False)
        self.socket = end
        self.credit = WINDOW  # How much more the other side takes.
        self.undelivered = bytearray()
        self.delivered = 0  # Since the other side was last told.
        self.is_hung_up = False

    def close(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)  # A forked child may have the descriptor too.
        self.socket.close()


class Multiplexer:
    """One thread calls `run` and then `close`. Any thread may add channels."""

    def __init__(self, read_fd: int, write_fd: int) -> None:
        self._read_fd = read_fd
        self._write_fd = write_fd
        self._lock = threading.Lock()
        self._bell = os.eventfd(0)
        self._channels: dict[int, _Channel] = {}
        self._reader = wire.FrameReader()
        self._unsent = bytearray()
        self._last_number = 0
        self._is_closed = False

    def open(self, topic: str, body: dict[str, Any]) -> socket.socket:
        """A new channel's socket. What the other side answers is the first that arrives there."""
        with self._lock:
            self._last_number += 1
            request = wire.frame(wire.REQUEST, self._last_number, (topic, body))
            callers, ours = socket.socketpair()
            callers.setblocking(True)  # Whatever default timeout the program has set.
            self._add(self._last_number, ours, request)
        return callers

    def answer(self, number: int, data: bytes, end: socket.socket | None) -> None:
        """Send `data` on a channel that was opened, and then join it to `end`, or close it."""
        frames = wire.frame(wire.ITEM, number, data)
        with self._lock:
            self._add(number, end, frames if end else frames + wire.frame(wire.HANG_UP, number, None))

    def run(self, on_open: Callable[[int, str, dict[str, Any]], object] | None = None) -> None:
        """Return when the stream ends. Raises `LwjError` if it holds anything but frames."""
        for fd in (self._read_fd, self._write_fd):
            os.set_blocking(fd, False)
        with suppress(ConnectionError, EOFError):
            while True:
                with self._lock:
                    poller = self._poller()
                ready = dict(poller.poll())
                with self._lock:
                    self._serve(ready, on_open)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            os.close(self._bell)
            while self._channels:
                self._channels.popitem()[1].close()

    def _add(self, number: int, end: socket.socket | None, frames: bytes) -> None:
        if not self._is_closed:
            if end:
                self._channels[number] = _Channel(end)
            self._unsent += frames
            os.eventfd_write(self._bell, 1)
        elif end:
            end.close()

    def _poller(self) -> "select.poll":
        wanted = {self._bell: select.POLLIN, self._read_fd: select.POLLIN}
        if self._unsent:
            wanted[self._write_fd] = wanted.get(self._write_fd, 0) | select.POLLOUT
        for channel in self._channels.values():
            reads = channel.credit > 0 and not channel.is_hung_up
            if events := select.POLLIN * reads | select.POLLOUT * bool(channel.undelivered):
                wanted[channel.socket.fileno()] = events
        poller = select.poll()
        for fd, events in wanted.items():
            poller.register(fd, events)
        return poller

    def _serve(self, ready: dict[int, int], on_open: Callable[..., object] | None) -> None:
        if self._bell in ready:
            os.eventfd_read(self._bell)
        if self._read_fd in ready:
            self._read_stream(on_open)
        for number, channel in list(self._channels.items()):
            if channel.undelivered:
                self._deliver(number, channel)
            if channel.is_hung_up:
                if not channel.undelivered:
                    self._channels.pop(number).close()
            elif channel.credit > 0 and channel.socket.fileno() in ready:
                self._collect(number, channel)
        if self._unsent:
            with suppress(BlockingIOError):
                del self._unsent[: os.write(self._write_fd, self._unsent)]

    def _read_stream(self, on_open: Callable[..., object] | None) -> None:
        with suppress(BlockingIOError):
            if not (data := os.read(self._read_fd, _READ_SIZE)):
                raise EOFError
            self._reader.feed(data)
        while frame := self._reader.next():
            kind, number, payload = frame
            if kind == wire.REQUEST and on_open:
                on_open(number, *payload)
            elif (channel := self._channels.get(number)) is None:
                if kind == wire.ITEM:  # It may have been closed before it was answered.
                    self._unsent += wire.frame(wire.HANG_UP, number, None)
            elif kind == wire.ITEM:
                channel.undelivered += payload
            elif kind == wire.REPLY:
                channel.credit += payload
            else:
                channel.is_hung_up = True

    def _deliver(self, number: int, channel: _Channel) -> None:
        try:
            count = channel.socket.send(channel.undelivered, socket.MSG_NOSIGNAL)
        except BlockingIOError:
            return
        except OSError:  # Its last words may still be there to read.
            count = len(channel.undelivered)
        del channel.undelivered[:count]
        channel.delivered += count
        if channel.delivered >= WINDOW // 4:
            self._unsent += wire.frame(wire.REPLY, number, channel.delivered)
            channel.delivered = 0

    def _collect(self, number: int, channel: _Channel) -> None:
        try:
            data = channel.socket.recv(_READ_SIZE)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if data:
            channel.credit -= len(data)
            self._unsent += wire.frame(wire.ITEM, number, data)
        else:
            self._channels.pop(number).close()
            self._unsent += wire.frame(wire.HANG_UP, number, None)
