"""Passing a client's input on to the ranks of a job."""

from dataclasses import dataclass, field

from lwj.job import states
from lwj.messages.stdio import Input, InputTaken
from lwj_broker.core.router import Request, handles
from lwj_broker.job.job import Job
from lwj_broker.job.module import Jobs
from lwj_broker.launch.launcher import Launcher


@dataclass(slots=True)
class _Delivery:
    request: Request
    order: Input
    ranks: list[int] = field(default_factory=list)  # Empty until the job runs.
    answers: dict[int, InputTaken] = field(default_factory=dict)


class Feeding:
    def __init__(self, launcher: Launcher, jobs: Jobs) -> None:
        self._launcher = launcher
        self._jobs = jobs
        self._deliveries: dict[bytes, _Delivery] = {}  # By writer.
        launcher.listen(InputTaken, self._taken)

    @handles("stdio.input")
    def input(self, request: Request, id: int, writer: bytes, serial: int, data: bytes) -> None:
        """Deliver input, or with no `data` its end. Sending a serial again does no harm.

        The reply says whether more is wanted. It comes when every rank has the bytes and some task has
        read them, so the fastest task sets the pace.
        """
        job = self._jobs.table.get(id)
        if earlier := self._deliveries.get(writer):
            earlier.request.close()
        delivery = self._deliveries[writer] = _Delivery(request, Input(id, writer, serial, data))
        stop_watching = self._jobs.manager.watch(id, lambda job: self._advance(job, delivery))

        def leave() -> None:
            stop_watching()
            del self._deliveries[writer]

        request.hold(leave)
        self._advance(job, delivery)

    def _advance(self, job: Job, delivery: _Delivery) -> None:
        if job.has_ended or job.state == states.COMPLETING or job.attempt > 1:
            delivery.request.reply(False)
        elif job.state in (states.RUNNING, states.SYNC) and not delivery.ranks:
            delivery.ranks = job.ranks
            self._launcher.order(job.ranks, delivery.order)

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
