"""Copying a client's input to the tasks that read it.

The fastest task sets the pace. What a slower one has yet to read waits here, on disk if it is much:
a task that never reads must not starve one that does.
"""

import os
from collections.abc import Callable
from functools import partial
from typing import IO, Any

from lwj.messages.stdio import Input, InputTaken
from lwj_shell.loop import Loop

_MOST_IN_MEMORY = 4 << 20
_PIECE = 1 << 16
_END_OF_TERMINAL_INPUT = b"\x04"


class StdinPipes:
    """The write ends of one job's stdin."""

    def __init__(self, loop: Loop, report: Callable[[Any], object], rank: int, job_id: int) -> None:
        self._loop = loop
        self._report = report
        self._rank = rank
        self._job_id = job_id
        self._positions: dict[int, int] = {}  # How much of the backlog each descriptor has had.
        self._terminal = False
        self._backlog = _Backlog()
        self._ended = False
        self._serials: dict[bytes, int] = {}  # The last one taken, by writer.
        self._waiting: set[bytes] = set()  # Writers who were told that no task wants more yet.

    def add(self, fd: int, *, terminal: bool = False) -> None:
        self._positions[fd] = 0
        self._terminal = terminal
        os.set_blocking(fd, False)

    def take(self, order: Input) -> None:
        if order.serial > self._serials.get(order.writer, 0):
            self._serials[order.writer] = order.serial
            if self._positions and not self._ended:
                self._append(order.data)
        self._answer(order.writer)

    def close(self) -> None:
        for fd in list(self._positions):
            self._drop(fd)
        self._backlog.clear()
        self._answer_the_waiting()

    def _append(self, data: bytes) -> None:
        if not data and self._terminal:
            data = _END_OF_TERMINAL_INPUT
        self._ended = not data
        if min(self._positions.values()) == self._backlog.size:
            self._backlog.clear()
            self._positions = dict.fromkeys(self._positions, 0)
        self._backlog.append(data)
        for fd in list(self._positions):
            self._feed(fd)

    def _on_writable(self, fd: int) -> None:
        if self._feed(fd):
            self._answer_the_waiting()

    def _feed(self, fd: int) -> bool:
        """Write what fits. Returns whether the task has had everything, or has stopped reading."""
        try:
            while (position := self._positions[fd]) < self._backlog.size:
                self._positions[fd] += os.write(fd, self._backlog.piece(position))
        except BlockingIOError:
            self._loop.add_writer(fd, partial(self._on_writable, fd))
            return False
        except OSError:
            self._drop(fd)
            return True
        if self._ended:
            self._drop(fd)
        else:
            self._loop.remove_writer(fd)
        return True

    def _drop(self, fd: int) -> None:
        del self._positions[fd]
        self._loop.remove_writer(fd)
        os.close(fd)

    def _answer_the_waiting(self) -> None:
        for writer in list(self._waiting):
            self._answer(writer)

    def _answer(self, writer: bytes) -> None:
        closed = self._ended or not self._positions
        hungry = not closed and self._backlog.size in self._positions.values()
        if closed or hungry:
            self._waiting.discard(writer)
        else:
            self._waiting.add(writer)
        self._report(InputTaken(self._job_id, self._rank, writer, self._serials[writer], hungry, closed))


class _Backlog:
    """Bytes by position: the older ones in a file that has no name, the newer in memory."""

    def __init__(self) -> None:
        self.size = 0
        self._file: IO[bytes] | None = None
        self._on_disk = 0
        self._in_memory = bytearray()

    def append(self, data: bytes) -> None:
        self._in_memory += data
        self.size += len(data)
        if len(self._in_memory) > _MOST_IN_MEMORY:
            try:
                self._spill()
            except OSError:  # With a full disk, memory has to do: input must not be lost.
                pass

    def piece(self, position: int) -> bytes | bytearray:
        if self._file and position < self._on_disk:
            return os.pread(self._file.fileno(), _PIECE, position)
        start = position - self._on_disk
        return self._in_memory[start : start + _PIECE]

    def clear(self) -> None:
        if self._file:
            self._file.close()
        self.size, self._file, self._on_disk, self._in_memory = 0, None, 0, bytearray()

    def _spill(self) -> None:
        from tempfile import TemporaryFile

        self._file = self._file or TemporaryFile(buffering=0)  # noqa: SIM115
        written = os.pwrite(self._file.fileno(), self._in_memory, self._on_disk)
        self._on_disk += written
        del self._in_memory[:written]
