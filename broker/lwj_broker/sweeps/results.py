"""The rows that `lwj.sweeps.results` describes, a page at a time.

job.results {jobs, after}  ->  {rows, next}
"""

import time
from dataclasses import replace
from typing import Any

from lwj.idset import LARGEST_ID, IdSet
from lwj.kvs_values import decoded, to_json
from lwj.sweeps.value_keys import DIRECTORY, key_of, name_of
from lwj_broker.core.router import Request, handles
from lwj_broker.job.describe import attempts_of, fields_of
from lwj_broker.job.model import Fields, Job
from lwj_broker.job.selection import PAGE, Selection
from lwj_broker.job.table import JobTable
from lwj_broker.kvs.service import Kvs


class Results:
    def __init__(self, table: JobTable, kvs: Kvs) -> None:
        self._table = table
        self._kvs = kvs

    @handles("job.results")
    def page(self, request: Request, jobs: dict[str, Any], after: int = 0) -> dict[str, Any]:
        """A rerun takes the place of its job, and comes again if it is selected itself."""
        selection = Selection.parse(jobs)
        if not after:
            selection.check(self._table)
        found = selection.page(self._table, range(after + 1, LARGEST_ID))
        latest = filter(None, (self._latest_run(job, selection) for job in found))
        return {"rows": list(map(self._row, latest)), "next": found[-1].id if len(found) == PAGE else None}

    def keep(self, job: Job, values: Fields) -> None:
        """Take over what a job has reported to the instance that ran it, on an engine's nodes."""
        self._kvs.commit([("put", key_of(job.id, name), to_json(value)) for name, value in values.items()])

    def _latest_run(self, job: Job, selection: Selection) -> Job | None:
        """None if that is not in a state that was asked for."""
        latest = job
        while latest.rerun_as and (rerun := self._table.find(latest.rerun_as)):
            latest = rerun
        if latest is job or replace(selection, ids=IdSet([latest.id]), name=None).exists(self._table):
            return latest
        return None

    def _row(self, job: Job) -> dict[str, Any]:
        fields = fields_of(job)
        return {
            "id": job.id,
            "name": job.spec.name,
            "params": fields.get("params", {} if job.index is None else {"index": job.index}),
            "values": self._values(job),
            "state": job.state,
            "outcome": fields.get("outcome"),
            "exit_code": fields.get("exit_code"),
            "time": _runtime(job),
            "git_commit": fields.get("git_commit"),
            "git_dirty": fields.get("git_dirty"),
            "code_changed": fields.get("code_changed", False),
        }

    def _values(self, job: Job) -> dict[str, object]:
        entries = sorted(self._kvs.stored.children(("lwj", str(job.id), DIRECTORY)).items())
        return {name_of(key): _scalar(entry) for key, entry in entries if isinstance(entry, bytes)}


def _scalar(entry: bytes) -> object:
    """Anybody may have put anything there."""
    value = decoded(entry)
    largest = 1e308 if isinstance(value, float) else 1 << 63
    is_too_large = isinstance(value, int | float) and not abs(value) < largest
    return entry.decode(errors="surrogateescape") if is_too_large or isinstance(value, list | dict) else value


def _runtime(job: Job) -> float | None:
    spans = [
        (attempt.completing_time or attempt.end_time or time.time()) - attempt.running_time
        for attempt in attempts_of(job)
        if attempt.running_time
    ]
    return round(max(sum(spans), 0), 3) if spans else None
