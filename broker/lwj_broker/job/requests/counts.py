"""How the jobs of each array have ended, counted as they end, so that no listing has to read them."""

from typing import Any

from lwj.job import states
from lwj_broker.core.rounds import Rounds
from lwj_broker.job.job import Job, Spec
from lwj_broker.job.manager import JobManager
from lwj_broker.storage.store import Store

_SCHEMA = """CREATE TABLE IF NOT EXISTS tallies (
    spec INTEGER, state TEXT, exit_code INTEGER, count INTEGER NOT NULL,
    PRIMARY KEY (spec, state, exit_code)) WITHOUT ROWID"""
_ADD = """INSERT INTO tallies VALUES (?, ?, ?, ?)
    ON CONFLICT (spec, state, exit_code) DO UPDATE SET count = count + excluded.count"""


class Counts:
    def __init__(self, manager: JobManager, store: Store, rounds: Rounds) -> None:
        store.declare(_SCHEMA)
        self._store = store
        self._unwritten: dict[tuple[int, str, int], int] = {}
        manager.on_end.append(self._count)
        manager.on_purge.append(self._forget)
        rounds.to_write(self._flush)

    def of(self, spec: Spec) -> dict[str, Any]:
        """How many `succeeded`, `failed` and were `cancelled`, and the highest `exit_code`."""
        self._flush()
        totals = dict.fromkeys(("succeeded", "failed", "cancelled", "exit_code"), 0)
        query = "SELECT state, exit_code, count FROM tallies WHERE spec = ?"
        for state, code, count in self._store.read(query, (spec.ids[0],)):
            totals["cancelled" if state == states.CANCELLED else "failed" if code else "succeeded"] += count
            totals["exit_code"] = max(totals["exit_code"], code)
        return totals

    def _count(self, job: Job) -> None:
        ids = job.spec.ids
        if len(ids) > 1:
            key = ids.start, job.state, job.own["exit_code"]
            self._unwritten[key] = self._unwritten.get(key, 0) + 1

    def _forget(self, job: Job) -> None:
        """A count goes with the last job of its array."""
        if len(job.spec.ids) > 1:
            self._flush()
            gone = "NOT EXISTS (SELECT 1 FROM specs WHERE id = spec)"
            self._store.write(f"DELETE FROM tallies WHERE spec = ? AND {gone}", (job.spec.ids[0],))

    def _flush(self) -> None:
        if self._unwritten:
            self._store.write_many(_ADD, [(*key, count) for key, count in self._unwritten.items()])
            self._unwritten.clear()
