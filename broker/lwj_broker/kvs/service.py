"""The KVS's requests, and its interface for the other services of rank 0.

An entry is bytes (a value), a string (a link's target) or a table of entries (a directory).

    kvs.lookup {key, follow, deep, values}  -> {entry}
    kvs.commit {ops: [[operation, key, argument], ...]}  -> {version}; all of it happens, or none
    kvs.watch {key, deep}  streams {entry}: the present one (nil if absent), then one for each write
    kvs.wait {version}  -> {version}, once that many commits have been made
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from lwj_broker.core.rounds import Rounds
from lwj_broker.core.router import Effect, Request, handles
from lwj_broker.kvs.keys import Entry
from lwj_broker.kvs.keyspace import Keyspace
from lwj_broker.kvs.mount import Mount, MountEdits
from lwj_broker.kvs.stored import StoredKeys
from lwj_broker.kvs.transaction import Transaction, bytes_added
from lwj_broker.kvs.watches import Watch, Watches
from lwj_broker.storage.store import Store


class Kvs:
    on_commit: Sequence[Callable[[], object]] = ()

    def __init__(
        self, store: Store, rounds: Rounds, mount: Mount, begin_edits: Callable[[], MountEdits]
    ) -> None:
        self._store = store
        self._rounds = rounds
        self._begin_edits = begin_edits
        self.stored = StoredKeys(store)
        self._keys = Keyspace(self.stored, mount)
        self.watches = Watches(self._keys)
        self._awaited_versions: dict[Request, int] = {}

    def find(self, key: str, *, deep: bool = False) -> "Entry | None":
        """What stands at a key, with links followed."""
        path, _, entry, _ = self._keys.locate(key, follow=True)
        return None if entry is None else self._keys.expand(path, entry, deep=deep)

    def commit(self, ops: Iterable[Sequence[Any]]) -> int:
        """Apply all of the operations or, raising `LwjError`, none. Returns the new version."""
        edits = self._begin_edits()
        transaction = Transaction(self._keys, edits)
        with self.stored.all_or_nothing():
            for op in ops:
                transaction.apply(op)
            edits.check()
            version = self.stored.raise_version()
        edits.apply()
        for observer in self.on_commit:
            observer()
        for watch in self.watches.concerned(transaction.changed, transaction.rewritten):
            self.watches.refresh(watch, was_written=True)
        for request, awaited in list(self._awaited_versions.items()):
            if awaited <= version:
                request.reply({"version": version})
        self._rounds.wake()
        return version

    def commit_if_room(self, ops: list[Any]) -> int:
        """As `commit`, for what users write, which must leave the store's reserve alone."""
        if (size := bytes_added(ops)) is not None:
            self._store.require_room(size)
        return self.commit(ops)

    @handles("kvs.lookup")
    def lookup(
        self, request: Request, key: str, follow: bool = True, deep: bool = False, values: bool = True
    ) -> dict[str, Any]:
        return {"entry": self._keys.lookup(key, follow=follow, deep=deep, values=values)}

    @handles("kvs.commit", Effect.CHANGES)
    def commit_for_client(self, request: Request, ops: list[Any]) -> dict[str, int]:
        return {"version": self.commit_if_room(ops)}

    @handles("kvs.watch")
    def watch(self, request: Request, key: str, deep: bool = False) -> None:
        watch = Watch(key, deep, lambda entry: request.send({"entry": entry}))
        request.hold(lambda: self.watches.remove(watch))
        self.watches.add(watch)

    @handles("kvs.wait")
    def wait(self, request: Request, version: int) -> dict[str, int]:
        present = self.stored.version()
        if present < version:
            self._awaited_versions[request] = version
            request.hold(lambda: self._awaited_versions.pop(request))
        return {"version": present}
