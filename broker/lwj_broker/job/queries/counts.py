"""How the jobs of each array have ended, counted as they end, so that no listing has to read them."""

from collections import Counter
from typing import Any

from lwj.job import outcome
from lwj_broker.job.feed import Changes
from lwj_broker.job.model import Spec
from lwj_broker.storage.store import Store

NO_FAILURES = (outcome.SUCCEEDED, outcome.CANCELLED)
_SCHEMA = """CREATE TABLE IF NOT EXISTS counts (
    spec INTEGER, outcome TEXT, exit_code INTEGER, count INTEGER NOT NULL,
    PRIMARY KEY (spec, outcome, exit_code)) WITHOUT ROWID"""
_ADD = """INSERT INTO counts VALUES (?, ?, ?, ?)
    ON CONFLICT (spec, outcome, exit_code) DO UPDATE SET count = count + excluded.count"""
_FORGET = "DELETE FROM counts WHERE spec = ? AND NOT EXISTS (SELECT 1 FROM specs WHERE id = spec)"


class Counts:
    def __init__(self, store: Store) -> None:
        store.declare(_SCHEMA)
        self._store = store

    def of(self, spec: Spec) -> dict[str, Any]:
        """How many have each outcome, and their highest `exit_code`."""
        totals = dict.fromkeys((*outcome.ALL, "exit_code"), 0)
        query = "SELECT outcome, exit_code, count FROM counts WHERE spec = ?"
        for ending, code, count in self._store.read(query, (spec.ids[0],)):
            totals[ending] += count
            totals["exit_code"] = max(totals["exit_code"], code)
        return totals

    def failures_of(self, spec: Spec) -> int:
        totals = self.of(spec)
        return sum(totals[ending] for ending in outcome.ALL if ending not in NO_FAILURES)

    def hear(self, changes: Changes) -> None:
        ends = [
            (job.submission.ids.start, result.outcome, result.exit_code)
            for job in changes.ended
            if len(job.submission.ids) > 1 and (result := job.attempt.result)
        ]
        if ends:
            self._store.write_many(_ADD, [(*end, count) for end, count in Counter(ends).items()])
        if changes.purged:  # An array's counts go with the last of its jobs.
            self._store.write_many(_FORGET, {(job.submission.ids.start,) for job in changes.purged})
