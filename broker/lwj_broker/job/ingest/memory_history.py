"""The evaluator that learns: `--mem auto` asks for what earlier jobs of that name or command needed."""

import hashlib
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

from lwj import wire
from lwj.job import outcome
from lwj.units import SIZE_UNITS
from lwj_broker.storage.store import Store

AUTO = "auto"
RUNS_KEPT = 10
KINDS_KEPT = 10_000
MARGIN_PERCENT = 25
LEAST_MARGIN = 32 << 20

_SCHEMA = "CREATE TABLE IF NOT EXISTS memory_needs (kind BLOB UNIQUE NOT NULL, needs BLOB NOT NULL)"


class StoredNeeds:
    """The latest needs of each kind of job, as part of the instance's state."""

    def __init__(self, store: Store) -> None:
        store.declare(_SCHEMA)
        self._store = store

    def get(self, kind: bytes) -> list[int] | None:
        row = self._store.read("SELECT needs FROM memory_needs WHERE kind = ?", (kind,)).fetchone()
        return list(wire.unpack(row[0])) if row else None

    def __setitem__(self, kind: bytes, needs: list[int]) -> None:
        written = self._store.write("REPLACE INTO memory_needs VALUES (?, ?)", (kind, wire.pack(needs)))
        self._store.write("DELETE FROM memory_needs WHERE rowid <= ? - ?", (written.lastrowid, KINDS_KEPT))


class _NeedsInMemory(OrderedDict[bytes, list[int]]):
    def __setitem__(self, kind: bytes, needs: list[int]) -> None:
        super().__setitem__(kind, needs)
        self.move_to_end(kind)
        if len(self) > KINDS_KEPT:
            self.popitem(last=False)


class History:
    """The entry point `history`. A plug-in that wraps it gives no arguments, and it learns in memory."""

    def __init__(self, needs: StoredNeeds | None = None) -> None:
        self._needs = needs or _NeedsInMemory()

    def evaluate(self, request: Mapping[str, Any]) -> dict[str, Any]:
        for kind in _kinds(request):
            if needs := self._needs.get(kind):
                most, step = max(needs), SIZE_UNITS["M"]
                mem = most + max(most * MARGIN_PERCENT // 100, LEAST_MARGIN)
                return {"mem": -(-mem // step) * step}
        return {}

    def report(self, record: Mapping[str, Any]) -> None:
        need = _need(record)
        if not need:
            return
        for kind in _kinds(record):
            self._needs[kind] = [*(self._needs.get(kind) or ()), need][-RUNS_KEPT:]


def _kinds(job: Mapping[str, Any]) -> list[bytes]:
    """What makes jobs alike, the closer first: the name, then the whole command."""
    traits = filter(None, (job.get("name"), job.get("cmdline")))
    return [hashlib.blake2b(wire.pack(trait), digest_size=16).digest() for trait in traits]


def _need(record: Mapping[str, Any]) -> int | None:
    """Bytes for each task. A job that failed for another reason may never have reached its peak."""
    tasks_on_a_node = record["ntasks"] // (record["nnodes"] or 1)  # The peak is that of the fullest node.
    peak: int = -(-(record["peak_mem"] or 0) // tasks_on_a_node)
    if record["outcome"] == outcome.SUCCEEDED:
        return peak
    is_of_gpu = (record.get("reason") or "").startswith(outcome.OUT_OF_GPU_MEMORY)
    if record["outcome"] == outcome.OUT_OF_MEMORY and not is_of_gpu:
        limit: int = record["opts"]["mem"] or 0
        return max(peak, 2 * limit)
    return None
