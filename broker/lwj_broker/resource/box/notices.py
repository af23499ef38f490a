"""What an instance posts about its GPUs: a ticket while a job of its waits, and a notice of its load.

Neither names a job or a command. Instances of every version read tickets, so their form must not change.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from lwj_broker.resource.box.board import Board, Posting, amount

_LATEST_TIME = 1 << 35  # Later times have no date.


class Ticket(NamedTuple):
    since: float
    holder: int
    needed: int  # How many GPUs the instance's next job needs.
    suitable: tuple[str, ...]

    def content(self) -> object:
        return self.since, self.needed, self.suitable


class Holding(NamedTuple):
    """The GPUs of one job, or of several that share them."""

    gpus: Sequence[str]
    since: float
    end: float | None = None  # By the walltimes.
    preemptible_at: float | None = None
    is_stopping: bool = False


class Notice(NamedTuple):
    holdings: Sequence[Holding] = ()
    waiting: int = 0  # Jobs that want GPUs.
    target: int = 0  # How many GPUs it could use at once now, with those that it holds.
    recent_use: float = 0  # Of its user, in all of their instances, as it stood at `time`.
    time: float = 0

    def content(self) -> object:
        return self._asdict()


def ticket_board(holder: int) -> Board[Ticket]:
    return Board("ticket-", holder, _ticket)


def notice_board(holder: int) -> Board[Notice]:
    return Board("notice-", holder, _notice)


def _ticket(posting: Posting) -> Ticket | None:
    since, needed, suitable = posting.content
    gpus = tuple(dict.fromkeys(map(str, suitable)))
    is_valid = not posting.is_stale and 0 < int(needed) <= len(gpus)
    return Ticket(amount(since), posting.holder, int(needed), gpus) if is_valid else None


def _notice(posting: Posting) -> Notice | None:
    """Members that a later version adds are passed over."""
    holdings, waiting, target, recent_use, time = (posting.content[name] for name in Notice._fields)
    notice = Notice(
        [_holding(*members[: len(Holding._fields)]) for members in holdings],
        int(amount(waiting)),
        int(amount(target)),
        amount(recent_use),
        _time(time),
    )
    return notice if posting.is_holders_own else None


def _holding(gpus: Any, since: Any, end: Any, preemptible_at: Any, is_stopping: Any) -> Holding:
    return Holding(
        tuple(dict.fromkeys(map(str, gpus))),
        _time(since),
        None if end is None else _time(end),
        None if preemptible_at is None else _time(preemptible_at),
        bool(is_stopping),
    )


def _time(value: Any) -> float:
    return min(amount(value), _LATEST_TIME)
