"""One instance's part in taking turns: it posts what it holds and wants, and keeps off the others' due."""

import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from lwj_broker.resource.box import fair_share
from lwj_broker.resource.box.fair_share import Box
from lwj_broker.resource.box.notices import Holding, Notice, Ticket, notice_board, ticket_board
from lwj_broker.resource.box.usage_log import UsageLog, Used

# A ticket whose GPUs have been free for so long is passed over, whatever keeps its instance from them.
SECONDS_TO_TAKE = 10

Wish = tuple[int, tuple[str, ...]]  # How many GPUs a job needs, and which would do.


class Turns:
    """`folder` is the open lock folder."""

    def __init__(self, holder: int) -> None:
        self._holder = holder
        self._tickets, self._notices = ticket_board(holder), notice_board(holder)
        self._log = UsageLog()
        self._notice: Notice | None = None
        self._waiting_since: float | None = None
        self._served_since: dict[tuple[float, int], float] = {}  # By a ticket's time and holder.
        self._promised: dict[str, Ticket] = {}  # The GPUs that this instance has vacated, and for whom.

    def announce(
        self, folder: int, holdings: Sequence[Holding], waiting: int, target: int, used: Used
    ) -> None:
        now = time.time()
        recent_use = self._log.note(folder, used, now, is_last=not holdings)
        self._notice = Notice(holdings, waiting, target, recent_use, now)
        self._notices.post(folder, self._notice.content() if holdings or waiting else None)

    def look(self, folder: int, *, had_turn: bool) -> list[Ticket]:
        """The others' tickets. After its turn, this instance goes behind them."""
        others = list(self._tickets.others(folder).values())
        if had_turn and others:
            self._waiting_since = None
        present = {ticket[:2] for ticket in others}
        self._served_since = {key: at for key, at in self._served_since.items() if key in present}
        lapsed = {key for key, at in self._served_since.items() if time.monotonic() - at > SECONDS_TO_TAKE}
        self._promised = {gpu: it for gpu, it in self._promised.items() if it[:2] in present - lapsed}
        return [ticket for ticket in others if ticket[:2] not in lapsed]

    def ticket_for(self, wish: Wish) -> Ticket | None:
        needed, suitable = wish[0], tuple(gpu for gpu in wish[1] if gpu not in self._promised)
        if not 0 < needed <= len(suitable):
            return None
        self._waiting_since = self._waiting_since or time.time()
        return Ticket(self._waiting_since, self._holder, needed, suitable)

    def post(self, folder: int, ticket: Ticket | None) -> None:
        self._tickets.post(folder, ticket and ticket.content())
        if not ticket:
            self._waiting_since = None

    def box(
        self, folder: int, holders: Mapping[str, int | None], tickets: Sequence[Ticket], least_target: int
    ) -> Box:
        """`holders` has None for a free GPU. The notice may be too old to know of the newest jobs."""
        notices = self._notices.others(folder)
        if self._notice:
            notices[self._holder] = self._notice._replace(target=max(self._notice.target, least_target))
        free = [gpu for gpu, holder in holders.items() if holder is None]
        return Box(
            time.time(), free, {gpu: it for gpu, it in holders.items() if it is not None}, tickets, notices
        )

    def kept_for_others(self, box: Box) -> dict[str, int]:
        """By GPU, the instance that is due it."""
        dealt = fair_share.deal(box)
        self._note_served(dealt.values())
        self._drop_needless_promises(box)
        kept = self._due_once_free(box) | dealt | self._promised
        return {gpu: ticket.holder for gpu, ticket in kept.items() if ticket.holder != self._holder}

    def to_vacate(self, box: Box) -> dict[str, int]:
        """By GPU, the instance for which this one must preempt its jobs there."""
        victims = [(it, ticket) for (holder, it), ticket in fair_share.victims(box) if holder == self._holder]
        vacated = {gpu: ticket for holding, ticket in victims for gpu in holding.gpus}
        self._promised |= vacated
        return {gpu: ticket.holder for gpu, ticket in vacated.items()}

    def _drop_needless_promises(self, box: Box) -> None:
        """A ticket may stay up after its instance has had its turn, or has let it pass."""
        served = {ticket for gpu, ticket in self._promised.items() if box.holders.get(gpu) == ticket.holder}
        self._promised = {
            gpu: it for gpu, it in self._promised.items() if it not in served and box.wants_more(it.holder)
        }

    def _due_once_free(self, box: Box) -> dict[str, Ticket]:
        """A GPU that is shared between jobs would never come free if more kept joining them."""
        own = [gpu for gpu, holder in box.holders.items() if holder == self._holder]
        before, after = fair_share.deal(box), fair_share.deal(box.after_freeing(own))
        regained = sum(it.holder == self._holder for it in after.values())
        regained -= sum(it.holder == self._holder for it in before.values())
        due = [(gpu, after[gpu]) for gpu in own if gpu in after and after[gpu].holder != self._holder]
        return dict(due[: max(len(own) - regained, 0)])

    def _note_served(self, dealt: Collection[Ticket]) -> None:
        now = time.monotonic()
        served = {it[:2]: now for it, count in Counter(dealt).items() if count >= it.needed}
        self._served_since = served | {
            key: at for key, at in self._served_since.items() if key in served or now - at > SECONDS_TO_TAKE
        }
