"""Appending to a spool (its format is in `lwj.output.spool`), within its limit, on a disk that may fill."""

import os
from collections import deque

from lwj.output import packs, spool
from lwj.output.lines import write_all

_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND


class SpoolWriter:
    """Keeps the first quarter of `limit` for good, and the latest three quarters."""

    def __init__(self, path: str, limit: int) -> None:
        self.size = 0  # It stays 0 while the spool is in a pack.
        self.lost = 0
        self.loss_cause = ""
        self._path = path
        self._head_size = limit // 4
        self._segment_size = limit // 16
        self._tail_size = limit - self._head_size
        self._segments: deque[int] = deque()  # Where each starts.
        self._fd = -1
        self._file_start = 0
        self._room = 0  # In the open file.
        self._unmarked_loss = 0

    def append(self, kind: int, task: int, data: bytes | memoryview) -> None:
        """Add a record. What the disk refuses is counted as lost, and marked once there is room."""
        try:
            if self._unmarked_loss:
                mark = f"{self._unmarked_loss} bytes of output were lost here: {self.loss_cause}"
                self._write(*spool.note(mark))
                self._unmarked_loss = 0
            while len(data) > self._segment_size:
                self._write(kind, task, data[: self._segment_size])
                data = data[self._segment_size :]
            self._write(kind, task, data)
        except OSError as error:
            self.lost += len(data)
            self._unmarked_loss += len(data)
            self.loss_cause = os.strerror(error.errno or 0)

    @property
    def over_limit(self) -> bool:
        return len(self._segments) > 1 and self.size - self._segments[0] > self._tail_size

    def trim(self, needed_from: int) -> None:
        """Delete the oldest segments that are past the limit, but none that a reader needs."""
        while self.over_limit and self._segments[1] <= needed_from:
            try:
                os.unlink(spool.segment_path(self._path, self._segments.popleft()))
            except OSError:  # Somebody has cleaned up, and the space is free all the same.
                pass

    def close(self) -> None:
        if self._fd >= 0:
            try:
                os.close(self._fd)
            except OSError as error:  # NFS reports a full disk as late as this.
                self.lost += self.size - self._file_start
                self.loss_cause = os.strerror(error.errno or 0)
            self._fd, self._room = -1, 0

    def _write(self, kind: int, task: int, data: bytes | memoryview) -> None:
        header = spool.HEADER.pack(kind, task, len(data))
        if self._room <= 0:
            may_fit = not self.size and len(data) < packs.ROOM and not os.access(self._path, os.F_OK)
            if may_fit and packs.append(self._path, header + data):
                return
            self._open_next_file()
        self._write_to_file(header, data)

    def _write_to_file(self, *parts: bytes | memoryview) -> None:
        try:
            write_all(self._fd, list(parts))
        except OSError:
            os.ftruncate(self._fd, self.size - self._file_start)
            raise
        written = sum(map(len, parts))
        self.size += written
        self._room -= written

    def _open_next_file(self) -> None:
        self.close()
        if not self.size:
            self._fd = os.open(self._path, _APPEND, 0o600)
            if not os.fstat(self._fd).st_size:
                self._write_to_file(packs.read(self._path))
                self._room = self._head_size - self.size
                return
            # An earlier attempt wrote here. A crash may have torn its last record, so leave its file be.
            self.close()
            self.size = spool.size(self._path)
            self._segments.extend(start for start in spool.segment_starts(self._path) if start < self.size)
        path = spool.segment_path(self._path, self.size)
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        self._fd = os.open(path, _APPEND, 0o600)
        self._segments.append(self.size)
        self._file_start, self._room = self.size, self._segment_size
