"""A job's output on this process's stdout and stderr."""

from __future__ import annotations

import os

from lwj.output import spool
from lwj.output.follower import Streams
from lwj_cmd import terminal

_DESCRIPTORS = {spool.STDOUT: terminal.STDOUT, spool.STDERR: terminal.STDERR}


class Display(Streams):
    def __init__(self, *, ntasks: int, label: bool) -> None:
        super().__init__(
            lambda parts: _write(parts, terminal.STDOUT),
            lambda parts: _write(parts, terminal.STDERR),
            ntasks=ntasks,
            label=label,
        )
        self._verbatim = dict(_DESCRIPTORS) if ntasks == 1 and not label else {}
        self._expects_bulk = False

    def copy(self, kind: int, task: int, fd: int, position: int, length: int) -> None:
        """Where the bytes need no change, the kernel moves them from the spool without a copy."""
        if not self._expects_bulk:
            self._expects_bulk = True
            _prepare_for_bulk()
        try:
            while length and kind in self._verbatim:
                sent = os.sendfile(self._verbatim[kind], fd, position, length)
                if not sent:  # Somebody has truncated the spool.
                    return
                position, length = position + sent, length - sent
        except OSError:  # Not every file takes sendfile, and a true failure will recur below.
            del self._verbatim[kind]
        if length:
            super().copy(kind, task, fd, position, length)


def _prepare_for_bulk() -> None:
    from lwj.attached.pipes import widen

    widen(terminal.STDOUT)
    # Once it has freed a block this big, glibc stops giving each piece's pages back to the kernel.
    bytes(8 << 20)


def _write(parts: list[bytes | memoryview], fd: int) -> None:
    terminal.write(b"".join(parts), fd)
