"""The workers that have joined, as the store keeps them. The latest to have left stay, for `lwj timeline`."""

import time
from dataclasses import dataclass, field, fields
from typing import Any

from lwj import wire
from lwj.messages.launch import ShellId
from lwj.messages.packing import pack_messages, unpack_messages
from lwj.resource.inventory import Inventory
from lwj_broker.job.model import Job
from lwj_broker.resource import worker_records
from lwj_broker.resource.worker_records import TABLE
from lwj_broker.storage.store import Store

_SCHEMA = f"""CREATE TABLE IF NOT EXISTS {TABLE} (
    rank INTEGER PRIMARY KEY, inventory BLOB NOT NULL, facts BLOB NOT NULL, has_left INTEGER NOT NULL)"""
REMOVED = "its user removed it"
_MOST_FORMER = 10_000
_LOOPBACKS = ("127.0.0.1", "::1")


@dataclass(eq=False)
class Worker:
    inventory: Inventory
    digest: bytes  # Of its secret.
    tag: str  # Of its invitation; empty for one of `lwj invite`.
    source: str | None
    joined_time: float
    has_dialled: bool  # If not, rank 0 reaches it through ssh.
    boot: str = ""
    root_address: str = ""
    end_time: float | None = None
    idle_timeout: float | None = None
    shell: list[Any] | None = None
    has_run_jobs: bool = False
    cause: str | None = None  # Why it is to leave, or has left.
    is_evicted: bool = False  # It is to leave without finishing its jobs.
    left_time: float | None = None
    has_said_it_leaves: bool = False  # It is stopping its jobs, and will not dial again.

    # A new broker starts these afresh.
    is_connected: bool = field(default=False, init=False)
    absent_since: float | None = field(default=None, init=False)  # Until its shell has said what it holds.
    link_fault: str = field(default="it has not come back since the broker started", init=False)
    busy_time: float = field(default=0, init=False)

    @property
    def rank(self) -> int:
        return self.inventory.rank

    @property
    def name(self) -> str:
        return self.inventory.name

    @property
    def is_leaving(self) -> bool:
        return self.cause is not None

    @property
    def shell_id(self) -> ShellId | None:
        return None if self.shell is None else ShellId(*self.shell)


_FACTS = [each.name for each in fields(Worker) if each.init and each.name != "inventory"]


class Roster:
    def __init__(self, store: Store, first_rank: int) -> None:
        """A worker whose rank the tree has since taken is as good as gone."""
        store.declare(_SCHEMA)
        store.write(f"UPDATE {TABLE} SET has_left = 1 WHERE rank < ?", [first_rank])
        self._store = store
        self._next_rank: int = max(
            first_rank, store.read(f"SELECT max(rank) + 1 FROM {TABLE}").fetchone()[0] or 0
        )
        rows = store.read(f"SELECT rank, inventory, facts FROM {TABLE} WHERE NOT has_left ORDER BY rank")
        self.workers: dict[int, Worker] = {
            rank: Worker(*unpack_messages(inventory), **wire.unpack(facts)) for rank, inventory, facts in rows
        }

    def of(self, tag: str) -> list[Worker]:
        return [worker for worker in self.workers.values() if worker.tag == tag]

    def named(self, name: str) -> Worker | None:
        return next((worker for worker in self.workers.values() if worker.name == name), None)

    def with_digest(self, digest: bytes) -> Worker | None:
        return next((worker for worker in self.workers.values() if worker.digest == digest), None)

    def was_removed(self, digest: bytes) -> bool:
        """Whether the latest worker that had this secret has left because its user removed it."""
        latest = f"SELECT facts FROM {TABLE} WHERE has_left AND instr(facts, ?) ORDER BY rank DESC LIMIT 1"
        return any(wire.unpack(facts)["cause"] == REMOVED for (facts,) in self._store.read(latest, [digest]))

    def why_leaving(self, rank: int) -> str | None:
        worker = self.workers.get(rank)
        return departure(worker.inventory, worker.cause) if worker and worker.cause else None

    def departure(self, rank: int) -> str | None:
        """Why the worker that had this rank has left."""
        record = worker_records.read(self._store, first_former=rank).get(rank)
        return departure(record.inventory, record.cause) if record and record.has_left else None

    def add_root_address(self, job: Job, own: dict[str, Any]) -> None:
        """For a start request. A job's first node may be on rank 0's host, which must not say `localhost`."""
        if len(job.attempt.allocation) > 1:
            for worker in filter(None, map(self.workers.get, job.attempt.ranks)):
                if worker.root_address not in _LOOPBACKS:
                    own["root-address"] = worker.root_address

    def new_rank(self) -> int:
        """No rank is given twice, so a job's record never points at another's worker."""
        self._next_rank += 1
        return self._next_rank - 1

    def save(self, worker: Worker) -> None:
        self.workers[worker.rank] = worker
        self._write(worker, has_left=False)

    def remove(self, worker: Worker) -> None:
        del self.workers[worker.rank]
        worker.left_time = time.time()
        self._write(worker, has_left=True)
        self._store.write(f"DELETE FROM {TABLE} WHERE rank < ? AND has_left", [worker.rank - _MOST_FORMER])

    def _write(self, worker: Worker, *, has_left: bool) -> None:
        facts = wire.pack({name: getattr(worker, name) for name in _FACTS})
        row = worker.rank, pack_messages([worker.inventory]), facts, has_left
        self._store.write(f"REPLACE INTO {TABLE} VALUES (?, ?, ?, ?)", row)


def departure(inventory: Inventory, cause: str | None) -> str:
    return f"{inventory.label} has left: {cause}"
