"""Looking after the store: a full disk, purges and dumps.

job.purge {jobs, older_than, keep}   Remove ended jobs, and give their room back. Replies with their number.
store.freeze                         Streams one {host, files, spool}. Until the client hangs up, copies of
                                     the files, made in that order, are a consistent store.
"""

import os
import time
from itertools import starmap
from typing import Any

from lwj.errors import LwjError
from lwj.idset import IdSet
from lwj.job import states
from lwj.output import spool
from lwj_broker.core.log import Log
from lwj_broker.core.rounds import Rounds
from lwj_broker.core.router import Effect, Request, handles
from lwj_broker.job import bulk
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.job.model import Job
from lwj_broker.job.selection import Selection
from lwj_broker.storage.store import Store


class Maintenance:
    def __init__(self, store: Store, lifecycle: Lifecycle, rounds: Rounds, log: Log) -> None:
        self._store = store
        self._lifecycle = lifecycle
        self._queue = lifecycle.queue
        self._rounds = rounds
        self._log = log

    def pause_while_full(self) -> None:
        """Start no job, since its output and result would find no room."""
        shortage = self._store.shortage
        if shortage and not self._queue.pause:
            self._log.error(str(shortage))
        elif self._queue.pause and not shortage:
            self._log.info("the store has room again")
        self._queue.pause = shortage

    @handles("job.purge")
    def purge(
        self,
        request: Request,
        jobs: dict[str, Any],
        older_than: float = 0,
        keep: int = 0,
        dry_run: bool = False,
    ) -> None:
        """Of the selected jobs that have ended, the `keep` with the highest ids stay.

        A `dry_run` removes none, and replies with the ids of those that would go.
        """
        if keep < 0 or not older_than >= 0:
            raise LwjError("job.purge: older_than and keep cannot be negative")
        table, latest = self._lifecycle.table, time.time() - older_than
        selection = Selection.parse(jobs).require(table, states.ENDED, "purged")
        candidates = enumerate(selection.jobs(table, newest_first=True))
        chosen: list[int] = []

        def purge_if_old(newer: int, job: Job) -> None:
            if newer >= keep and (not older_than or (job.attempt.end_time or 0) <= latest):
                chosen.append(job.id)
                if not dry_run:
                    self._lifecycle.purge(job)

        def answer(_: int) -> None:
            if dry_run:
                request.reply(str(IdSet(chosen)))
            else:
                self._shrink(request, len(chosen))

        request.hold()
        bulk.in_slices(self._rounds, starmap(purge_if_old, candidates), answer)

    @handles("store.freeze", Effect.CHANGES)
    def freeze(self, request: Request) -> None:
        def begin() -> None:
            if request.is_open:
                files = self._store.freeze()
                request.hold(self._store.thaw)
                request.send({"host": os.uname().nodename, "files": files, "spool": folder})

        folder = spool.folder_in(os.path.dirname(self._store.path))
        request.hold()
        self._rounds.after_commit(begin)

    def _shrink(self, request: Request, count: int) -> None:
        """Reply once the store's file has given up its unused pages, some in each round."""

        def shrink() -> None:
            if self._store.shrink():
                self._rounds.call_later(0, lambda: self._rounds.after_commit(shrink))
            else:
                request.reply(count)

        self._rounds.after_commit(shrink)
