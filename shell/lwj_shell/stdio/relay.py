"""Sending output from another rank to rank 0, one message at a time.

A message is repeated until it is answered, because a broker that dies takes those under way with it.
"""

from collections.abc import Callable, Mapping
from typing import Any

from lwj.job import output_names
from lwj.messages.stdio import Output, OutputTaken, Piece, Record
from lwj_shell.loop import Loop, Timer
from lwj_shell.stdio.output_pipes import CHUNK, Target
from lwj_shell.stdio.overflow import Overflow

_FIRST_TIMEOUT = 2.0
_LAST_TIMEOUT = 30.0


class OutputRelay(Target):
    is_cut_off = False
    _overflow: Overflow | None = None  # It comes before `_records`.

    def __init__(
        self,
        loop: Loop,
        report: Callable[[Any], object],
        rank: int,
        job_id: int,
        attempt: int,
        job: Mapping[str, Any],
        tasks: range,
    ) -> None:
        self.errors = []
        self._loop = loop
        self._report = report
        self._output = Output(job_id, attempt, output_names.deciding_fields(job), ())
        self._latest = Piece(rank, tasks.start, len(tasks))
        self._repeat: Timer | None = None  # Set while `_latest` is unanswered.
        self._records: list[Record] = []
        self._bytes = 0
        self._done: Callable[[], object] | None = None
        self._note: str | None = None
        self._has_files = output_names.has_files(job)
        self._was_refused = False

    def start(self) -> None:
        if self._has_files:
            self._send_next()

    def write(self, kind: int, task: int, data: bytes | memoryview) -> None:
        self._records.append((kind, task, bytes(data)))
        self._bytes += len(data)
        self.full = self._bytes >= CHUNK
        if not self._repeat:
            self._send_next()
        elif self.full and self.is_cut_off:
            self._spill()

    def note_outage(self, is_on: bool) -> None:
        self.is_cut_off = is_on
        if not is_on and self._repeat:
            self._send(_FIRST_TIMEOUT)
        elif self.full:
            self._spill()
            self.on_room()

    def finish(self, note: str | None, done: Callable[[], object]) -> None:
        self._done, self._note = done, note
        if self._repeat:
            self._latest = self._latest._replace(urgent=True)
            self._send(_FIRST_TIMEOUT)
        else:
            self._go_on()

    def taken(self, answer: OutputTaken) -> None:
        serial = answer.serials.get(self._latest.rank)
        if not self._repeat or (answer.attempt, serial) != (self._output.attempt, self._latest.serial):
            return
        self._repeat.cancel()
        self._repeat = None
        self._latest = self._latest._replace(records=())
        self.errors = list(answer.errors)
        if self._has_files:  # Rank 0 has opened them, and needs a long command no more.
            self._output.fields["cmdline"] = self._output.fields["cmdline"][:1]
        if answer.refusal and not self._was_refused:
            self._was_refused = True
            self.on_failure(answer.refusal)
        self._go_on()

    def _spill(self) -> None:
        self._overflow = self._overflow or Overflow()
        if self._overflow.put(self._records):
            self._records, self._bytes, self.full = [], 0, False

    def _go_on(self) -> None:
        if self._records or self._overflow or (self._done and self._has_files and not self._latest.is_last):
            self._send_next()
            self.on_room()
        elif self._done:
            self._done()

    def _send_next(self) -> None:
        if self._overflow:
            records = self._overflow.take()
        else:
            records, self._records, self._bytes, self.full = tuple(self._records), [], 0, False
        is_finished = self._done is not None
        self._latest = self._latest._replace(
            serial=self._latest.serial + 1,
            records=records,
            urgent=is_finished,
            is_last=is_finished and not (self._overflow or self._records),
            note=self._note,
        )
        self._send(_FIRST_TIMEOUT)

    def _send(self, timeout: float) -> None:
        if self._repeat:
            self._repeat.cancel()
        self._report(self._output._replace(pieces=(self._latest,)))
        self._repeat = self._loop.call_later(timeout, lambda: self._send(min(2 * timeout, _LAST_TIMEOUT)))
