"""Assigning each orphan to its job, so that a job ends only when every process of it is gone."""

from __future__ import annotations

import os
from collections.abc import Mapping
from resource import struct_rusage

from lwj_shell.loop import Loop
from lwj_shell.tracking import processes, tags
from lwj_shell.tracking.children import Children
from lwj_shell.tracking.group import ProcessGroup


class Orphans:
    def __init__(
        self, loop: Loop, children: Children, jobs: Mapping[int, ProcessGroup], own_tag: int, uri: str
    ) -> None:
        self._loop = loop
        self._children = children
        self._jobs = jobs
        self._own_tag = own_tag
        self._uri = uri
        self._suspects: dict[int, list[ProcessGroup]] = {}  # For each orphan, the jobs that wait for it.
        self._settling: list[ProcessGroup] = []

    def settle(self, job: ProcessGroup) -> None:
        """Call `job.settle` in this iteration, once its orphans are known. One scan serves all jobs."""
        if not self._settling:
            self._loop.defer(self._settle_all)
        self._settling.append(job)

    def adopt(self) -> None:
        for pid in self._children.new_orphans():
            self._children.watch(pid, self._exited)
            tag = tags.tag_of(pid)
            if owner := self._owner(pid, tag):
                owner.orphans.add(pid)
                self._suspects[pid] = [owner]
            elif tags.is_tag(tag) and tag != self._own_tag:
                # A task of a nested instance whose shell died. It may be any running job's, so all wait.
                processes.kill_trees([pid])
                self._suspects[pid] = list(self._jobs.values())
                for job in self._jobs.values():
                    job.strays += 1

    def _settle_all(self) -> None:
        jobs, self._settling = self._settling, []
        self.adopt()
        for job in jobs:
            job.settle()

    def _owner(self, pid: int, tag: int) -> ProcessGroup | None:
        if tags.is_tag(tag) and tag != self._own_tag:
            return next((job for job in self._jobs.values() if job.tag == tag), None)
        # It has reset its limits, or is a helper's. Its session and environment may still tell.
        session, named = os.getsid(pid), processes.job_named_by(pid, self._uri)
        return next(
            (job for job in self._jobs.values() if session in job.pids or job.start_request.job == named),
            None,
        )

    def _exited(self, pid: int, _status: int, usage: struct_rusage) -> None:
        for job in self._suspects.pop(pid, ()):
            if pid in job.orphans:
                job.orphans.remove(pid)
                job.usage.add(usage)
            else:
                job.strays -= 1
            self.settle(job)
