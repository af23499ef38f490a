"""Telling of a submission's end, and of its first failure.

A notification is stored in the commit that ends the job, and deleted once `notifier` has dealt with it.
That is a process of its own, so nothing that it does can hold up the broker.
"""

import os
from collections import Counter
from contextlib import suppress
from functools import partial
from typing import Any

import trio

from lwj import wire
from lwj.isolated import python_command
from lwj.job import outcome
from lwj_broker.core.config import Config
from lwj_broker.core.log import Log
from lwj_broker.core.rounds import Rounds
from lwj_broker.job.feed import Changes
from lwj_broker.job.model import Job, Spec
from lwj_broker.job.queries.counts import NO_FAILURES, Counts
from lwj_broker.job.table import JobTable
from lwj_broker.storage.store import Store

END, FIRST_FAILURE = "end", "first-failure"
_SCHEMA = """CREATE TABLE IF NOT EXISTS notifications (
    name TEXT NOT NULL, spec INTEGER NOT NULL, packed BLOB NOT NULL)"""
_FIRST_FAILED = f"WHERE id BETWEEN ? AND ? AND outcome NOT IN {NO_FAILURES} ORDER BY ended LIMIT 1"
_MOST_AT_ONCE = 8
_LEAVING_SECONDS = 5


class Notifications:
    def __init__(
        self,
        config: Config,
        store: Store,
        table: JobTable,
        counts: Counts,
        rounds: Rounds,
        nursery: trio.Nursery,
        log: Log,
    ) -> None:
        store.declare(_SCHEMA)
        self._config = config
        self._store = store
        self._table = table
        self._counts = counts
        self._rounds = rounds
        self._nursery = nursery
        self._log = log
        self._limiter = trio.CapacityLimiter(_MOST_AT_ONCE)
        self.under_way: dict[int, trio.Event] = {}  # By submission, whose notifications go in order.

    def hear(self, changes: Changes) -> None:
        ended: dict[int, list[Job]] = {}
        for job in changes.ended:
            if "notify" in job.submission.fields or "notify-cmd" in job.submission.fields:
                ended.setdefault(job.submission.ids[0], []).append(job)
        for jobs in ended.values():
            self._note_ends(jobs[0].submission, jobs)

    def resume(self) -> None:
        for (first,) in self._store.read("SELECT DISTINCT spec FROM notifications").fetchall():
            self._begin(first)

    async def finish(self) -> None:
        """As the instance ends. A notifier that takes longer goes on alone."""
        with trio.move_on_after(_LEAVING_SECONDS):
            for done in list(self.under_way.values()):
                await done.wait()

    def _note_ends(self, spec: Spec, jobs: list[Job]) -> None:
        counts = Counter(job.result.outcome for job in jobs)
        new_failures = _failures(counts)
        if len(spec.ids) > 1:
            totals = self._counts.of(spec)
            counts = Counter({name: totals[name] for name in outcome.ALL if totals[name]})
        if spec.fields.get("notify-on") == FIRST_FAILURE and 0 < new_failures == _failures(counts):
            self._add(spec, FIRST_FAILURE, counts, jobs[-1])
        if counts.total() == len(spec.ids):
            self._add(spec, END, counts, jobs[-1])

    def _add(self, spec: Spec, event: str, counts: Counter[str], latest: Job) -> None:
        fields, first, last = spec.fields, spec.ids[0], spec.ids[-1]
        failed = next(self._table.select(_FIRST_FAILED, (first, last)), None) if _failures(counts) else None
        summary = {
            "event": event,
            "name": spec.name,
            "ids": f"{first}-{last}" if last > first else str(first),
            "total": len(spec.ids),
            "counts": dict(counts),
            "time": round(max((latest.attempt.end_time or 0) - fields["create-time"], 0), 3),
            "first_failure": failed and _failure(failed),
        }
        order = {
            "summary": summary,
            "urls": fields.get("notify", []),
            "command": fields.get("notify-cmd"),
            "cwd": fields.get("submit-dir") or fields.get("cwd", "/"),
            "environ": fields.get("environ"),
            "umask": fields.get("umask", -1),
        }
        row = os.urandom(8).hex(), first, wire.pack(order)
        self._store.write("INSERT INTO notifications VALUES (?, ?, ?)", row)
        self._begin(first)

    def _begin(self, first: int) -> None:
        if first not in self.under_way:
            self.under_way[first] = trio.Event()
            self._nursery.start_soon(self._send_all, first)

    async def _send_all(self, first: int) -> None:
        query = "SELECT name, packed FROM notifications WHERE spec = ? ORDER BY rowid"
        while row := self._store.read(query, (first,)).fetchone():
            name, packed = row
            await self._commit()
            receipt = os.path.join(self._config.state_dir, f"notification-{name}")
            run = partial(_run_notifier, receipt, self._config.uri, packed)
            if error := await trio.to_thread.run_sync(run, limiter=self._limiter, abandon_on_cancel=True):
                self._table.amend(first, {"notify-error": error})
                self._log.error(f"job {first}: {error}")
            self._store.write("DELETE FROM notifications WHERE name = ?", (name,))
            await self._commit()
            with suppress(OSError):
                os.unlink(receipt)
        self.under_way.pop(first).set()

    async def _commit(self) -> None:
        committed = trio.Event()
        self._rounds.after_commit(committed.set)
        await committed.wait()


def _failures(counts: Counter[str]) -> int:
    return sum(count for name, count in counts.items() if name not in NO_FAILURES)


def _failure(job: Job) -> dict[str, Any]:
    result = job.result
    return {
        "id": job.id,
        "params": job.own_fields.get("params", {}),
        "outcome": result.outcome,
        "exit_code": result.exit_code,
        "reason": result.reason or f"exit code {result.exit_code}",
    }


def _run_notifier(receipt: str, uri: str, order: bytes) -> str:
    """What went wrong, if anything."""
    import subprocess

    argv = python_command("lwj_broker.sweeps.notifier", receipt, uri)
    try:
        ran = subprocess.run(argv, input=order, capture_output=True, start_new_session=True, cwd="/")
    except OSError as error:
        return f"cannot start the notifier: {error.strerror}"
    if ran.returncode:  # Its traceback might show a URL.
        return f"the notifier failed with code {ran.returncode}"
    return ran.stdout.decode(errors="replace")
