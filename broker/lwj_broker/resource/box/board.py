"""Small JSON files in the lock folder, one per instance and purpose. Its writer keeps each locked."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

from lwj.host import hostlocks

MOST_BYTES = 64 * 1024
MOST_FILES = 1000
_TOO_MUCH = 1 << 50  # A sum over all files must still fit a message's 64 bits.
# A broker that was stopped keeps its lock, but no longer rewrites its file.
SECONDS_VALID = 30
SECONDS_TO_RENEWAL = 5
# Anybody can put anything here; what raises one of these is passed over.
MALFORMED = (OSError, ValueError, TypeError, KeyError, OverflowError, RecursionError)

Entry = TypeVar("Entry")


class Posting(NamedTuple):
    holder: int
    content: Any
    is_stale: bool
    is_holders_own: bool  # Anybody can take a lock in another's name, but not make a file in it.


class Board(Generic[Entry]):
    """This instance's file, and its view of the others'. `folder` is the open lock folder.

    With `lingers`, the file of a broker that has died counts until it is stale, or the next broker posts.
    """

    def __init__(
        self, prefix: str, holder: int, parse: Callable[[Posting], Entry | None], *, lingers: bool = False
    ) -> None:
        self._lingers = lingers
        self._prefix = prefix
        self._holder = holder
        self._parse = parse
        self._file: tuple[str, int] | None = None
        self._content: object = None
        self._renewal = 0.0

    def post(self, folder: int, content: object) -> None:
        """The new file is up before the old one goes. None takes it down, and so does a full disk."""
        if content == self._content and time.monotonic() < self._renewal:
            return
        previous, self._file = self._file, None
        self._content, self._renewal = content, time.monotonic() + SECONDS_TO_RENEWAL
        if content is not None:
            with suppress(OSError):  # The locks need no room, so jobs can still run.
                self._file = self._write(folder, content)
        if previous:
            _take_down(folder, *previous)
        elif self._lingers and self._file:
            self._remove_predecessors(folder, self._file[0])

    def others(self, folder: int) -> dict[int, Entry]:
        """By holder."""
        # A listing can fall between a file and its successor; two in a row do not both miss it.
        entries = dict(found for _ in range(2) for found in self._read_all(folder))
        entries.pop(self._holder, None)
        return entries

    def _remove_predecessors(self, folder: int, own: str) -> None:
        for name in os.listdir(folder):
            if name.startswith(f"{self._prefix}{self._holder:x}-") and name != own:
                with suppress(OSError):
                    os.unlink(name, dir_fd=folder)

    def _write(self, folder: int, content: object) -> tuple[str, int]:
        name = f"{self._prefix}{self._holder:x}-{os.urandom(8).hex()}"
        descriptor = os.open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=folder)
        try:
            hostlocks.mark(descriptor, self._holder)
            os.fchmod(descriptor, 0o644)
            os.write(descriptor, json.dumps(content).encode())
        except OSError:
            _take_down(folder, name, descriptor)
            raise
        return name, descriptor

    def _read_all(self, folder: int) -> Iterator[tuple[int, Entry]]:
        own = self._file and self._file[0]
        names = [name for name in os.listdir(folder) if name.startswith(self._prefix) and name != own]
        for name in sorted(names)[:MOST_FILES]:
            with suppress(*MALFORMED):
                if (posting := self._read(folder, name)) and (entry := self._parse(posting)):
                    yield posting.holder, entry

    def _read(self, folder: int, name: str) -> Posting | None:
        with open(hostlocks.open_plain(folder, name), "rb") as file:
            holders, status = hostlocks.holders(file.fileno(), self._holder), os.fstat(file.fileno())
            is_stale = abs(time.time() - status.st_mtime) > SECONDS_VALID
            if not holders:
                if is_stale:
                    os.unlink(name, dir_fd=folder)
                    return None
                holder = int(name.removeprefix(self._prefix).partition("-")[0], 16)
                if not self._lingers or hostlocks.uid_of(holder) != status.st_uid:
                    return None
                return Posting(holder, json.loads(file.read(MOST_BYTES)), is_stale=True, is_holders_own=True)
            own = [holder for holder in holders if hostlocks.uid_of(holder) == status.st_uid]
            return Posting((own or holders)[0], json.loads(file.read(MOST_BYTES)), is_stale, bool(own))


def _take_down(folder: int, name: str, descriptor: int) -> None:
    os.close(descriptor)
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=folder)


def amount(value: Any) -> float:
    """A count or a time from another instance. Raises `ValueError` or `TypeError` if it can be neither."""
    if not 0 <= (number := float(value)) < _TOO_MUCH:
        raise ValueError(value)
    return number
