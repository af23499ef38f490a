"""Messages between a caller and one task of a worker. The two take turns, and the caller begins.

A message is a list of buffers, so large arrays are never copied into a pickle. An empty one says goodbye.
"""

import os
import socket
import struct
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol, Self

from lwj.client import peer_uid

Buffer = bytes | bytearray | memoryview
Message = Sequence[Buffer]

_COUNT = struct.Struct("!I")
_MOST_JOINED = 1 << 16  # Up to this size, a copy costs less than a further system call.


class Task(NamedTuple):
    """Who is calling in."""

    job_id: int
    attempt: int
    rank: int
    ntasks: int

    @classmethod
    def of_this_process(cls) -> Self:
        names = ("FLUX_JOB_ID", "LWJ_ATTEMPT", "FLUX_TASK_RANK", "FLUX_JOB_SIZE")
        return cls(*(int(os.environ[name]) for name in names))

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(*map(int, text.split(".")))

    def __str__(self) -> str:
        return ".".join(map(str, self))


class Stream(Protocol):
    """Both `read` and `write` raise `EOFError` or `OSError` once the other end has gone."""

    def read(self, size: int) -> bytearray: ...
    def write(self, data: Buffer) -> None: ...
    def interrupt(self) -> None:
        """Make the thread that waits on it see its end."""

    def close(self) -> None: ...


class SocketStream:
    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(True)  # Whatever default timeout the program has set.
        self._socket = connection
        self._reader = connection.makefile("rb")

    @classmethod
    def dial(cls, caller: str) -> Self | None:
        """None unless the caller is on this host. Anybody can take an abstract name, so check who has."""
        connection = socket.socket(socket.AF_UNIX)
        if connection.connect_ex(address_of(caller)) == 0 and peer_uid(connection) == os.geteuid():
            return cls(connection)
        connection.close()
        return None

    def read(self, size: int) -> bytearray:
        data = bytearray(size)
        if self._reader.readinto(data) < size:
            raise EOFError
        return data

    def write(self, data: Buffer) -> None:
        self._socket.sendall(data, socket.MSG_NOSIGNAL)

    def interrupt(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._reader.close()
        self._socket.close()


def address_of(caller: str) -> str:
    """An abstract name, which leaves no file behind."""
    return f"\0lwj-{caller}"


def send(stream: Stream, message: Message) -> None:
    sizes = list(map(len, message))
    header = struct.pack(f"!I{len(sizes)}Q", len(sizes), *sizes)
    if sum(sizes) <= _MOST_JOINED:
        stream.write(b"".join((header, *message)))
    else:
        for buffer in (header, *message):
            stream.write(buffer)


def receive(stream: Stream) -> Message:
    (count,) = _COUNT.unpack(stream.read(_COUNT.size))
    return [stream.read(size) for size in struct.unpack(f"!{count}Q", stream.read(8 * count))]


def ask(stream: Stream, message: Message) -> Message:
    send(stream, message)
    return receive(stream)


def ask_all(streams: Sequence[Stream], message: Message) -> list[Message]:
    """All at once, for the tasks may wait for each other."""
    if len(streams) == 1:
        return [ask(streams[0], message)]
    replies: dict[Stream, Message] = {}

    def ask_one(stream: Stream) -> None:
        with suppress(EOFError, OSError):
            replies[stream] = ask(stream, message)

    threads = [threading.Thread(target=ask_one, args=[stream], daemon=True) for stream in streams]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if len(replies) < len(streams):
        raise EOFError
    return [replies[stream] for stream in streams]


def say_goodbye(*streams: Stream) -> None:
    """Returns when the tasks have exited. None does so unasked, so a job's end cannot overtake a reply."""
    with suppress(EOFError, OSError):
        ask_all(streams, [])
