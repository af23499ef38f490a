"""Listings in which one job stands for the waiting jobs of its array that follow it."""

from typing import Any

from lwj.idset import LARGEST_ID
from lwj_broker.core.router import Request, handles
from lwj_broker.job.describe import listing_of
from lwj_broker.job.model import Job, Phase
from lwj_broker.job.queue import JobQueue
from lwj_broker.job.selection import PAGE, Selection
from lwj_broker.job.table import JobTable

_MOST_FOLDED = 20_000  # Other clients wait while they are read.


class FoldedListings:
    def __init__(self, table: JobTable, queue: JobQueue) -> None:
        self._table = table
        self._queue = queue

    @handles("job.list_folded")
    def page(self, request: Request, jobs: dict[str, Any], after: int = 0) -> dict[str, Any]:
        """As `job.list`, with `array_last`, the last id of each job's submission.

        A listing stands for as many jobs, from its own id on, as it has `array_indexes`, or else for one.
        """
        selection = Selection.parse(jobs)
        found = selection.page(self._table, range(after + 1, LARGEST_ID))
        listings = []
        for job in found:
            if job.id > after:
                indexes = self._alike(job, selection)
                of_array = {"array_indexes": indexes, "array_last": job.submission.ids[-1]}
                listings.append(listing_of(job, self._queue.reason(job)) | of_array)
                after = job.id + max(len(indexes) - 1, 0)
        return {"jobs": listings, "next": after if len(found) == PAGE else None}

    def _alike(self, job: Job, selection: Selection) -> list[int]:
        """The indexes of the selected jobs, from this one on, that have only ever waited."""
        if job.index is None or job.phase is not Phase.QUEUED or job.overrides:
            return []
        last = min(job.submission.ids[-1], job.id + _MOST_FOLDED)
        if selection.ids:
            last = min(last, next(span[-1] for span in selection.ids.ranges if job.id in span))
        query = "SELECT id, array_index, own IS NULL FROM jobs WHERE id BETWEEN ? AND ? ORDER BY id"
        indexes: list[int] = []
        for job_id, index, is_untouched in self._table.query(query, (job.id, last)):
            if not is_untouched or job_id != job.id + len(indexes):
                break
            indexes.append(index)
        return indexes
