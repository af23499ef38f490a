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
from lwj_broker.job.job import Job, Spec
from lwj_broker.job.module import Jobs
from lwj_broker.kvs.job_edits import JobEdits
from lwj_broker.kvs.job_keys import JOBS, JobKeys, job_path, link_path
from lwj_broker.kvs.keys import Entry, Path
from lwj_broker.kvs.keyspace import Keyspace
from lwj_broker.kvs.stored import StoredKeys
from lwj_broker.kvs.transaction import Transaction, bytes_added
from lwj_broker.kvs.watches import Watch, Watches
from lwj_broker.storage.store import Store


class Kvs:
    def __init__(self, store: Store, rounds: Rounds, jobs: Jobs) -> None:
        self._store = store
        self._rounds = rounds
        self._jobs = jobs
        self.stored = StoredKeys(store)
        self._keys = Keyspace(self.stored, JobKeys(jobs.manager))
        self._watches = Watches(self._keys)
        self._due: set[Watch] = set()
        self._awaited_versions: dict[Request, int] = {}
        self.on_commit: list[Callable[[], object]] = []
        jobs.manager.on_add.append(self._jobs_added)
        jobs.manager.on_change.append(self._job_changed)
        jobs.manager.on_purge.append(self._job_purged)
        rounds.to_write(self._tell_due)

    def find(self, key: str, *, deep: bool = False) -> "Entry | None":
        """What stands at a key, with links followed."""
        path, _, entry, _ = self._keys.locate(key, follow=True)
        return None if entry is None else self._keys.expand(path, entry, deep=deep)

    def commit(self, ops: Iterable[Sequence[Any]]) -> int:
        """Apply all of the operations or, raising `LwjError`, none. Returns the new version."""
        edits = JobEdits(self._jobs, self._keys.jobs)
        transaction = Transaction(self._keys, edits)
        # Otherwise a query could write jobs' changes inside the savepoint, and a rollback would lose them.
        self._jobs.table.flush()
        with self.stored.all_or_nothing():
            for op in ops:
                transaction.apply(op)
            edits.check()
            version = self.stored.raise_version()
        edits.apply()
        for observer in self.on_commit:
            observer()
        for watch in self._watches.concerned(transaction.changed, transaction.rewritten):
            self._due.discard(watch)
            self._watches.refresh(watch, was_written=True)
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
        def stop() -> None:
            self._due.discard(watch)
            self._watches.remove(watch)

        watch = Watch(key, deep, lambda entry: request.send({"entry": entry}))
        request.hold(stop)
        self._watches.add(watch)

    @handles("kvs.wait")
    def wait(self, request: Request, version: int) -> dict[str, int]:
        present = self.stored.version()
        if present < version:
            self._awaited_versions[request] = version
            request.hold(lambda: self._awaited_versions.pop(request))
        return {"version": present}

    def _jobs_added(self, spec: Spec) -> None:
        if self._watches:
            self._records_changed([job_path(spec.ids[0]) if len(spec.ids) == 1 else (JOBS,)])

    def _job_changed(self, job: Job) -> None:
        if self._watches:
            self._records_changed(filter(None, (job_path(job.id), link_path(job))))

    def _job_purged(self, job: Job) -> None:
        self.stored.remove(job_path(job.id))
        self._job_changed(job)

    def _records_changed(self, paths: Iterable[Path]) -> None:
        for watch in self._watches.concerned(paths):
            if len(watch.path) > 1 and watch.path[0] == JOBS:
                self._watches.refresh(watch, was_written=False)
            else:
                # A directory of many jobs is listed once a round, however many of them changed.
                self._due.add(watch)
                self._rounds.wake()

    def _tell_due(self) -> None:
        while self._due:
            watch = self._due.pop()
            self._watches.refresh(watch, was_written=isinstance(watch.entry, dict))
