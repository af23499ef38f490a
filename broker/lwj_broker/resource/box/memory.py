"""Counting the memory that jobs reserve with `--mem` across the instances of rank 0's host.

Each instance posts what it has reserved before it reads what the others have, so two that race cannot both
have the last of it. One that must wait posts how much it wants, and the others' new jobs leave that much.
"""

import math
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from lwj.host import cgroups, hostlocks
from lwj.places import allocation
from lwj.resource.share import SHARE_VARIABLE
from lwj_broker.core.config import Config
from lwj_broker.core.rounds import Rounds
from lwj_broker.resource.box.board import SECONDS_TO_RENEWAL, Board, Posting, amount
from lwj_broker.sched.scheduler import Scheduler

LOOK_SECONDS = 0.5


class _Reservation(NamedTuple):
    reserved: int = 0
    wanted: int = 0
    since: float = 0  # It has wanted that.


def _parse(posting: Posting) -> _Reservation | None:
    reserved, wanted, since = map(amount, posting.content[:3])
    return _Reservation(int(reserved), 0 if posting.is_stale else int(wanted), since)


class HostMemory:
    def __init__(self, config: Config, scheduler: Scheduler, rounds: Rounds) -> None:
        self._folder = config.lock_dir
        self._scheduler = scheduler
        self._rounds = rounds
        # Its jobs outlive a broker, and so must what they have reserved.
        holder = hostlocks.holder_id(os.uname().nodename + config.uri)
        self._board = Board("memory-", holder, _parse, lingers=True)
        # A parent job or an allocation has its memory reserved already.
        is_nested = not config.is_default and (SHARE_VARIABLE in os.environ or allocation())
        self._has_host = config.size == 1 and not is_nested
        self._posted = _Reservation()
        self._next_look = 0.0
        self._is_waking = self._is_renewing = False

    def admit(self, size: int) -> bool:
        """Reserve so much more on rank 0. If that fails, the scheduler has been told what is left."""
        if not self._counts():
            return True
        node = self._scheduler.nodes[0]
        if node.reserved_mem + size > self._posted.reserved or time.monotonic() >= self._next_look:
            self._look(node.reserved_mem + size)
        if size > node.free.mem:
            return False
        if self._posted.wanted:
            self._post(_Reservation(self._posted.reserved))
        return True

    def look(self) -> None:
        if self._counts():
            self._look(self._scheduler.nodes[0].reserved_mem)

    def after_dispatch(self) -> None:
        node = self._scheduler.nodes.get(0)
        if not (node and (node.reserved_mem or node.foreign_mem or any(self._posted)) and self._counts()):
            return
        wanted = self._wanted(node.total.mem - node.reserved_mem) if node.foreign_mem else 0
        since = self._posted.since or time.time() if wanted else 0
        if (own := _Reservation(node.reserved_mem, wanted, since)) != self._posted:
            self._post(own)
        if node.foreign_mem and not (wanted or node.reserved_mem):
            self._scheduler.set_foreign_memory(0, 0)  # The next job to start will look again.
        elif time.monotonic() >= self._next_look:
            self._look(node.reserved_mem)
        if wanted and not self._is_waking:
            self._is_waking = True
            self._rounds.call_later(LOOK_SECONDS, self._wake)
        if node.reserved_mem and not self._is_renewing:
            self._is_renewing = True
            self._rounds.call_later(SECONDS_TO_RENEWAL, self._renew)

    @cached_property
    def _total(self) -> int:
        physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        return min(physical, cgroups.container_memory_limit() or physical)

    def _counts(self) -> bool:
        """An instance that declares more than the host has is a pretence."""
        node = self._scheduler.nodes.get(0)
        return self._has_host and node is not None and node.total.mem <= self._total

    def _wanted(self, most: int) -> int:
        """By the first waiting job that this instance's own leave room for."""
        sizes = (request.ntasks * request.mem for request, _ in self._scheduler.demand.of_next())
        return next((size for size in sizes if 0 < size <= most), 0)

    def _wake(self) -> None:
        self._is_waking = False
        self.look()

    def _renew(self) -> None:
        self._is_renewing = False
        self._post(self._posted)

    def _post(self, own: _Reservation) -> None:
        self._posted = own
        with suppress(OSError), hostlocks.shared_folder(self._folder) as folder:
            self._board.post(folder, own if any(own) else None)

    def _look(self, reserved: int) -> None:
        self._next_look = time.monotonic() + LOOK_SECONDS
        self._post(self._posted._replace(reserved=reserved))
        others = []
        with suppress(OSError), hostlocks.shared_folder(self._folder) as folder:
            others = list(self._board.others(folder).values())
        ahead = [it for it in others if it.wanted and it.since < (self._posted.since or math.inf)]
        taken = max([sum(it.reserved for it in others), *(self._kept_for(it, others) for it in ahead)])
        own = self._scheduler.nodes[0].total.mem
        if self._scheduler.set_foreign_memory(0, min(max(taken - (self._total - own), 0), own)):
            self._rounds.repeat()

    def _kept_for(self, waiter: _Reservation, others: Sequence[_Reservation]) -> int:
        """Jobs that ran before it began to wait will make room for it. Only later ones must leave some.

        What it can spare is split, or several instances would each take all of that.
        """
        rivals = 1 + sum(it is not waiter and it.reserved > 0 for it in others)
        earlier = (usage.mem for it, usage in self._scheduler.allocations_on(0) if it.started < waiter.since)
        return self._total - (self._total - waiter.wanted) // rivals - sum(earlier)
