"""Merging the output of several tasks into one stream, a whole line at a time.

The work is done per chunk, by methods of `bytes`: no Python runs per line.
"""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    Source = tuple[int, int]  # A kind of record, and a task.
    Write = Callable[[list[bytes | memoryview]], object]

MOST_HELD = 32 << 20  # Of unfinished lines, all tasks together.


class Lines:
    """One destination. If it is `shared` by tasks or jobs, an unfinished line is held until it ends."""

    def __init__(self, write: Write, *, shared: bool, label: bool) -> None:
        self._write = write
        self.shared = shared
        self._label = label
        self.names: dict[int, bytes] = {}  # Labels for some tasks, in place of their numbers.
        self._held: dict[Source, bytearray] = {}
        self._held_bytes = 0
        self._in_mid_line: Source | None = None

    def feed(self, kind: int, task: int, data: bytes) -> None:
        """Take what a task wrote. No bytes at all say that it will write no more."""
        source = (kind, task)
        if not data:
            self._release(source, data)
        elif not self.shared:
            self._emit(source, data)
        else:
            if cut := data.rfind(b"\n") + 1:
                self._release(source, data[:cut])
            if cut < len(data):
                self._hold(source, data[cut:])

    def flush(self) -> None:
        """Write the unfinished lines too."""
        for source in sorted(self._held):
            self._release(source, b"")

    def _hold(self, source: Source, data: bytes) -> None:
        held = self._held.setdefault(source, bytearray())
        held += data
        self._held_bytes += len(data)
        redraws = held.startswith(b"\r") and len(held) > 1  # A progress bar, which never ends its line.
        if redraws or source == self._in_mid_line or self._held_bytes > MOST_HELD:
            self._release(source, b"")

    def _release(self, source: Source, rest: bytes) -> None:
        if held := self._held.pop(source, None):
            self._held_bytes -= len(held)
            rest = b"".join((held, rest))
        if rest:
            self._emit(source, rest)

    def _emit(self, source: Source, data: bytes) -> None:
        before, ends_line = self._in_mid_line, data.endswith(b"\n")
        self._in_mid_line = None if ends_line else source
        if not self._label:
            self._write([data])
            return
        label = self.names.get(source[1]) or b"%d: " % source[1]
        opening = b"" if before == source else label if before is None else b"\n" + label
        labelled = memoryview(data.replace(b"\n", b"\n" + label))
        self._write([opening, labelled[: -len(label)] if ends_line else labelled])


def write_all(fd: int, parts: list[bytes | memoryview]) -> None:
    """Write `parts`, in one call if the descriptor takes that much."""
    written = os.writev(fd, parts)
    for part in parts:
        while written < len(part):
            written += os.write(fd, memoryview(part)[written:])
        written -= len(part)
