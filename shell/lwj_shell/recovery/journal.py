"""The journal of starts, from which a shell's successor learns which jobs never began.

Each line is `JOB ATTEMPT`, written before anything is done for that job. It is never synced: it has to
outlive the shell, not the machine. Compaction drops the jobs whose results were acknowledged. It stays
when the shell ends, for the broker may die before it has committed the last results.

There is no job 0. The line `0 N` says that the journal of helper shell N is part of this one.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress

_COMPACT_EVERY = 4096  # Starts.


class Journal:
    def __init__(self, path: str) -> None:
        self.path = path
        self._lines: dict[tuple[int, int], bytes] = {}
        self._fd = -1
        self._until_compaction = 0
        self.restore_file()

    def note(self, job: int, attempt: int) -> None:
        """Raises OSError, and then the job must not start."""
        if self._until_compaction <= 0:
            self._rewrite()
        line = b"%d %d\n" % (job, attempt)
        # A failed write may leave half a line, so the next start must rewrite the file.
        until_compaction, self._until_compaction = self._until_compaction, 0
        _write(self._fd, line)
        self._until_compaction = until_compaction - 1
        self._lines[job, attempt] = line

    def forget(self, job: int, attempt: int) -> None:
        self._lines.pop((job, attempt), None)

    def of_helper(self, number: int) -> str:
        """Make a helper shell's journal part of this one, and return its path. Raises OSError."""
        path = _of_helper(self.path, number)
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
        self.note(0, number)
        return path

    def restore_file(self) -> None:
        """Write the file again. An empty journal proves that no job began; a missing one proves nothing."""
        with suppress(OSError):
            self._rewrite()

    def _rewrite(self) -> None:
        os.makedirs(os.path.dirname(self.path), 0o700, exist_ok=True)  # A cleaner may have removed it.
        fd = os.open(f"{self.path}.new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        try:
            _write(fd, b"".join(self._lines.values()))
            os.rename(f"{self.path}.new", self.path)
        except OSError:
            os.close(fd)
            raise
        if self._fd >= 0:
            os.close(self._fd)
        self._fd = fd
        self._until_compaction = _COMPACT_EVERY


def read(path: str) -> tuple[tuple[int, int], ...] | None:
    """Each (job, attempt) in the journal of a shell that has gone; None if it cannot be read."""
    try:
        return tuple(_attempts(path))
    except (OSError, ValueError):
        return None


def _attempts(path: str) -> Iterator[tuple[int, int]]:
    with open(path, "rb") as file:
        *lines, _unfinished = file.read().split(b"\n")
    for line in lines:
        job, number = map(int, line.split())
        yield from [(job, number)] if job else _attempts(_of_helper(path, number))


def _of_helper(path: str, number: int) -> str:
    return f"{path}.{number}"


def _write(fd: int, data: bytes) -> None:
    while data:
        data = data[os.write(fd, data) :]
