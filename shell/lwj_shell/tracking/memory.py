"""The CPU time and the memory that a job uses.

Memory means anonymous and shared-memory pages. Mapped files are left out, because the kernel takes
those back at will.
"""

from __future__ import annotations

import resource
from collections.abc import Collection

from lwj.units import format_size
from lwj_shell.tracking import processes

_SLACK = 4 << 20  # The kernel's per-CPU page counts are only about right.


class Usage:
    """What one job has used on this node."""

    __slots__ = ("_known", "_measured_at", "cpu_time", "peak")
    _shell_peak = 0

    def __init__(self) -> None:
        self.cpu_time = 0.0
        self.peak = 0
        self._known: Collection[int] = ()
        self._measured_at = 0

    def add(self, reaped: resource.struct_rusage) -> None:
        self.cpu_time += reaped.ru_utime + reaped.ru_stime
        # A child's peak starts from that of the shell, so only a higher one says anything.
        peak = reaped.ru_maxrss << 10
        if peak > Usage._shell_peak:
            Usage._shell_peak = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10) + _SLACK
            if peak > Usage._shell_peak:
                self.peak = max(self.peak, peak)

    def sample(self, roots: Collection[int], limit: int) -> bool:
        """Update the peak, and say whether the processes from `roots` down are over the limit."""
        tree = processes.with_descendants(roots)
        # Between vfork and exec a child shows all of its parent's pages, so newcomers count next time.
        pids = [pid for pid in tree if pid in self._known or pid in roots]
        self._known = set(tree)
        held = sum(map(_resident, pids))
        if len(pids) > 1:
            # That counted shared pages once for each process. Doing better is slow, so only when it matters.
            if not 0 < limit < held and held < self._measured_at * 1.05:
                return False
            self._measured_at = held
            held = sum(map(_proportional, pids))
            if 0 < limit < held:  # A process that exits halfway through leaves its pages to be counted twice.
                held = min(held, sum(map(_proportional, pids)))
        self.peak = max(self.peak, held)
        return 0 < limit < held


def _resident(pid: int) -> int:
    sizes = processes.sizes(pid, "status")
    if b"RssAnon" in sizes:
        return sizes[b"RssAnon"] + sizes[b"RssShmem"]
    return sizes.get(b"VmRSS", 0)  # Before Linux 4.5, which counts mapped files in.


def _proportional(pid: int) -> int:
    """A process's part of each page that it shares."""
    sizes = processes.sizes(pid, "smaps_rollup")
    if b"Pss_Anon" in sizes:
        return sizes[b"Pss_Anon"] + sizes[b"Pss_Shmem"]
    resident = _resident(pid)  # Before Linux 5.3, or for a process that we may not look into.
    return min(sizes.get(b"Pss", resident), resident)


def out_of_memory(limit: int, peak: int) -> str:
    sizes = f"its limit is {format_size(limit)}, and it was killed at {format_size(peak)}"
    return f"out of memory: {sizes}; raise --mem"
