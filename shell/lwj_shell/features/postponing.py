"""Jobs that wait here for room on the journal's disk, since none may begin before it is noted there."""

from __future__ import annotations

import errno
import os

from lwj.messages.launch import Postponed
from lwj_shell.job import ShellJob
from lwj_shell.recovery.journal import Journal

_RETRY_SECONDS = 0.5


class PostponedJobs:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.jobs: set[ShellJob] = set()

    def note_or_wait(self, job: ShellJob) -> None:
        """A preparation, for a job that the journal has refused once."""
        request = job.start_request
        try:
            self._journal.note(request.job, request.attempt)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            cause = f"cannot write to {os.path.dirname(self._journal.path)}: {error.strerror}"
            reason = f"rank {job.node_allocation.rank} {cause}; make room there, and it will start"
            job.node.report(Postponed(request.job, request.attempt, reason))
            job.preparations.insert(0, self.note_or_wait)
            self.jobs.add(job)
            job.node.loop.call_later(_RETRY_SECONDS, lambda: self._try_again(job))
        else:
            job.prepare()

    def _try_again(self, job: ShellJob) -> None:
        if job in self.jobs:
            self.jobs.remove(job)
            job.prepare()
