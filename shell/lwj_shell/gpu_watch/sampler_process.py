"""The shell's end of `lwj.gpus.sampler`."""

from __future__ import annotations

import json
import os
import signal
import socket
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress

from lwj.gpus.reading import Reading
from lwj.isolated import python_command
from lwj_shell.node import NodeContext
from lwj_shell.tracking import processes

_MOST_BYTES = 1 << 16
_MOST_UNANSWERED = 10


class SamplerProcess:
    _has_ended = False
    _unanswered = 0

    def __init__(
        self,
        node: NodeContext,
        environ: Mapping[bytes, bytes],
        on_readings: Callable[[dict[str, Reading]], object],
    ) -> None:
        """Raises `OSError`."""
        self._loop = node.loop
        self._on_readings = on_readings
        self._heard = b""
        self._socket, theirs = socket.socketpair()
        with theirs:
            handed = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), standard) for standard in (0, 1)]
            command = python_command("lwj.gpus.sampler")
            self._pid = node.children.spawn_helper(command, environ, handed, self._exited)
        self._socket.setblocking(False)
        self._loop.add_reader(self._socket.fileno(), self._hear)

    @property
    def has_failed(self) -> bool:
        """It has died, or hangs."""
        return self._has_ended or self._unanswered >= _MOST_UNANSWERED

    def ask(self, uuids: Collection[str]) -> None:
        """Nothing is sent while the last answer is still to come."""
        self._unanswered += 1
        if self._unanswered == 1:
            with suppress(OSError):
                self._socket.send(f"{json.dumps(sorted(uuids))}\n".encode())

    def stop(self) -> None:
        if not self._has_ended:
            processes.send_signal(self._pid, signal.SIGKILL)
        self._close()

    def _exited(self, _status: int) -> None:
        self._has_ended = True
        self._close()

    def _close(self) -> None:
        if self._socket.fileno() >= 0:
            self._loop.remove_reader(self._socket.fileno())
            self._socket.close()

    def _hear(self) -> None:
        with suppress(BlockingIOError, ConnectionError):
            if not (piece := self._socket.recv(_MOST_BYTES)):
                self._close()
            *lines, self._heard = (self._heard + piece).split(b"\n")
            # A driver's library may print warnings of its own.
            for line in (line for line in lines if line.startswith(b'{"')):
                self._unanswered = 0
                self._on_readings({uuid: Reading.of(each) for uuid, each in json.loads(line).items()})
