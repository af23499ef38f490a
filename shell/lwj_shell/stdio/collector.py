"""On rank 0, all of a job's output comes together: in its spool, and in its `-O` and `-E` files."""

import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from lwj import limits
from lwj.errors import LwjError
from lwj.job.output_names import has_files
from lwj.messages.stdio import Follow, Output, OutputTaken, Piece, Unfollow, Wrote
from lwj.output import spool
from lwj_shell.loop import Loop, Timer
from lwj_shell.stdio.files import Files
from lwj_shell.stdio.output_file import OutputFile
from lwj_shell.stdio.output_pipes import Target
from lwj_shell.stdio.readers import Readers
from lwj_shell.stdio.spool_writer import SpoolWriter

_READER_CHECK_INTERVAL = 1.0


class Collectors:
    """The jobs that have written something or have files, and the jobs that are followed."""

    def __init__(self, loop: Loop, folder: str, report: Callable[[Any], object]) -> None:
        self.loop = loop
        self.folder = folder
        self.report = report
        self.readers_by_job: dict[int, Readers] = {}
        self._open: dict[int, Collector] = {}

    @property
    def attempts(self) -> tuple[tuple[int, int], ...]:
        return tuple((job_id, collector.attempt) for job_id, collector in self._open.items())

    def collector(self, job_id: int, attempt: int, job: Mapping[str, Any]) -> "Collector":
        collector = self._open.get(job_id)
        if collector is None or collector.attempt < attempt:
            self.close(job_id)
            collector = self._open[job_id] = Collector(self, job_id, attempt, job)
        return collector

    def close(self, job_id: int, note: str | None = None) -> None:
        if collector := self._open.pop(job_id, None):
            collector.close(note)

    def files(self) -> Iterator[OutputFile]:
        return (file for collector in self._open.values() for file in collector.files or ())

    def take(self, output: Output) -> None:
        collector = self.collector(output.job, output.attempt, output.fields)
        if collector.attempt == output.attempt:
            collector.take(output)

    def follow(self, order: Follow) -> None:
        job_id = order.job
        if (readers := self.readers_by_job.get(job_id)) is None:
            readers = self.readers_by_job[job_id] = Readers(self.loop, lambda: self.report(Wrote(job_id)))
        readers.readers[order.reader] = (order.offset, order.pid)
        readers.waiting = True
        if spool.size(spool.path_of(self.folder, job_id)) > order.offset:
            readers.wake()
        if collector := self._open.get(job_id):
            collector.make_room()

    def unfollow(self, order: Unfollow) -> None:
        if readers := self.readers_by_job.get(order.job):
            readers.readers.pop(order.reader, None)
            if not readers.readers:
                del self.readers_by_job[order.job]
        if collector := self._open.get(order.job):
            collector.make_room()


class Collector:
    """One attempt's output. It is `full` while an attached reader keeps the spool over its limit."""

    def __init__(self, owner: Collectors, job_id: int, attempt: int, job: Mapping[str, Any]) -> None:
        self.attempt = attempt
        self.full = False
        self.local: Target | None = None
        self.files = Files(job_id, job, owner.files) if has_files(job) else None
        self._owner = owner
        self._job_id = job_id
        limit = job.get("output-limit", limits.SPOOL_BYTES)
        self._spool = SpoolWriter(spool.path_of(owner.folder, job_id), limit)
        self._reader_check: Timer | None = None
        self._serials: dict[int, int] = {}  # The last one taken, by rank.
        self._refusal: str | None = None
        self._unanswered: set[int] = set()  # Ranks.
        self._unfinished_tasks: int = job["ntasks"]
        self._note: str | None = None

    def write(self, kind: int, task: int, data: bytes | memoryview) -> None:
        self._spool.append(kind, task, data)
        if self.files:
            self.files.write(kind, task, bytes(data))
        if readers := self._owner.readers_by_job.get(self._job_id):
            readers.wake()
        if self._spool.over_limit:
            self.make_room()

    def take(self, output: Output) -> None:
        """Write what other ranks sent. A rank sends more once answered, so a full spool delays that."""
        for piece in output.pieces:
            self._take_piece(piece)
        self._unanswered.update(piece.rank for piece in output.pieces)
        self._answer([piece.rank for piece in output.pieces if piece.urgent or not self.full])

    def make_room(self) -> None:
        readers = self._owner.readers_by_job.get(self._job_id)
        self._spool.trim(readers.needs_from() if readers else sys.maxsize)
        was_full, self.full = self.full, self._spool.over_limit
        if self.local:
            self.local.full = self.full
        if self.full and not self._reader_check:
            self._reader_check = self._owner.loop.call_later(_READER_CHECK_INTERVAL, self._check_readers)
        if was_full and not self.full:
            self._answer(list(self._unanswered))
            if self.local:
                self.local.on_room()

    def finish_tasks(self, count: int, note: str | None) -> None:
        self._note = note or self._note
        self._unfinished_tasks -= count
        if not self._unfinished_tasks:
            self.close()

    def errors(self) -> list[str]:
        errors = self.files.errors() if self.files else []
        if self._spool.lost:
            errors.append(f"{self._spool.lost} bytes of output were lost: {self._spool.loss_cause}")
        return errors

    def close(self, note: str | None = None) -> None:
        if self._reader_check:
            self._reader_check.cancel()
        self._spool.close()
        if self.files:
            self.files.close(note or self._note)

    def _take_piece(self, piece: Piece) -> None:
        if self.files and piece.rank not in self._serials:
            tasks = range(piece.first_task, piece.first_task + piece.ntasks)
            try:
                self.files.open(tasks, afresh=self.attempt == piece.serial == 1)
            except LwjError as error:
                self._refusal = str(error)
        if piece.serial > self._serials.get(piece.rank, 0):
            self._serials[piece.rank] = piece.serial
            for record in piece.records:
                self.write(*record)
            if piece.is_last:
                self.finish_tasks(piece.ntasks, piece.note)

    def _answer(self, ranks: list[int]) -> None:
        if ranks:
            self._unanswered.difference_update(ranks)
            serials, errors = {rank: self._serials[rank] for rank in ranks}, tuple(self.errors())
            self._owner.report(OutputTaken(self._job_id, self.attempt, serials, errors, self._refusal))

    def _check_readers(self) -> None:
        self._reader_check = None
        if readers := self._owner.readers_by_job.get(self._job_id):
            readers.drop_dead_readers()
        self.make_room()


class LocalTarget(Target):
    """The way from rank 0's own tasks to their collector, which a silent job never gets."""

    _collector: Collector | None = None

    def __init__(self, owner: Collectors, job_id: int, attempt: int, job: Mapping[str, Any], tasks: range):
        self.errors = []
        self._owner = owner
        self._job_id = job_id
        self._attempt = attempt
        self._job = job
        self._tasks = tasks

    def start(self) -> None:
        if has_files(self._job) and (files := self._connect().files):
            files.open(self._tasks, afresh=self._attempt == 1)

    def write(self, kind: int, task: int, data: bytes | memoryview) -> None:
        (self._collector or self._connect()).write(kind, task, data)

    def finish(self, note: str | None, done: Callable[[], object]) -> None:
        if collector := self._collector:
            collector.local = None
            collector.finish_tasks(len(self._tasks), note)
            if len(self._tasks) == self._job["ntasks"]:  # Otherwise the broker says when all ranks are done.
                self._owner.close(self._job_id)
            self.errors = collector.errors()
        done()

    def _connect(self) -> Collector:
        self._collector = self._owner.collector(self._job_id, self._attempt, self._job)
        self._collector.local = self
        return self._collector
