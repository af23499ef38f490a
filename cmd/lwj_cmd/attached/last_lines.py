"""The end of some output, for `--tail`."""

from __future__ import annotations

from collections import deque
from itertools import groupby

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


class LastLines:
    """Keeps the last lines of stdout and stderr together until `release`, and passes on all after that."""

    def __init__(self, most: int, write: Callable[[bytes, int], object]) -> None:
        self._most = most
        self._write = write
        self._kept: deque[tuple[int, bytearray]] | None = deque(maxlen=most)

    def write(self, data: bytes, fd: int) -> None:
        if self._kept is None:
            self._write(data, fd)
            return
        # If there are more lines than these, the first piece holds them, and the others push it out.
        *whole, unfinished = data.rsplit(b"\n", self._most + 1)
        for line in filter(None, (*(line + b"\n" for line in whole), unfinished)):
            if self._kept and self._kept[-1][0] == fd and not self._kept[-1][1].endswith(b"\n"):
                self._kept[-1][1].extend(line)
            else:
                self._kept.append((fd, bytearray(line)))

    def release(self) -> None:
        kept, self._kept = self._kept or (), None
        for fd, lines in groupby(kept, key=lambda line: line[0]):
            self._write(b"".join(line for _, line in lines), fd)
