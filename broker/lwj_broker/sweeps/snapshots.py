"""The snapshots of this instance's jobs.

snapshot.read {id, offset}   A piece of the job's snapshot, for a host that lacks it. See `transfer.read`.
snapshot.source              What such a host notes in its copies, to tell them from those of other instances.
snapshot.names               Of the snapshots that jobs still have. That host purges its copies of the others.
snapshot.unused {ids}        The folders of which no job would be left without these.
snapshot.purge {force}       Remove those of which no job is left. Replies with the number `removed`, and the
                             folders that are `kept` since jobs wrote in them, which `force` removes too.
"""

import errno
import os
from functools import partial
from typing import Any

import trio

from lwj.errors import LwjError
from lwj.idset import IdSet
from lwj_broker.core.rounds import Rounds
from lwj_broker.core.router import Request, handles
from lwj_broker.job.feed import Changes
from lwj_broker.job.selection import Selection
from lwj_broker.job.table import JobTable
from lwj_broker.storage.store import Store, to_blob, to_text

_SCHEMA = "CREATE TABLE IF NOT EXISTS snapshots (spec INTEGER PRIMARY KEY, folder BLOB NOT NULL)"
_USED = "SELECT DISTINCT folder FROM snapshots JOIN specs ON abs(spec) = id"
_WITH_JOBS = "SELECT folder, spec, last FROM snapshots LEFT JOIN specs ON spec = id"


def leave_to_original(store: Store) -> None:
    """For a restored store. A negative `spec` marks a snapshot that is not this instance's to remove."""
    store.declare(_SCHEMA)
    store.write("UPDATE snapshots SET spec = -spec WHERE spec > 0")


class Snapshots:
    def __init__(self, store: Store, table: JobTable, rounds: Rounds, nursery: trio.Nursery) -> None:
        store.declare(_SCHEMA)
        self._store = store
        self._table = table
        self._rounds = rounds
        self._nursery = nursery
        self._folders = {to_text(folder) for (folder,) in store.read("SELECT DISTINCT folder FROM snapshots")}

    def hear(self, changes: Changes) -> None:
        for spec, _ in changes.added:
            if folder := spec.fields.get("snapshot") or (
                self._folders and self._around(spec.fields.get("cwd", "/"))
            ):
                self._folders.add(folder)
                self._store.write("INSERT INTO snapshots VALUES (?, ?)", (spec.ids[0], to_blob(folder)))

    @handles("snapshot.read")
    def read(self, request: Request, id: int, offset: int = -1) -> bytes:
        from lwj.sweeps.snapshots import transfer

        if not (folder := self._table.get(id).spec.fields.get("snapshot")):
            raise LwjError(f"job {id} has no snapshot", errno.ENOENT)
        return transfer.read(folder, offset)

    @handles("snapshot.source")
    def source(self, request: Request) -> str:
        return f"{os.uname().nodename}:{self._store.path}"

    @handles("snapshot.names")
    def names(self, request: Request) -> list[str]:
        from lwj.sweeps.snapshots import store

        return [store.name_of(to_text(folder)) for (folder,) in self._store.read(_USED)]

    @handles("snapshot.unused")
    def unused(self, request: Request, ids: str | None = None) -> list[str]:
        going, kept = (ids and Selection.parse({"ids": ids}).ids) or IdSet([]), set()
        rows = self._store.read(_WITH_JOBS).fetchall()
        for folder, first, last in rows:
            others = last and IdSet([range(first, last + 1)]) - going
            if first < 0 or (others and Selection(others).exists(self._table)):
                kept.add(folder)
        return sorted({to_text(folder) for folder, _, _ in rows if folder not in kept})

    @handles("snapshot.purge")
    def purge(self, request: Request, force: bool = False) -> dict[str, Any]:
        if folders := self.unused(request):
            request.hold()
            # Only once their jobs are gone for good.
            self._rounds.after_commit(partial(self._nursery.start_soon, self._purge, request, folders, force))
        return {"removed": 0, "kept": []}

    def _around(self, cwd: str) -> str | None:
        """A job that another submits from its snapshot needs that too."""
        while cwd not in self._folders:
            if not (cwd := cwd.rpartition("/")[0]):
                return None
        return cwd

    async def _purge(self, request: Request, folders: list[str], force: bool) -> None:
        from lwj.sweeps.snapshots import store

        kept = await trio.to_thread.run_sync(
            partial(store.purge, folders, force=force), abandon_on_cancel=True
        )
        gone = [(to_blob(folder),) for folder in set(folders).difference(kept)]
        self._folders -= set(folders).difference(kept)
        self._store.write_many("DELETE FROM snapshots WHERE folder = ?", gone)
        request.reply({"removed": len(gone), "kept": kept})
