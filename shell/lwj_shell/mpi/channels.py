"""The sockets behind PMI_FD.

Few tasks ever speak on theirs, so a silent one goes to the next task as it is, still in the loop's
epoll set: PMI costs such a task one system call.
"""

from __future__ import annotations

import select
import socket
from collections.abc import Callable

from lwj_shell.loop import Loop

_MAX_SPARE = 16  # Every open descriptor slows every spawn.


class PmiChannel:
    __slots__ = ("_loop", "_ours", "_poll", "is_used", "on_data", "task", "theirs")

    task: int
    on_data: Callable[[int, bytes], None]

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._ours, self.theirs = socket.socketpair()
        self.is_used = False
        self._ours.setblocking(False)
        self._poll = select.poll()
        self._poll.register(self._ours, select.POLLIN)
        loop.add_reader(self._ours.fileno(), self.read)

    def read(self) -> None:
        """Pass on what the task has written, if anything."""
        if not self._poll.poll(0):  # Cheaper than the exception of a read that finds nothing.
            return
        data = self._ours.recv(65536)
        self.is_used = True
        if data:
            self.on_data(self.task, data)
        else:
            self._loop.remove_reader(self._ours.fileno())

    def write(self, line: bytes) -> bool:
        """Whether the line fitted. PMI is lockstep, so it does unless the task ignores the answers."""
        try:
            return self._ours.send(line) == len(line)
        except OSError:
            return False

    def close(self) -> None:
        self._loop.remove_reader(self._ours.fileno())
        self._ours.close()
        self.theirs.close()


class PmiChannels:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._spare: list[PmiChannel] = []

    def take(self, task: int, on_data: Callable[[int, bytes], None]) -> PmiChannel:
        """Raises OSError when descriptors run out."""
        channel = self._spare.pop() if self._spare else PmiChannel(self._loop)
        channel.task = task
        channel.on_data = on_data
        return channel

    def give_back(self, channel: PmiChannel) -> None:
        """Call this once the job's processes are gone."""
        channel.read()
        if not channel.is_used and len(self._spare) < _MAX_SPARE:
            self._spare.append(channel)
        else:
            channel.close()
