"""Questions about jobs. A job is shown as its listing (`lwj.job.views.listing`), which has no environment."""

import errno
from collections import Counter
from itertools import islice
from typing import Any

from lwj.errors import LwjError
from lwj.idset import LARGEST_ID, IdSet
from lwj.job import outcome, states
from lwj_broker.core.router import Request, handles
from lwj_broker.job.describe import listing_of
from lwj_broker.job.model import Job, Spec
from lwj_broker.job.queries.counts import Counts
from lwj_broker.job.queries.unreported import Unreported
from lwj_broker.job.queue import JobQueue
from lwj_broker.job.selection import PAGE, Selection
from lwj_broker.job.table import HAS_ENDED, JobTable

# The overview has this many of the oldest submissions that are still open, and as many of the newest.
OVERVIEW_ROWS = 20

_OPEN = Selection().only(states.OPEN)
_WAITING = Selection().only(states.WAITING)


class Listings:
    def __init__(self, table: JobTable, queue: JobQueue, counts: Counts, unreported: Unreported) -> None:
        self._unreported = unreported
        self._table = table
        self._queue = queue
        self._counts = counts

    @handles("job.info")
    def info(self, request: Request, id: int) -> dict[str, Any]:
        job = self._table.get(id)
        self._unreported.report(IdSet([id]))
        return self._listing(job)

    @handles("job.last")
    def last(self, request: Request) -> int:
        if not self._table.last_id:
            raise LwjError("there has been no job yet; start one with wreckrun or lwj submit", errno.ENOENT)
        return self._table.last_id

    @handles("job.counts")
    def counts(self, request: Request) -> dict[str, int]:
        """Jobs that are waiting and running now, and those ever submitted and ended."""
        running = sum(job.has_started for job in self._table.active.values())
        submitted, still_open = self._table.last_id, self._table.open_count
        ever = {"submitted": submitted, "ended": submitted - still_open}
        return {"waiting": still_open - running, "running": running, **ever}

    @handles("job.list")
    def page(
        self, request: Request, jobs: dict[str, Any], after: int = 0, strict: bool = False
    ) -> dict[str, Any]:
        """The first of the selected jobs whose ids are above `after`; `next` is the next page's `after`."""
        selection = Selection.parse(jobs)
        if strict:
            selection.check(self._table)
        found = selection.page(self._table, range(after + 1, LARGEST_ID))
        return {"jobs": list(map(self._listing, found)), "next": found[-1].id if len(found) == PAGE else None}

    @handles("job.overview")
    def overview(self, request: Request, rows: int = OVERVIEW_ROWS) -> dict[str, Any]:
        """A row for each submission that is running, next in line or recent, at a cost that those bound.

        A row has a `job`. An array's is one that stands for it, and `array` then counts its jobs. `more`
        tells whether any submission is left out.
        """
        table, rows = self._table, _page_size(rows)
        running = Counter(job.submission.ids[0] for job in table.active.values() if job.has_started)
        newest = table.query("SELECT id FROM specs ORDER BY id DESC LIMIT ?", (rows,)).fetchall()
        oldest = (spec.ids[0] for spec in islice(_OPEN.specs(table), rows))
        shown = sorted({*running, *oldest, *(row[0] for row in newest)})
        more = table.query(f"SELECT 1 FROM specs LIMIT 1 OFFSET {len(shown)}").fetchone()
        return {"rows": [self._row(table.spec(first), running[first]) for first in shown], "more": bool(more)}

    @handles("job.submission")
    def submission(self, request: Request, id: int) -> dict[str, Any]:
        """The overview's row for the submission of this job."""
        spec = self._table.get(id).submission
        running = sum(job.has_started for job in self._table.active.values() if job.id in spec.ids)
        return self._row(spec, running)

    @handles("job.latest")
    def latest(self, request: Request, rows: int) -> list[dict[str, Any]]:
        """The jobs that have ended last, the very last first."""
        ended = self._table.select(f"WHERE {HAS_ENDED} ORDER BY ended DESC LIMIT ?", (_page_size(rows),))
        return list(map(self._listing, list(ended)))

    def _row(self, spec: Spec, running: int) -> dict[str, Any]:
        if len(spec.ids) == 1:
            return {"job": self._listing(self._table.get(spec.ids[0]))}
        totals = self._counts.of(spec)
        waiting = len(spec.ids) - running - sum(totals[ending] for ending in outcome.ALL)
        # If any waits, the first of those, for its reason is the array's.
        choices = (_WAITING, _OPEN, Selection())
        sample = next(job for like in choices for job in like.page(self._table, spec.ids, 1))
        counts = {"first": spec.ids[0], "last": spec.ids[-1], "running": running, "waiting": waiting}
        counts["rerun"] = len(spec.ids) - len(self._table.reruns.without_repeated(IdSet([spec.ids])))
        return {"job": self._listing(sample), "array": counts | totals}

    def _listing(self, job: Job) -> dict[str, Any]:
        return listing_of(job, self._queue.reason(job))


def _page_size(rows: int) -> int:
    return max(1, min(rows, PAGE))
