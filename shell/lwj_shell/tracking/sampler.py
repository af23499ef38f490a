"""Sampling jobs' memory, which enforces the limit where no cgroup does.

One timer samples all jobs, so a job that ends before the next tick costs nothing.
"""

import time
from collections.abc import Mapping

from lwj_shell.loop import Loop
from lwj_shell.tracking.group import ProcessGroup
from lwj_shell.tracking.orphans import Orphans

_INTERVAL_WITH_LIMIT, _INTERVAL = 0.05, 0.25
_PAUSE_FACTOR = 20  # So sampling takes at most a twentieth of the shell's time.


class Sampler:
    def __init__(self, loop: Loop, jobs: Mapping[int, ProcessGroup], orphans: Orphans) -> None:
        self._loop = loop
        self._jobs = jobs
        self._orphans = orphans
        self._is_ticking = False
        self._unlimited_due = 0.0

    def wake(self) -> None:
        """A job has started."""
        if not self._is_ticking:
            self._is_ticking = True
            self._loop.call_later(_INTERVAL_WITH_LIMIT, self._tick)

    def _tick(self) -> None:
        start, spent_before = time.monotonic(), time.process_time()
        all_are_due = start >= self._unlimited_due
        if all_are_due:
            self._unlimited_due = start + _INTERVAL
        self._orphans.adopt()
        old_enough = time.time() - _INTERVAL_WITH_LIMIT / 2
        for job in list(self._jobs.values()):
            limit = 0 if job.cgroup else job.memory_limit
            is_due = (limit or all_are_due) and job.starting_time < old_enough
            if is_due and job.usage.sample(job.roots(), limit):
                job.run_out_of_memory()
        self._is_ticking = bool(self._jobs)
        if self._is_ticking:
            has_limits = any(job.memory_limit for job in self._jobs.values())
            pause = _PAUSE_FACTOR * (time.process_time() - spent_before)
            self._loop.call_later(max(_INTERVAL_WITH_LIMIT if has_limits else _INTERVAL, pause), self._tick)
