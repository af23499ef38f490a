"""One open file of `-O` or `-E`.

Jobs that are active at the same time may name one file, and none may empty what another has written. So each
holds a shared lock on the file, and sets its time as it closes it. A job empties only a file that nobody has
locked and that is older than the job.
"""

import fcntl
import os
import stat
import time
from contextlib import suppress

from lwj.errors import printable
from lwj.job.outcome import OUTPUT_FILE_ERROR
from lwj.output.lines import Lines, write_all


class OutputFile:
    """A failed write loses bytes, which are counted and marked in the file. The job goes on."""

    def __init__(self, fd: int, name: str, *, shared: bool, label: bool) -> None:
        self.lines = Lines(self._write, shared=shared, label=label)
        self._fd = fd
        self.name = name
        self._status = os.fstat(fd)
        self._lost = 0
        self._marked = 0
        self._loss_cause = ""

    @property
    def error(self) -> str | None:
        if not self._loss_cause:
            return None
        amount = f"{self._lost} bytes were lost" if self._lost else "some was lost"
        return f"{OUTPUT_FILE_ERROR}{self.name}: {amount}: {self._loss_cause}"

    def is_same(self, other: "OutputFile") -> bool:
        return os.path.samestat(self._status, other._status)

    def claim(self, empty_if_before: float) -> bool:
        """Lock the file, and empty it if it is old and not in use. Returns whether no other job uses it."""
        if not stat.S_ISREG(self._status.st_mode):
            return True
        is_alone = self._lock(fcntl.LOCK_EX)
        status = os.fstat(self._fd)
        if is_alone and status.st_size and status.st_mtime < empty_if_before:
            os.ftruncate(self._fd, 0)
        self._lock(fcntl.LOCK_SH)
        return is_alone

    def mark_gap(self, cause: str) -> None:
        """Output was lost before it came here."""
        self._loss_cause = cause
        self._write_line(f"lwj: {cause}")

    def close(self, last_line: str | None) -> None:
        if self._fd < 0:
            return
        self.lines.flush()
        if last_line:
            self._write_line(last_line)
        if stat.S_ISREG(self._status.st_mode):
            with suppress(OSError):  # Only its owner may.
                os.utime(self._fd, (time.time(),) * 2)
        fd, self._fd = self._fd, -1
        try:
            os.close(fd)
        except OSError as error:  # NFS reports a full disk as late as this.
            self._loss_cause = os.strerror(error.errno or 0)

    def _lock(self, kind: int) -> bool:
        try:
            fcntl.flock(self._fd, kind | fcntl.LOCK_NB)
        except OSError as error:  # On a file system without locks, the file's time has to do.
            return not isinstance(error, BlockingIOError)
        return True

    def _write_line(self, text: str) -> None:
        """A line of lwj's own. The record says the same, so it is no loss if the disk refuses it."""
        self.lines.flush()
        with suppress(OSError):
            size = os.fstat(self._fd).st_size
            opening = b"\n" if size and os.pread(self._fd, 1, size - 1) != b"\n" else b""
            write_all(self._fd, [opening, f"{printable(text)}\n".encode(errors="backslashreplace")])

    def _write(self, parts: list[bytes | memoryview]) -> None:
        try:
            if self._lost > self._marked:
                mark = f"\nlwj: up to {self._lost - self._marked} bytes were lost here: {self._loss_cause}\n"
                write_all(self._fd, [mark.encode()])
                self._marked = self._lost
            write_all(self._fd, parts)
        except OSError as error:
            self._lost += sum(map(len, parts))
            self._loss_cause = os.strerror(error.errno or 0)
