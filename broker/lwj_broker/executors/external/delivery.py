"""Handing the output of a job on an engine to rank 0's shell, as a rank of this instance would."""

import trio

from lwj.errors import LwjError
from lwj.job import output_names
from lwj.messages.stdio import CloseOutput, Output, OutputTaken, Piece, Record
from lwj_broker.job.describe import fields_of
from lwj_broker.job.model import Job
from lwj_broker.launch.launcher import Launcher

_REPEAT_SECONDS = 5


class Delivery:
    """The shell ignores a serial that it has seen, so a new broker may repeat what the last one sent."""

    def __init__(self, job: Job, launcher: Launcher) -> None:
        self.errors: tuple[str, ...] = ()
        self._launcher = launcher
        self._output = Output(job.id, job.attempt.number, output_names.deciding_fields(fields_of(job)), ())
        self._latest = Piece(0, 0, job.spec.request.ntasks)
        self._refusal: str | None = None
        self._taken = trio.Event()

    async def open_files(self) -> None:
        """Raises `LwjError` if a file of -O or -E cannot be made."""
        if output_names.has_files(self._output.fields):
            await self.send(0, [])
            if self._refusal:
                raise LwjError(self._refusal)

    async def send(self, number: int, records: list[Record]) -> None:
        """Returns when the records are spooled and there is room for more."""
        self._latest = self._latest._replace(serial=number + 1, records=tuple(records))
        self._taken = trio.Event()
        while not self._taken.is_set():
            self._launcher.order([0], self._output._replace(pieces=(self._latest,)))
            with trio.move_on_after(_REPEAT_SECONDS):
                await self._taken.wait()

    def hear(self, answer: OutputTaken) -> None:
        if answer.attempt == self._output.attempt and answer.serials[0] >= self._latest.serial:
            self.errors, self._refusal = answer.errors, answer.refusal
            self._taken.set()

    def close(self, note: str | None) -> None:
        self._launcher.order([0], CloseOutput(self._output.job, note))
