"""Waiting for jobs to end. A job that ends costs only the waiters for its submission a few counts."""

from bisect import bisect
from collections.abc import Iterator
from typing import Any

from lwj.errors import LwjError
from lwj.idset import IdSet
from lwj.job import outcome
from lwj_broker.core.rounds import Rounds
from lwj_broker.core.router import Effect, Request, handles
from lwj_broker.job.describe import listing_of
from lwj_broker.job.feed import Changes
from lwj_broker.job.model import Job, Spec
from lwj_broker.job.queries.unreported import Unreported
from lwj_broker.job.selection import Selection
from lwj_broker.job.table import HAS_FAILED, JobTable
from lwj_broker.storage.store import Store

NAMED_FAILURES = 10
PROGRESS_SECONDS = 0.2

# The submissions that `wait --all` has yet to see end.
_SCHEMA = "CREATE TABLE IF NOT EXISTS unseen (first INTEGER PRIMARY KEY, last INTEGER NOT NULL)"
# These few will do to find a job that started after a change, since jobs start in the order of their ids.
_ENDED_SINCE = "WHERE id BETWEEN ? AND ? AND +ended >= ? ORDER BY id LIMIT 2000"
_FORGET = "DELETE FROM unseen WHERE first = ? AND NOT EXISTS (SELECT 1 FROM specs WHERE id = first)"


class Waiter:
    """One request's account of its jobs."""

    def __init__(self, request: Request, selection: Selection) -> None:
        self.request = request
        self.selection = selection
        self.is_for_all = selection.is_all
        self.specs: set[int] = set()
        self.reset(IdSet())

    def reset(self, ids: IdSet) -> None:
        self.ranges = list(ids.ranges)
        self.total = self.ended = self.failed = self.exit_code = 0
        self.failures: dict[int, dict[str, Any]] = {}

    def wants(self, job_id: int) -> bool:
        after = bisect(self.ranges, job_id, key=lambda span: span.start)
        return after > 0 and job_id in self.ranges[after - 1]

    def note_end(self, job: Job) -> None:
        self.ended += 1
        if (result := job.result).outcome != outcome.SUCCEEDED:
            self.failed += 1
            self.exit_code = max(self.exit_code, result.exit_code)
            self.name_failure(job)

    def name_failure(self, job: Job) -> None:
        """Keep those with the lowest ids, so that the summary does not depend on who ended first."""
        if len(self.failures) == NAMED_FAILURES:
            if job.id > max(self.failures):
                return
            del self.failures[max(self.failures)]
        self.failures[job.id] = listing_of(job)

    def progress(self) -> dict[str, Any]:
        return {"total": self.total, "ended": self.ended, "failed": self.failed}

    def result(self) -> dict[str, Any]:
        failures = [self.failures[job_id] for job_id in sorted(self.failures)]
        # A job that was interrupted under release 0.1 may have the exit code 0.
        exit_code = self.exit_code or int(self.failed > 0)
        return {**self.progress(), "exit_code": exit_code, "failures": failures}


class Waits:
    def __init__(self, table: JobTable, store: Store, rounds: Rounds, unreported: Unreported) -> None:
        store.declare(_SCHEMA)
        self._table = table
        self._store = store
        self._rounds = rounds
        self._unreported = unreported
        self._by_spec: dict[int, set[Waiter]] = {}
        self._for_all: set[Waiter] = set()

    @handles("job.wait")
    def wait(self, request: Request, jobs: dict[str, Any], progress: bool = False) -> None:
        """Reply when the jobs have ended, as `lwj.job.queries.wait` describes.

        `all` alone means the unseen jobs, those submitted meanwhile too. Its reply has `through`, for `seen`.
        Unless ids are given, a job that has been run again counts as its latest rerun.
        """
        waiter = Waiter(request, Selection.parse(jobs).check(self._table))
        request.hold(lambda: self._forget(waiter))
        if waiter.is_for_all:
            self._for_all.add(waiter)
        self._take_stock(waiter)
        if progress:
            self._report_later(waiter)

    @handles("job.seen", Effect.CHANGES)
    def seen(self, request: Request, through: int) -> None:
        self._store.write("DELETE FROM unseen WHERE first <= ?", (through,))

    def hear(self, changes: Changes) -> None:
        for spec, _ in changes.added:
            self._added(spec)
        for job in changes.ended if self._by_spec else ():
            for waiter in tuple(self._by_spec.get(job.submission.ids.start, ())):
                if waiter.wants(job.id):
                    waiter.note_end(job)
                    self._answer_if_done(waiter)
        if changes.purged:
            self._store.write_many(_FORGET, {(job.submission.ids.start,) for job in changes.purged})
        for waiter in self._waiters() if changes.has_reruns else ():
            if waiter.selection.ids is None:
                self._take_stock(waiter)

    def give_up(self, error: LwjError) -> None:
        """None of the jobs that are left will ever run here."""
        for waiter in self._waiters():
            waiter.request.fail(error)

    def _waiters(self) -> set[Waiter]:
        return set().union(*self._by_spec.values())

    def _take_stock(self, waiter: Waiter) -> None:
        ids = self._unseen() if waiter.is_for_all else waiter.selection.resolve(self._table)
        waiter.reset(ids if waiter.selection.ids else self._table.reruns.without_repeated(ids))
        for span in waiter.ranges:
            self._count(waiter, span)
        self._answer_if_done(waiter)

    def _unseen(self) -> IdSet:
        return IdSet(range(first, last + 1) for first, last in self._store.read("SELECT * FROM unseen"))

    def _count(self, waiter: Waiter, span: range) -> None:
        """Take in what became of these jobs before the wait began."""
        where, ends = "WHERE id BETWEEN ? AND ?", (span[0], span[-1])
        counts = f"count(*), count(ended), total({HAS_FAILED}), max(exit_code)"
        total, ended, failed, code = self._table.query(f"SELECT {counts} FROM jobs {where}", ends).fetchone()
        waiter.total += total
        waiter.ended += ended
        waiter.failed += int(failed)
        waiter.exit_code = max(waiter.exit_code, code or 0)
        if failed:
            for job in Selection(failed=True).page(self._table, span, NAMED_FAILURES):
                waiter.name_failure(job)
        if ended < total:
            start = "(SELECT max(id) FROM specs WHERE id <= ?)"
            for (first,) in self._table.query(f"SELECT id FROM specs WHERE id BETWEEN {start} AND ?", ends):
                self._follow(waiter, first)

    def _follow(self, waiter: Waiter, spec: int) -> None:
        waiter.specs.add(spec)
        self._by_spec.setdefault(spec, set()).add(waiter)

    def _forget(self, waiter: Waiter) -> None:
        self._for_all.discard(waiter)
        for spec in waiter.specs:
            self._by_spec[spec].remove(waiter)
            if not self._by_spec[spec]:
                del self._by_spec[spec]

    def _added(self, spec: Spec) -> None:
        if spec.fields.get("awaited"):
            self._store.write("INSERT INTO unseen VALUES (?, ?)", (spec.ids[0], spec.ids[-1]))
            for waiter in self._for_all:
                waiter.ranges.append(spec.ids)
                waiter.total += len(spec.ids)
                self._follow(waiter, spec.ids[0])

    def _answer_if_done(self, waiter: Waiter) -> None:
        if waiter.ended == waiter.total:
            if waiter.failed:
                self._unreported.report(IdSet(waiter.ranges))
            through = {"through": self._table.last_id} if waiter.is_for_all else {}
            changed = next(self._with_changed_code(waiter), None)
            waiter.request.reply(waiter.result() | through | ({"code_changed": changed} if changed else {}))

    def _with_changed_code(self, waiter: Waiter) -> Iterator[dict[str, Any]]:
        for span in IdSet(waiter.ranges).ranges:
            for spec in self._table.specs_with("code-changes", span):
                ends = max(span[0], spec.ids[0]), min(span[-1], spec.ids[-1])
                jobs = self._table.select(_ENDED_SINCE, (*ends, spec.fields["code-changes"][0][0]))
                yield from (listing for listing in map(listing_of, jobs) if listing["code_changed"])

    def _report_later(self, waiter: Waiter, said: object = None) -> None:
        def report() -> None:
            progress = waiter.progress()
            if progress != said:
                waiter.request.send(progress)
            self._report_later(waiter, progress)

        if waiter.request.is_open:
            self._rounds.call_later(PROGRESS_SECONDS, report)
