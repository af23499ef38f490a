"""Memory limits that the kernel enforces, where the shell runs in a version 2 cgroup delegated to it.

A group that gives its children a controller may hold no process itself, so everything in the delegated
group first moves to a child. Each limited job then gets a child of its own.
"""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from lwj.host import cgroups

_REST = "lwj-rest"


def find_delegated(process: Path) -> Path | None:
    """The group with a memory controller that was delegated to a process, if there is one."""
    group = next(cgroups.groups("memory", process), None)
    if group is None:
        return None
    if group.name == _REST:  # Another shell has been here.
        group = group.parent
    try:
        # Being writable is not enough: systemd still manages a user's groups unless it has marked them so.
        is_marked = os.getxattr(group, "user.delegate") == b"1"
        return group if is_marked and "memory" in (group / "cgroup.controllers").read_text().split() else None
    except OSError:
        return None


def delegated(process: Path = cgroups.OWN_PROCESS) -> Path | None:
    """The delegated group, ready for jobs, if there is one."""
    group = find_delegated(process)
    if group is None:
        return None
    try:
        (group / _REST).mkdir(exist_ok=True)
        for pid in (group / "cgroup.procs").read_text().split():
            with suppress(ProcessLookupError):
                (group / _REST / "cgroup.procs").write_text(pid)
        (group / "cgroup.subtree_control").write_text("+memory")
    except OSError:
        return None
    return group


class JobGroup:
    """Every method but `ran_out` and `remove` may raise `OSError`."""

    def __init__(self, parent: Path, tag: int, limit: int) -> None:
        self._folder = parent / f"lwj-{tag:x}"
        self._limit = limit
        self._folder.mkdir()

    def enter(self) -> None:
        """Move the shell in, so that the tasks are born there."""
        (self._folder / "cgroup.procs").write_text("0")

    def leave(self) -> None:
        """Move the shell out, and only then set the limit, or the kernel could kill it with the job."""
        (self._folder.parent / _REST / "cgroup.procs").write_text("0")
        (self._folder / "memory.oom.group").write_text("1")
        with suppress(OSError):  # The file is there only if swap is accounted.
            (self._folder / "memory.swap.max").write_text("0")
        (self._folder / "memory.max").write_text(str(self._limit))

    def ran_out(self) -> bool:
        try:
            words = (self._folder / "memory.events").read_text().split()
        except OSError:
            return False
        events = dict(zip(words[::2], words[1::2], strict=True))
        # A kill without `oom` was the host running out, and not this job.
        return events.get("oom", "0") != "0" and events.get("oom_kill", "0") != "0"

    def remove(self) -> None:
        with suppress(OSError):
            self._folder.rmdir()
