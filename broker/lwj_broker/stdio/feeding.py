"""Passing a client's input on to a job's ranks, or to its engine."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from lwj.messages.launch import Hello
from lwj.messages.stdio import Input, InputTaken
from lwj_broker.core.rounds import Rounds
from lwj_broker.core.router import Request, handles
from lwj_broker.job.feed import Changes
from lwj_broker.job.model import Job, Phase
from lwj_broker.job.table import JobTable
from lwj_broker.launch.launcher import Launcher, hears


@dataclass(slots=True)
class _Delivery:
    request: Request
    order: Input
    is_sent: bool = False  # Not until the job runs.
    ranks: list[int] = field(default_factory=list)
    answers: dict[int, InputTaken] = field(default_factory=dict)


class Feeding:
    def __init__(
        self,
        table: JobTable,
        launcher: Launcher,
        rounds: Rounds,
        feed_engine: Callable[[Input, Callable[[bool], object]], None],
    ) -> None:
        self._feed_engine = feed_engine
        self._launcher = launcher
        self._rounds = rounds
        self._table = table
        self._deliveries: dict[bytes, _Delivery] = {}  # By writer.

    @handles("stdio.input")
    def input(self, request: Request, id: int, writer: bytes, serial: int, data: bytes) -> None:
        """Deliver input, or with no `data` its end. Sending a serial again does no harm.

        The reply says whether more is wanted. It comes when every rank has the bytes and some task has
        read them, so the fastest task sets the pace.
        """
        job = self._table.get(id)
        if earlier := self._deliveries.get(writer):
            earlier.request.close()
        delivery = self._deliveries[writer] = _Delivery(request, Input(id, writer, serial, data))
        request.hold(lambda: self._deliveries.pop(writer))
        self._advance(job, delivery)

    def hear(self, changes: Changes) -> None:
        if self._deliveries:
            changed = changes.changed()
            for delivery in list(self._deliveries.values()):
                if job := changed.get(delivery.order.job):
                    self._advance(job, delivery)

    def _advance(self, job: Job, delivery: _Delivery) -> None:
        if job.phase >= Phase.CLEANUP or job.attempt.number > 1:
            delivery.request.reply(False)
        elif job.phase >= Phase.SUSPENDED and not delivery.is_sent:
            delivery.is_sent, delivery.ranks = True, job.attempt.ranks
            if job.spec.engine:
                self._feed_engine(delivery.order, delivery.request.reply)
            else:
                self._launcher.order(delivery.ranks, delivery.order)

    @hears(Hello)
    def _repeat(self, hello: Hello) -> None:
        """Input, or the answer to it, may have been lost with a worker's link."""
        for delivery in self._deliveries.values():
            if hello.rank in delivery.ranks:
                # Until rank 0 has answered this report, in the same round, that shell gets no order.
                self._rounds.after_commit(partial(self._launcher.order, [hello.rank], delivery.order))

    @hears(InputTaken)
    def _taken(self, answer: InputTaken) -> None:
        delivery = self._deliveries.get(answer.writer)
        if delivery is None or answer.serial != delivery.order.serial:
            return
        delivery.answers[answer.rank] = answer
        if len(delivery.answers) < len(delivery.ranks):
            return
        if any(each.hungry for each in delivery.answers.values()):
            delivery.request.reply(True)
        elif all(each.closed for each in delivery.answers.values()):
            delivery.request.reply(False)
