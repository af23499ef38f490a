"""A row for each stretch of time, name and GPU. Attempts that start and end in the same minutes share one."""

import os
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lwj.units import MILLI
from lwj_broker.job import gpu_usage
from lwj_broker.job.describe import attempts_of
from lwj_broker.job.feed import Changes
from lwj_broker.job.model import Attempt, Job
from lwj_broker.job.table import JobTable
from lwj_broker.storage.store import Store, to_blob, to_text

_MINUTE = 60
_NO_GPU = [gpu_usage.Part("", "", 0, None)]
_SCHEMA = """CREATE TABLE IF NOT EXISTS usage (
    end_minute INTEGER, start_minute INTEGER, name BLOB, host BLOB, gpu BLOB,
    start REAL NOT NULL, end REAL NOT NULL,
    gpu_seconds REAL NOT NULL, idle_gpu_seconds REAL NOT NULL,
    core_seconds REAL NOT NULL, idle_core_seconds REAL NOT NULL,
    PRIMARY KEY (end_minute, start_minute, name, host, gpu)) WITHOUT ROWID"""
_ADD = """INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
    start = min(start, excluded.start), end = max(end, excluded.end),
    gpu_seconds = gpu_seconds + excluded.gpu_seconds,
    idle_gpu_seconds = idle_gpu_seconds + excluded.idle_gpu_seconds,
    core_seconds = core_seconds + excluded.core_seconds,
    idle_core_seconds = idle_core_seconds + excluded.idle_core_seconds"""
# Of a row that began before ?1, only the part after that counts.
_SINCE = """SELECT name, host, gpu, sum(part * gpu_seconds), sum(part * idle_gpu_seconds),
        sum(part * core_seconds), sum(part * idle_core_seconds)
    FROM (SELECT *, CASE WHEN start < ?1 THEN (end - ?1) / (end - start) ELSE 1 END AS part
        FROM usage WHERE end_minute >= ?2 AND end > ?1)
    GROUP BY name, host, gpu"""


class Entry(NamedTuple):
    name: str
    host: str
    gpu: str  # Empty for jobs that had none.
    gpu_seconds: float
    idle_gpu_seconds: float
    core_seconds: float
    idle_core_seconds: float


# By the primary key: the start, the end, and the amounts of an `Entry`.
_Rows = dict[tuple[int, int, str, str, str], list[float]]


class Ledger:
    def __init__(self, store: Store, table: JobTable) -> None:
        is_new = not store.has_table("usage")
        store.declare(_SCHEMA)
        self._store = store
        self._table = table
        if is_new and table.last_id:  # The store is from a release that kept no ledger.
            jobs = table.select("WHERE own IS NOT NULL")
            self._add((job, each) for job in jobs for each in attempts_of(job) if each.end_time)

    def hear(self, changes: Changes) -> None:
        if changes.ended_attempts:
            self._add(changes.ended_attempts)

    def since(self, when: float) -> Iterator[Entry]:
        """With the attempts that still run. The same name and GPU may come several times."""
        for *texts, gpu_seconds, idle_gpu, core_seconds, idle_cores in self._store.read(
            _SINCE, (when, when // _MINUTE)
        ):
            name, host, gpu = map(to_text, texts)
            yield Entry(name, host, gpu, gpu_seconds, idle_gpu, core_seconds, idle_cores)
        running = _rows((job, job.attempt) for job in self._table.active.values())
        for (_, _, name, host, gpu), (start, end, *amounts) in running.items():
            part = max(end - when, 0) / (end - start) if start < when else 1
            yield Entry(name, host, gpu, *(part * amount for amount in amounts))

    def _add(self, attempts: Iterable[tuple[Job, Attempt]]) -> None:
        if rows := _rows(attempts):
            values = [(*key[:2], *map(to_blob, key[2:]), *row) for key, row in rows.items()]
            self._store.write_many(_ADD, values)


def _rows(attempts: Iterable[tuple[Job, Attempt]]) -> _Rows:
    rows: _Rows = {}
    spec = None
    for job, attempt in attempts:
        start, end = attempt.starting_time, attempt.end_time or time.time()
        if not start or end <= start or job.spec.parent:  # A step uses what its parent holds.
            continue
        if job.spec is not spec:
            spec = job.spec
            name = spec.name or os.path.basename(spec.fields["cmdline"][0])
            cores = spec.request.ntasks * spec.request.cores / MILLI
        core_seconds = cores * (end - start)
        cpu_time = attempt.result.cpu_time if attempt.result else None
        idle_cores = 0 if cpu_time is None or cpu_time > core_seconds else core_seconds - cpu_time
        parts = [*gpu_usage.parts(job, attempt)] if spec.request.gpus else ()
        for host, gpu, share, use in parts or _NO_GPU:
            key = int(end // _MINUTE), int(start // _MINUTE), name, host, gpu
            row = rows.setdefault(key, [start, end, 0, 0, 0, 0])
            row[0], row[1] = min(row[0], start), max(row[1], end)
            row[2] += share * (end - start)
            row[3] += share * (end - start) * use.idle_seconds / use.seconds if use and use.seconds else 0
            row[4] += core_seconds / (len(parts) or 1)
            row[5] += idle_cores / (len(parts) or 1)
    return rows
