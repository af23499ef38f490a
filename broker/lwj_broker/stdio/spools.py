"""What becomes of a job's spool: it is copied to keys at the end, if the job asks, and goes with the job."""

import os
from contextlib import suppress

from lwj.output import packs, spool
from lwj_broker.job.feed import Changes
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.kvs.service import Kvs
from lwj_broker.stdio import kvs_copies


class Spools:
    def __init__(self, state_dir: str, lifecycle: Lifecycle, kvs: Kvs) -> None:
        self.folder = spool.folder_in(state_dir)
        os.makedirs(self.folder, 0o700, exist_ok=True)
        self._lifecycle = lifecycle
        self._kvs = kvs

    def hear(self, changes: Changes) -> None:
        for job in changes.ended:
            if kvs_copies.are_wanted(job):
                path = spool.path_of(self.folder, job.id)
                if errors := kvs_copies.store(job, path, self._kvs.commit_if_room):
                    self._lifecycle.add_errors(job, errors)
        # Not after the commit: on a full disk, this may be what makes room for it.
        if changes.purged:
            self._remove([job.id for job in changes.purged])

    def _remove(self, job_ids: list[int]) -> None:
        for job_id in job_ids:
            with suppress(OSError):
                spool.remove(spool.path_of(self.folder, job_id))
        for neighbours in set(map(packs.ids_beside, job_ids)):
            if self._lifecycle.table.active.keys().isdisjoint(neighbours):  # A shell may be about to write.
                with suppress(OSError):
                    packs.remove_if_empty(spool.path_of(self.folder, neighbours[0]))
