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
from lwj.job import states
from lwj.output import spool
from lwj_broker.core.router import Effect, Request, handles
from lwj_broker.job import bulk
from lwj_broker.job.job import Job
from lwj_broker.job.module import Jobs
from lwj_broker.job.selection import Selection
from lwj_broker.main.lifecycle import Broker
from lwj_broker.storage.store import LOOK_SECONDS, Store


class Maintenance:
    def __init__(self, broker: Broker, store: Store, jobs: Jobs) -> None:
        self._store = store
        self._rounds = broker.rounds
        self._log = broker.log
        self._state_dir = broker.config.state_dir
        self._jobs = jobs
        self._is_watching = False
        broker.router.explain = store.explain
        broker.router.guards = {Effect.CHANGES: store.require_writable, Effect.ADDS: store.require_room}
        broker.rounds.on_shortage = self._watch_disk
        broker.lifetime.unsettled_while(lambda: store.shortage and jobs.manager.open_count)
        broker.lifetime.busy_while(lambda: store.failure)
        jobs.dispatcher.pause = store.shortage

    @handles("job.purge")
    def purge(self, request: Request, jobs: dict[str, Any], older_than: float = 0, keep: int = 0) -> None:
        """Of the selected jobs that have ended, the `keep` with the highest ids stay."""
        if keep < 0 or not older_than >= 0:
            raise LwjError("job.purge: older_than and keep cannot be negative")
        table, latest = self._jobs.table, time.time() - older_than
        selection = Selection.parse(jobs).require(table, states.ENDED, "purged")
        candidates = enumerate(selection.jobs(table, newest_first=True))
        count = 0

        def purge_if_old(newer: int, job: Job) -> None:
            nonlocal count
            if newer >= keep and (not older_than or job.own[f"{job.state}-time"] <= latest):
                self._jobs.manager.purge(job)
                count += 1

        request.hold()
        bulk.in_slices(
            self._rounds, starmap(purge_if_old, candidates), lambda _: self._shrink(request, count)
        )

    @handles("store.freeze", Effect.CHANGES)
    def freeze(self, request: Request) -> None:
        def begin() -> None:
            if request.is_open:
                files = self._store.freeze()
                request.hold(self._store.thaw)
                request.send({"host": os.uname().nodename, "files": files, "spool": folder})

        folder = spool.folder_in(self._state_dir)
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

    def _watch_disk(self) -> None:
        """Start no job, whose output and result would find no room, and look again until there is some."""
        if self._store.shortage and not self._is_watching:
            self._is_watching = True
            self._log.error(str(self._store.shortage))
            self._look_again()

    def _look_again(self) -> None:
        self._jobs.dispatcher.pause = self._store.shortage
        if self._store.shortage:
            self._rounds.call_later(LOOK_SECONDS / 2, self._look_again)
        else:
            self._is_watching = False
            self._log.info("the store has room again")
