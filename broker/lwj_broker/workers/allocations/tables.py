"""Sources and their allocations in the store. No invitation is kept here."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from lwj.resource.inventory import Gpu
from lwj_broker.storage.store import Store
from lwj_broker.workers.allocations.backoff import Backoff
from lwj_broker.workers.allocations.definition import Definition, Shape
from lwj_broker.workers.allocations.ending import Verdict

_SOURCES = "engine_sources"
_ALLOCATIONS = "engine_allocations"


@dataclass
class SourceRecord:
    name: str
    definition: Definition
    shape: Shape | None = None  # That of the largest worker so far.
    backoff: Backoff = field(default_factory=Backoff)
    is_paused: bool = False
    is_removed: bool = False  # It stays until its allocations have gone.


@dataclass
class AllocationRecord:
    tag: str
    source: str
    asked_time: float
    engine_id: str | None = None
    ranks: list[int] = field(default_factory=list)  # Of its workers, also those that have left.
    has_run_jobs: bool = False
    cancel_cause: str | None = None  # Why lwj has given it up.
    verdict: str = Verdict.FINE  # What that cause says of the source.


class Tables:
    def __init__(self, store: Store) -> None:
        self._store = store

    def load(self) -> tuple[list[SourceRecord], list[AllocationRecord]]:
        if not self._store.has_table(_SOURCES):
            return [], []
        sources = self._store.read(f"SELECT record FROM {_SOURCES} ORDER BY rowid").fetchall()
        allocations = self._store.read(f"SELECT record FROM {_ALLOCATIONS} ORDER BY rowid").fetchall()
        return (
            [_source_of(json.loads(text)) for (text,) in sources],
            [AllocationRecord(**json.loads(text)) for (text,) in allocations],
        )

    def declare(self) -> None:
        self._store.declare(
            f"CREATE TABLE IF NOT EXISTS {_SOURCES} (name TEXT PRIMARY KEY, record TEXT NOT NULL)",
            f"CREATE TABLE IF NOT EXISTS {_ALLOCATIONS} (name TEXT PRIMARY KEY, record TEXT NOT NULL)",
        )

    def put_source(self, record: SourceRecord) -> None:
        self._put(_SOURCES, record.name, asdict(record))

    def put_allocation(self, record: AllocationRecord) -> None:
        self._put(_ALLOCATIONS, record.tag, asdict(record))

    def drop_source(self, record: SourceRecord) -> None:
        self._store.write(f"DELETE FROM {_SOURCES} WHERE name = ?", [record.name])

    def drop_allocation(self, record: AllocationRecord) -> None:
        self._store.write(f"DELETE FROM {_ALLOCATIONS} WHERE name = ?", [record.tag])

    def _put(self, table: str, name: str, values: dict[str, Any]) -> None:
        """A row keeps its place, which is the order of adding."""
        update = "ON CONFLICT (name) DO UPDATE SET record = excluded.record"
        self._store.write(f"INSERT INTO {table} VALUES (?, ?) {update}", [name, json.dumps(values)])


def _source_of(values: dict[str, Any]) -> SourceRecord:
    if shape := values["shape"]:
        cores, mem, gpus = shape
        values["shape"] = Shape(cores, mem, tuple(map(Gpu._make, gpus)))
    values["definition"], values["backoff"] = Definition(*values["definition"]), Backoff(**values["backoff"])
    return SourceRecord(**values)
