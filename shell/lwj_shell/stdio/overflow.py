"""Where output waits while its worker is cut off, so that the tasks need not."""

import os
from collections import deque
from collections.abc import Sequence
from typing import IO

from lwj import limits, wire
from lwj.messages.stdio import Record


class Overflow:
    """Batches of records, first in first out, in a file that has no name."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._batches: deque[range] = deque()  # Where each lies.

    def __bool__(self) -> bool:
        return bool(self._batches)

    def put(self, records: Sequence[Record]) -> bool:
        """False if the limit is reached, or the disk is full."""
        from tempfile import TemporaryFile

        packed, start = wire.pack(records), self._batches[-1].stop if self._batches else 0
        if start + len(packed) > limits.CUT_OFF_OUTPUT_BYTES:
            return False
        try:
            self._file = self._file or TemporaryFile(buffering=0)  # noqa: SIM115
            if os.pwrite(self._file.fileno(), packed, start) < len(packed):
                return False
        except OSError:
            return False
        self._batches.append(range(start, start + len(packed)))
        return True

    def take(self) -> tuple[Record, ...]:
        assert self._file
        batch = self._batches.popleft()
        records: tuple[Record, ...] = wire.unpack(
            os.pread(self._file.fileno(), len(batch), batch.start), lists=False
        )
        if not self._batches:
            self._file.close()
            self._file = None
        return records
