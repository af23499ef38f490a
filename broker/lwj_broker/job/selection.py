"""Which jobs a request means. They are read a page at a time, so a million need little memory."""

import errno
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

from lwj.errors import LwjError, quoted
from lwj.idset import IdSet
from lwj.job import outcome, states
from lwj.job.queries import CRITERIA
from lwj_broker.job.model import Job, Spec, StopCause
from lwj_broker.job.table import HAS_FAILED, IS_OPEN, JobTable
from lwj_broker.storage.store import to_blob

PAGE = 500
_HAS_RUN = f"(state >= {states.NUMBERS[states.RUNREQUEST]} OR id IN (SELECT job FROM attempts))"


@dataclass(frozen=True)
class Selection:
    ids: IdSet | None = None
    name: str | None = None
    states: frozenset[str] | None = None  # A job has one of these as its state, or as its outcome.
    failed: bool = False
    has_run: bool = False
    spares_cancelled: bool = False  # It leaves out the jobs that their user has cancelled.

    @classmethod
    def parse(cls, body: Mapping[str, Any]) -> Self:
        """Read a selection of `lwj.job.queries`. An empty one is refused: it might mean every job."""
        for name in body:
            if name not in CRITERIA:
                raise LwjError(f"jobs cannot be selected by {quoted(name)}; use {', '.join(CRITERIA)}")
        given = {name: CRITERIA[name].check(value) for name, value in body.items()}
        if not any(given.values()):
            raise LwjError(f"no jobs are selected; use {', '.join(CRITERIA)}")
        return cls(
            IdSet.parse(given["ids"]) if "ids" in given else None,
            given.get("name"),
            frozenset(given["state"]) if "state" in given else None,
            given.get("failed", False),
            given.get("has_run", False),
        )

    @property
    def is_all(self) -> bool:
        return self == Selection()

    def only(self, wanted: Collection[str]) -> Self:
        """Those of its jobs that are in one of these states."""
        if self.states is None:
            return replace(self, states=frozenset(wanted))
        outcomes = outcome.ALL if states.COMPLETE in wanted else ()
        return replace(self, states=self.states & {*wanted, *outcomes})

    def check(self, table: JobTable) -> Self:
        """Refuse an id or a name that no job has. A range may have holes, where jobs were purged."""
        for span in self.ids.ranges if self.ids else ():
            if not Selection(IdSet([span])).exists(table):
                table.get(span.start)
            if span[-1] > table.last_id:
                table.get(table.last_id + 1)
        if self.name and not Selection(name=self.name).exists(table):
            raise LwjError(f"no job is named {quoted(self.name)}; lwj jobs lists them", errno.ENOENT)
        return self

    def require(self, table: JobTable, wanted: Collection[str], done: str) -> Self:
        """As `check` and then `only`; but of jobs that were given by id alone, one must be left."""
        narrowed = self.check(table).only(wanted)
        if self.ids and self == Selection(self.ids) and not narrowed.exists(table):
            job, more = next(self.jobs(table)), len(self.ids) > 1
            cause = f"job {job.id} is {job.state}, so it cannot be {done}{', nor can the others' * more}"
            raise LwjError(f"{cause}; lwj jobs shows each job's state")
        return narrowed

    def exists(self, table: JobTable) -> bool:
        return any(
            table.query(f"SELECT 1 FROM jobs {where}", values).fetchone()
            for where, values in self._scans(table)
        )

    def resolve(self, table: JobTable) -> IdSet:
        """The ids that it means now, and perhaps those of purged jobs between them."""
        if self == Selection(self.ids):
            return IdSet(self._spans(table))
        runs: list[list[int]] = []
        for where, values in self._scans(table):
            summary = f"SELECT min(id), max(id), count(*) FROM jobs {where}"
            first, last, count = table.query(summary, values).fetchone()
            if count and count == last - first + 1:
                runs.append([first, last + 1])
                continue
            for (job_id,) in table.query(f"SELECT id FROM jobs {where} ORDER BY id", values):
                if runs and runs[-1][1] == job_id:
                    runs[-1][1] += 1
                else:
                    runs.append([job_id, job_id + 1])
        return IdSet(range(*run) for run in runs)

    def page(self, table: JobTable, within: range, size: int = PAGE) -> list[Job]:
        """The first `size` jobs whose ids are `within` a range."""
        return list(map(table.get, self._some_ids(table, within, size, newest_first=False)))

    def jobs(self, table: JobTable, *, newest_first: bool = False) -> Iterator[Job]:
        """Each job that there is now, read at its turn. The caller may change any job, or add some."""
        left = range(1, table.last_id + 1)
        while ids := self._some_ids(table, left, PAGE, newest_first=newest_first):
            left = range(left.start, ids[-1]) if newest_first else range(ids[-1] + 1, left.stop)
            yield from filter(None, map(table.find, ids))

    def specs(self, table: JobTable) -> Iterator[Spec]:
        """The submissions that its jobs are of, oldest first, at the cost of one job for each."""
        after = 0
        while found := self.page(table, range(after + 1, table.last_id + 1), 1):
            after = found[0].submission.ids[-1]
            yield found[0].submission

    def _some_ids(self, table: JobTable, within: range, size: int, *, newest_first: bool) -> list[int]:
        scans = self._scans(table, within)
        order = "ORDER BY id DESC" if newest_first else "ORDER BY id"
        found = (
            job_id
            for where, values in (reversed(scans) if newest_first else scans)
            for (job_id,) in table.query(f"SELECT id FROM jobs {where} {order} LIMIT {size}", values)
        )
        return list(islice(found, size))

    def _spans(self, table: JobTable) -> list[range]:
        """The ranges of ids in which its jobs lie."""
        if self.ids is not None:
            return self.ids.ranges
        if self.states is not None and self.states.issubset(states.STARTED):
            return IdSet(table.active).ranges
        return [range(1, table.last_id + 1)]

    def _scans(self, table: JobTable, within: range | None = None) -> list[tuple[str, list[Any]]]:
        """The clauses, with their values, that find its jobs in each of its ranges."""
        index, conditions = "", ["id >= ? AND id < ?"]
        if self.states is not None:
            numbers = ",".join(str(states.NUMBERS[state]) for state in states.ALL if state in self.states)
            outcomes = ",".join(f"'{name}'" for name in outcome.ALL if name in self.states)
            conditions.append(f"(state IN ({numbers}) OR outcome IN ({outcomes}))")
            if self.states.issubset(states.OPEN):
                index = "INDEXED BY open_jobs"
                conditions.append(IS_OPEN)
        if self.failed:
            conditions.append(HAS_FAILED)
        if self.has_run:
            conditions.append(_HAS_RUN)
        if self.spares_cancelled:
            conditions.append(f"stop IS NOT {StopCause.CANCEL:d}")
        if self.name:
            conditions.append("name = ?")
        where = f"{index} WHERE {' AND '.join(conditions)}"
        name = [to_blob(self.name)] if self.name else []
        spans = self._spans(table)
        if within is not None:
            spans = [range(max(span.start, within.start), min(span.stop, within.stop)) for span in spans]
        return [(where, [span.start, span.stop, *name]) for span in spans if span]
