"""The launcher: what services on rank 0 use to talk to any rank's shell. Pure.

Every `StartRequest` is answered by exactly one `Ended` or `Revoked`. When a rank is lost, the broker above it
answers in its place, so the job ends, as lost, once its tasks on the other ranks are gone. When a shell
dies, its own broker does, in words that rank 0 gives it.
"""

import time
from collections.abc import Callable, Collection, Iterable
from typing import Any

from lwj.messages.launch import Abort, Ended, Revoked, StartRequest
from lwj.messages.packing import Message, pack_messages, unpack_messages
from lwj.messages.stdio import Output
from lwj_broker.core.marks import Method, mark, marked
from lwj_broker.launch.merge import MERGES, Reduction
from lwj_broker.launch.uplink import CallLater, Uplink
from lwj_broker.overlay.routing import Overlay, receives

_FORMER_RANKS = -1  # The branch that stands for those whose part was lost with an earlier broker.


def hears(kind: type[Message]) -> Callable[[Method], Method]:
    """On rank 0, the method hears these reports. Each shell's arrive in the order that it made them."""
    return mark("report", kind)


class Launcher:
    on_shell_answered: Callable[[], object]
    tell_worker: Callable[[int, Message], None] = staticmethod(lambda rank, order: None)
    why_leaving: Callable[[int], str | None] = staticmethod(lambda rank: None)  # Of a worker.

    def __init__(
        self, overlay: Overlay, tell_shell: Callable[[Message], None], call_later: CallLater
    ) -> None:
        self._overlay = overlay
        self._rank = overlay.rank
        self._only_here = [overlay.rank]
        self._is_worker = overlay.topology.is_worker
        self.tell_shell = tell_shell
        self._uplink = Uplink(self._send_up, call_later)
        self._listeners: dict[type, list[Callable[[Any], None]]] = {}
        self._reductions: dict[tuple[int, int], Reduction] = {}
        self._lost: dict[int, str] = {}
        self._leave_reason: str | None = None
        # By child, who hears its reports before they are merged with those of others.
        self.unmerged_listeners: dict[int, Callable[[int, list[Any]], object]] = {}

    def add(self, *services: object) -> None:
        for kind, listener in marked(services, "report"):
            self._listeners.setdefault(kind, []).append(listener)

    def order(self, ranks: Collection[int], order: Message) -> None:
        """Send an order to the shells of these ranks, once this round is committed."""
        if ranks == self._only_here:
            self.tell_shell(order)
            return
        if len(ranks) == 1 and self._is_worker(rank := min(ranks)):
            # There is nothing to merge, and rank 0 answers for that worker job by job.
            self.tell_worker(rank, order)
            return
        routes = self._overlay.topology.split(ranks)
        branches = list(routes)
        if routes.pop(self._rank, None):
            self.tell_shell(order)
        if not routes:
            return
        packed = pack_messages([order])
        for child, beyond in routes.items():
            self._overlay.send([child], "order", beyond, packed)
        if isinstance(order, StartRequest):
            self._expect(branches, order.job, order.attempt)

    @receives("inherit")
    def inherit(self, ranks: Iterable[int], job: int, attempt: int, loss: Ended | None = None) -> None:
        """Await the reports of a job that an earlier broker dispatched to these ranks.

        With a `loss`, it had parts on others too, and fails so once those on these are gone.
        """
        routes = self._overlay.topology.split(ranks)
        for child in routes.keys() - {self._rank}:
            self._overlay.send([child], "inherit", routes[child], job, attempt)
        if loss:
            self._expect([*routes, _FORMER_RANKS], job, attempt)
            self.hear(_FORMER_RANKS, [Abort(job, attempt), loss])
        elif routes.keys() != {self._rank}:
            self._expect(list(routes), job, attempt)

    def start_again(self, ranks: Iterable[int], start_request: StartRequest) -> None:
        """Send an inherited job's start request to those of its ranks that it never reached."""
        self._overlay.send(ranks, "start-again", pack_messages([start_request]))

    def hear(self, branch: int, reports: Iterable[Message]) -> None:
        """Take the reports of a child, or with this rank as `branch`, of the shell here."""
        if self._reductions:
            reports = [merged for report in reports for merged in self._reduce(branch, report)]
        if self._leave_reason:
            reports = [blamed for report in reports for blamed in _blamed(report, self._leave_reason)]
        if self._rank == 0:
            for report in reports:
                for listener in self._listeners.get(type(report), ()):
                    listener(report)
        elif reports:
            self._uplink.send(reports)

    def lose(self, child: int, reason: str) -> None:
        """Fail every job that still has tasks on `child` or below it."""
        self._lost[child] = reason
        for attempt, reduction in list(self._reductions.items()):
            if child in reduction.unfinished:
                self._answer_for(child, *attempt)

    def has_ended_on(self, child: int, job: int, attempt: int) -> bool:
        """Whether a job of several branches now waits only for the others."""
        reduction = self._reductions.get((job, attempt))
        return reduction is not None and child not in reduction.unfinished

    def answer_for_shell(self, rank: int, reports: Iterable[Message]) -> None:
        """Answer a rank's `Hello`, with the reports that its earlier shell will never make."""
        self._overlay.send([rank], "answer-for-shell", pack_messages(reports))

    def repeat(self, rank: int, report: Message) -> None:
        """Make a report for a rank's shell, whose own was lost on its way here."""
        if self._is_worker(rank):  # Its link may drop at any time.
            self.hear(rank, [report])
        else:
            self._overlay.send([rank], "repeat", pack_messages([report]))

    def leave(self, reason: str) -> None:
        """This rank is leaving on its own, so the jobs that end from now on are lost."""
        self._leave_reason = reason

    def _expect(self, branches: list[int], job: int, attempt: int) -> None:
        self._reductions[job, attempt] = Reduction(branches)
        for child in self._lost.keys() & branches:
            self._answer_for(child, job, attempt)

    @receives("answer-for-shell")
    def _speak_for_shell(self, packed: bytes) -> None:
        self.on_shell_answered()
        self._hear_shell(packed)

    @receives("repeat")
    def _hear_shell(self, packed: bytes) -> None:
        self.hear(self._rank, unpack_messages(packed))

    @receives("order")
    def _pass_down(self, ranks: list[int], packed: bytes) -> None:
        self.order(ranks, *unpack_messages(packed))

    @receives("start-again")
    def _start_again(self, packed: bytes) -> None:
        self.tell_shell(*unpack_messages(packed))

    @receives("reports")
    def _hear_child(self, child: int, packed: bytes) -> None:
        reports = unpack_messages(packed)
        if child in self.unmerged_listeners:
            self.unmerged_listeners[child](child, reports)
        self.hear(child, reports)

    def _answer_for(self, child: int, job: int, attempt: int) -> None:
        ended = _never_heard_of(job, attempt)._replace(tasks_may_live=True)
        self.hear(child, _blamed(ended, self._lost[child]))

    def _send_up(self, reports: list[Message]) -> None:
        assert self._overlay.topology.parent is not None
        self._overlay.send([self._overlay.topology.parent], "reports", self._rank, pack_messages(reports))

    def _reduce(self, branch: int, report: Any) -> list[Any]:
        is_reduced = type(report) in MERGES or isinstance(report, Revoked | Output)
        reduction = self._reductions.get((report.job, report.attempt)) if is_reduced else None
        if reduction is None:
            return [report]
        if isinstance(report, Output):
            if self._rank == 0 or len(reduction.branches) == 1:
                return [report]
            self._uplink.hold(report)
            return []
        if isinstance(report, Revoked) and len(reduction.branches) > 1:
            # The other branches have started it, so it cannot simply go back into the queue.
            reason = self.why_leaving(branch) or f"a rank at or below {branch} could not take it"
            abort, ended = _blamed(_never_heard_of(*report), reason)
            return [abort, *self._reduce(branch, ended)]
        merged = [report] if isinstance(report, Revoked) else reduction.add(branch, report)
        if isinstance(report, Revoked) or not reduction.unfinished:
            del self._reductions[report.job, report.attempt]
        return merged


def _never_heard_of(job: int, attempt: int) -> Ended:
    now = time.time()
    return Ended(job, attempt, {}, now, now)


def _blamed(report: Message, reason: str) -> list[Message]:
    """An end as a loss, which brings down the job's other ranks too, unless its tasks here had succeeded."""
    if isinstance(report, Ended) and not (report.tasks_finished and report.statuses.keys() == {0}):
        return [Abort(report.job, report.attempt), report._replace(failed=True, lost=True, reason=reason)]
    return [report]
