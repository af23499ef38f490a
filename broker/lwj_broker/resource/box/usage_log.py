"""How much each user has used the host's GPUs. It outlasts their instances.

A user has a file for each day, to which all of their instances add lines: the time, the GPU-seconds and the
core-seconds since the instance's last line.
"""

import operator
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from lwj.host import hostlocks
from lwj.units import TIME_UNITS
from lwj_broker.resource.box.board import MALFORMED, amount

DAY = TIME_UNITS["d"]
HALF_LIFE = DAY
DAYS_KEPT = 92
_RECENT = 7 * HALF_LIFE
_SECONDS_PER_LINE = 60
_MOST_BYTES = 1 << 20
_NAME = re.compile(r"usage-([0-9]{1,10})-([0-9]{1,6})")


class Used(NamedTuple):
    gpu_seconds: float = 0
    core_seconds: float = 0


def faded(use: float, then: float, now: float) -> float:
    weight: float = 0.5 ** (max(now - then, 0) / HALF_LIFE)
    return use * weight


def read(folder: int, since: float, uid: int | None = None) -> Iterator[tuple[int, float, Used]]:
    """The lines of one user or of all, each with its user and its time."""
    for name, owner, day in _files(folder):
        if uid in (None, owner) and day >= since // DAY:
            for line in _lines(folder, name, owner):
                with suppress(*MALFORMED):
                    time, gpu_seconds, core_seconds = map(amount, line.split()[:3])
                    if time >= since:
                        yield owner, time, Used(gpu_seconds, core_seconds)


class UsageLog:
    """The writer of one instance."""

    def __init__(self) -> None:
        self._unwritten = Used()
        self._written_at = self._read_at = 0.0
        self._recent = 0.0  # At `_read_at`.

    def note(self, folder: int, used: Used, now: float, *, is_last: bool) -> float:
        """Take what was used since the last call. Returns the user's recent use, in GPU-seconds."""
        if now - self._read_at >= _SECONDS_PER_LINE:
            self._read(folder, now)
        gpu_seconds, core_seconds = self._unwritten = Used(*map(operator.add, self._unwritten, used))
        recent = faded(self._recent, self._read_at, now) + gpu_seconds
        if gpu_seconds and (is_last or now - self._written_at >= _SECONDS_PER_LINE):
            with suppress(OSError):  # Jobs must run, even if somebody has taken the file's name.
                _append(folder, now, f"{now:.0f} {gpu_seconds:.3f} {core_seconds:.3f}\n")
                self._unwritten, self._written_at = Used(), now
                self._recent += gpu_seconds
        return recent

    def _read(self, folder: int, now: float) -> None:
        lines = read(folder, now - _RECENT, os.getuid())
        self._recent, self._read_at = sum(faded(used.gpu_seconds, time, now) for _, time, used in lines), now
        for name, owner, day in _files(folder):
            if owner == os.getuid() and day < now // DAY - DAYS_KEPT:
                with suppress(OSError):
                    os.unlink(name, dir_fd=folder)


def _files(folder: int) -> list[tuple[str, int, int]]:
    matches = filter(None, map(_NAME.fullmatch, os.listdir(folder)))
    return [(match[0], int(match[1]), int(match[2])) for match in matches]


def _lines(folder: int, name: str, owner: int) -> list[bytes]:
    with suppress(OSError), open(hostlocks.open_plain(folder, name), "rb") as file:
        if os.fstat(file.fileno()).st_uid == owner:
            return file.read(_MOST_BYTES).splitlines()
    return []


def _append(folder: int, now: float, line: str) -> None:
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK
    with open(os.open(f"usage-{os.getuid()}-{int(now // DAY)}", flags, 0o644, dir_fd=folder), "w") as file:
        status = os.fstat(file.fileno())
        if status.st_uid != os.getuid() or status.st_nlink > 1:  # A link could lead to any file of the user.
            raise PermissionError
        os.fchmod(file.fileno(), 0o644)
        file.write(line)
