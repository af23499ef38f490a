"""Who is due the host's free GPUs, and whose preemptible jobs must make way. Pure.

The user who holds the fewest GPUs goes first, and among equals the one who has used least of late. A user's
*fair share* is an equal part of the GPUs, plus a part of what the others do not want of theirs.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from lwj.host.hostlocks import uid_of
from lwj_broker.resource.box.notices import Holding, Notice, Ticket
from lwj_broker.resource.box.usage_log import faded
from lwj_broker.sched.preemption import fewest_and_youngest

# After so long, GPUs are gathered for a job above the fair share, however much its user has used of late.
LONGEST_DEFERRAL = 3600


class Held(NamedTuple):
    holder: int
    holding: Holding


@dataclass(frozen=True)
class Box:
    now: float
    free: Sequence[str]
    holders: Mapping[str, int]  # By GPU. This comes from the locks, so it has instances of every version.
    tickets: Sequence[Ticket]
    notices: Mapping[int, Notice]  # By holder.

    @cached_property
    def holdings(self) -> list[Held]:
        """Those of the notices that the locks bear out, with no GPU twice."""
        found, unclaimed = [], dict(self.holders)
        for holder, notice in sorted(self.notices.items()):
            for holding in notice.holdings:
                if holding.gpus and all(unclaimed.get(gpu) == holder for gpu in holding.gpus):
                    found.append(Held(holder, holding))
                    unclaimed = {gpu: its for gpu, its in unclaimed.items() if gpu not in holding.gpus}
        return found

    @property
    def is_first_come_first_served(self) -> bool:
        """An instance that posts no notice deals by the tickets' age, and all must agree with it."""
        return any(ticket.holder not in self.notices for ticket in self.tickets)

    def wants_more(self, holder: int) -> bool:
        return holder in self.notices and self.notices[holder].target > [*self.holders.values()].count(holder)

    def after_freeing(self, gpus: Collection[str]) -> "Box":
        holders = {gpu: holder for gpu, holder in self.holders.items() if gpu not in gpus}
        return replace(self, free=[*self.free, *gpus], holders=holders)


def deal(box: Box) -> dict[str, Ticket]:
    """Set the free GPUs aside for tickets. One that needs more than there are may keep those."""
    line = _Line(box)
    for ticket in line:
        line.serve(ticket)
    return line.dealt


def victims(box: Box) -> Iterator[tuple[Held, Ticket]]:
    """The holdings to preempt, each with the ticket that needs it."""
    if box.is_first_come_first_served:
        return
    box = box.after_freeing([gpu for _, it in box.holdings if it.is_stopping for gpu in it.gpus])
    candidates = [
        held for held in box.holdings if (at := held.holding.preemptible_at) is not None and at <= box.now
    ]
    line = _Line(box)
    for ticket in line:
        for victim in line.choose_victims(ticket, candidates):
            candidates.remove(victim)
            line.take_back(victim)
            yield victim, ticket
        line.serve(ticket)


def place_in_line(box: Box, ticket: Ticket) -> int:
    line = _Line(box)
    return 1 + sum(line.order(other) < line.order(ticket) for other in line.tickets)


def expected_start(box: Box, ticket: Ticket) -> float | None:
    """When the running jobs' walltimes will have freed the ticket's GPUs, if they will."""
    for end, gpus in sorted((it.end, it.gpus) for _, it in box.holdings if it.end is not None):
        box = box.after_freeing(gpus)
        if list(deal(box).values()).count(ticket) >= ticket.needed:
            return end
    return None


def fair_share(demands: Iterable[int], gpus: int) -> float:
    """The most that a user gets, if all get what they want up to that."""
    left, ordered = gpus, sorted(demands)
    for served, demand in enumerate(ordered):
        if demand * (len(ordered) - served) > left:
            return left / (len(ordered) - served)
        left -= demand
    return gpus


class _Line:
    """The tickets in their order, which changes as they are served."""

    def __init__(self, box: Box) -> None:
        self._box = box
        self._is_by_age = box.is_first_come_first_served
        self._free = set(box.free)
        self._by_instance = Counter(box.holders.values())
        self._by_user = Counter(map(uid_of, box.holders.values()))
        self._recent_use: dict[int, float] = {}
        for holder, notice in box.notices.items():
            use = faded(notice.recent_use, notice.time, box.now)
            self._recent_use[uid_of(holder)] = max(use, self._recent_use.get(uid_of(holder), 0))
        self.tickets = [ticket for ticket in box.tickets if self._is_by_age or self._wants(ticket) > 0]
        demands = self._by_user.copy()
        for ticket in () if self._is_by_age else self.tickets:
            demands[uid_of(ticket.holder)] += self._wants(ticket)
        self._share = fair_share(demands.values(), len(box.free) + len(box.holders))
        self._lightest_use = min(map(self._use_of, self.tickets), default=0)
        self.dealt: dict[str, Ticket] = {}

    def __iter__(self) -> Iterator[Ticket]:
        """Serve each ticket before asking for the next."""
        while self.tickets:
            yield min(self.tickets, key=self.order)

    def order(self, ticket: Ticket) -> tuple[float, ...]:
        if self._is_by_age:
            return ticket.since, ticket.holder
        use = -1 if self._is_overdue(ticket) else self._use_of(ticket)
        held = self._by_user[uid_of(ticket.holder)]
        return held, use, self._by_instance[ticket.holder], ticket.since, ticket.holder

    def serve(self, ticket: Ticket) -> None:
        """Deal it the GPUs of one job. It leaves the line unless it can have more."""
        gpus = list(islice(filter(self._free.__contains__, ticket.suitable), ticket.needed))
        is_short = len(gpus) < ticket.needed
        if not is_short or self._may_gather(ticket):
            self.dealt.update(dict.fromkeys(gpus, ticket))
            self._free.difference_update(gpus)
            self._count(ticket.holder, len(gpus))
        if is_short or self._is_by_age or self._wants(ticket) <= 0:
            self.tickets.remove(ticket)

    def choose_victims(self, ticket: Ticket, candidates: Iterable[Held]) -> Sequence[Held]:
        missing = ticket.needed - len(self._free.intersection(ticket.suitable))

        def make_room(chosen: Sequence[Held]) -> bool:
            lost: Counter[int] = Counter()
            gained = 0
            for holder, holding in sorted(chosen, key=lambda held: len(held.holding.gpus)):
                if self._must_yield(uid_of(holder), lost[uid_of(holder)], ticket):
                    lost[uid_of(holder)] += len(holding.gpus)
                    gained += len(set(holding.gpus).intersection(ticket.suitable))
            return gained >= missing

        useful = [held for held in candidates if not set(held.holding.gpus).isdisjoint(ticket.suitable)]
        return fewest_and_youngest(useful, lambda held: held.holding.since, make_room) if missing > 0 else ()

    def take_back(self, victim: Held) -> None:
        self._free.update(victim.holding.gpus)
        self._count(victim.holder, -len(victim.holding.gpus))

    def _must_yield(self, user: int, lost_already: int, ticket: Ticket) -> bool:
        """Two users who would only change places do so only if the one who waits has nothing at all."""
        held = self._by_user[uid_of(ticket.holder)]
        if user == uid_of(ticket.holder) or self._by_user[user] <= self._share:
            return False
        if not held and self._use_of(ticket) < self._recent_use.get(user, 0):
            return True
        wanted, remaining = held + ticket.needed, self._by_user[user] - lost_already
        return wanted <= math.ceil(self._share) and remaining > max(self._share, wanted)

    def _may_gather(self, ticket: Ticket) -> bool:
        """Gathered GPUs sit idle, so a job above the fair share waits until its user is owed the box."""
        held = self._by_instance[ticket.holder]  # Its user's other instances must not starve it either.
        if self._is_by_age or held + ticket.needed <= math.ceil(self._share):
            return True
        return not held and (self._use_of(ticket) <= self._lightest_use or self._is_overdue(ticket))

    def _is_overdue(self, ticket: Ticket) -> bool:
        return ticket.needed > math.ceil(self._share) and self._box.now - ticket.since > LONGEST_DEFERRAL

    def _wants(self, ticket: Ticket) -> int:
        return self._box.notices[ticket.holder].target - self._by_instance[ticket.holder]

    def _use_of(self, ticket: Ticket) -> float:
        return self._recent_use.get(uid_of(ticket.holder), 0)

    def _count(self, holder: int, gpus: int) -> None:
        self._by_instance[holder] += gpus
        self._by_user[uid_of(holder)] += gpus
