"""Jobs' rows, seen as keys: `lwj.N` holds a record, and `lwj-complete.EPOCH.N` links to it once it ends.

Nothing is written for this: each key is worked out when it is read.
"""

from collections.abc import Iterable
from typing import Any

from lwj.job import views
from lwj.kvs_values import to_json
from lwj_broker.job.describe import fields_of
from lwj_broker.job.model import Job
from lwj_broker.job.queue import JobQueue
from lwj_broker.job.table import HAS_ENDED, JobTable
from lwj_broker.kvs.keys import Directory, Entry, Path
from lwj_broker.wreck import notes

JOBS = "lwj"
COMPLETE = "lwj-complete"
_LONGEST_NUMBER = 16


class JobKeys:
    def __init__(self, table: JobTable, queue: JobQueue) -> None:
        self._table = table
        self._queue = queue

    def job_at(self, path: Path) -> Job | None:
        """The job in whose directory a path lies."""
        job_id = number(path[1]) if len(path) > 1 and path[0] == JOBS else None
        return self._table.find(job_id) if job_id else None

    def get(self, path: Path) -> "Entry | None":
        match path:
            case ("lwj",):
                return {} if self._table.last_id else None
            case ("lwj", _):
                return {} if self.job_at(path) else None
            case ("lwj", _, *above, name) if job := self.job_at(path):
                return self._record(job, above, only=name).get(name)
            case ("lwj-complete",):
                return {} if self._ended("1").fetchone() else None
            case ("lwj-complete", epoch):
                return {} if self._ended("1", epoch).fetchone() else None
            case ("lwj-complete", _, name):
                job = self.job_at((JOBS, name))
                return f"{JOBS}.{name}" if job and link_path(job) == path else None
        return None

    def children(self, path: Path) -> Directory:
        match path:
            case ():
                return _directories(name for name in (JOBS, COMPLETE) if self.get((name,)) is not None)
            case ("lwj",):
                return _directories(job_id for (job_id,) in self._table.query("SELECT id FROM jobs"))
            case ("lwj", _, *above) if job := self.job_at(path):
                return self._record(job, above)
            case ("lwj-complete",):
                return _directories(epoch for (epoch,) in self._ended("DISTINCT CAST(ended AS INTEGER)"))
            case ("lwj-complete", epoch):
                return {str(job_id): f"{JOBS}.{job_id}" for (job_id,) in self._ended("id", epoch)}
        return {}

    def _record(self, job: Job, above: list[str], only: str | None = None) -> Directory:
        """One directory of a record, or `only` one name of it."""
        fields = fields_of(job, self._queue.reason(job) if only in (None, "reason") else None)
        prefix = "".join(f"{name}." for name in above)
        directory: Directory = {}
        for key, value in views.record(fields | notes.shown(job)).items():
            name, dot, _ = key.removeprefix(prefix).partition(".")
            if key.startswith(prefix) and only in (None, name):
                directory[name] = {} if dot else to_json(value)
        return directory

    def _ended(self, columns: str, epoch: str | None = None) -> Any:
        query = f"SELECT {columns} FROM jobs WHERE {HAS_ENDED}"
        if epoch is None:
            return self._table.query(query)
        return self._table.query(f"{query} AND ended >= ?1 AND ended < ?1 + 1", (number(epoch),))


def job_path(job_id: int) -> Path:
    return JOBS, str(job_id)


def link_path(job: Job) -> Path | None:
    """The epoch is the second in which the job ended."""
    ended = job.attempt.end_time
    return None if ended is None else (COMPLETE, str(int(ended)), str(job.id))


def number(name: str) -> int | None:
    """The number that a name spells, in its one usual way."""
    is_plain = name.isascii() and name.isdigit() and len(name) <= _LONGEST_NUMBER and name[0] != "0"
    return int(name) if is_plain else None


def _directories(names: Iterable[object]) -> Directory:
    return {str(name): {} for name in names}
