"""The queue in which the instances on one host wait for GPUs.

A waiting instance keeps a ticket in the shared folder: since when it has waited, how many GPUs its
next job needs and which would do. Each instance reads all tickets and deals the free GPUs to them,
oldest first, so all come to the same result with no coordinator.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from lwj.host import hostlocks

PREFIX = "ticket-"
MAX_TICKET_BYTES = 64 * 1024
# A broker that was stopped keeps its lock, but no longer rewrites its ticket.
SECONDS_VALID = 30


@dataclass(frozen=True, order=True)
class Ticket:
    since: float
    holder: int
    count: int
    suitable: tuple[str, ...]


def deal(free: Sequence[str], tickets: Iterable[Ticket]) -> dict[str, Ticket]:
    """Set free GPUs aside for tickets, oldest first; one that needs more keeps what there is."""
    dealt: dict[str, Ticket] = {}
    for ticket in sorted(tickets):
        candidates = (gpu for gpu in ticket.suitable if gpu in free and gpu not in dealt)
        dealt.update(dict.fromkeys(islice(candidates, ticket.count), ticket))
    return dealt


class WaitingRoom:
    """This rank's ticket and its view of the others'. `folder` is the open shared folder."""

    def __init__(self, holder: int) -> None:
        self._holder = holder
        self._posted: tuple[str, int] | None = None

    def post(self, folder: int, ticket: Ticket | None) -> None:
        """Replace this rank's ticket. The new one is up before the old one goes, so its place is kept."""
        previous, self._posted = self._posted, self._write(folder, ticket) if ticket else None
        if previous:
            name, descriptor = previous
            os.close(descriptor)
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=folder)

    def others(self, folder: int) -> list[Ticket]:
        # A listing can fall between a ticket and its successor; two in a row do not both miss it.
        tickets = {ticket.holder: ticket for _ in range(2) for ticket in self._read_all(folder)}
        tickets.pop(self._holder, None)
        return list(tickets.values())

    def _write(self, folder: int, ticket: Ticket) -> tuple[str, int]:
        name = PREFIX + os.urandom(8).hex()
        with open(os.open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=folder), "w") as file:
            hostlocks.mark(file.fileno(), self._holder)
            os.fchmod(file.fileno(), 0o644)
            json.dump([ticket.since, ticket.count, ticket.suitable], file)
            return name, os.dup(file.fileno())

    def _read_all(self, folder: int) -> Iterator[Ticket]:
        for name in os.listdir(folder):
            if name.startswith(PREFIX):
                # Anybody can put anything here; what is no ticket is passed over.
                with suppress(OSError, ValueError, TypeError, OverflowError, RecursionError):
                    if ticket := self._read(folder, name):
                        yield ticket

    def _read(self, folder: int, name: str) -> Ticket | None:
        with open(hostlocks.open_plain(folder, name), "rb") as file:
            holders = hostlocks.holders(file.fileno(), self._holder)
            is_stale = time.time() - os.fstat(file.fileno()).st_mtime > SECONDS_VALID
            if is_stale and not holders:
                os.unlink(name, dir_fd=folder)
            if is_stale or not holders:
                return None
            since, count, suitable = json.loads(file.read(MAX_TICKET_BYTES))
        gpus = tuple(map(str, suitable))
        return Ticket(float(since), holders[0], min(max(int(count), 0), len(gpus)), gpus)
