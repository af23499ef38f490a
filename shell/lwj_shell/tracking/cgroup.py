"""Memory limits that the kernel enforces, where the shell runs in a version 2 cgroup delegated to it.

A group that gives its children a controller may hold no process itself, so everything in the delegated
group first moves to a child. Each limited job then gets a child of its own.
"""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from lwj.host import cgroups
from lwj.host.cgroups import GROUP_PREFIX, REST_GROUP

_MOVE_ROUNDS = 10


def delegated(process: Path = Path("/proc/self")) -> Path | None:
    """The delegated group, ready for jobs, if there is one."""
    group = cgroups.find_delegated(process)
    if group is None:
        return None
    # A child that is born during the move stays behind, and the kernel then refuses the controller.
    for _ in range(_MOVE_ROUNDS):
        with suppress(OSError):
            (group / REST_GROUP).mkdir(exist_ok=True)
            for pid in (group / "cgroup.procs").read_text().split():
                with suppress(ProcessLookupError):
                    (group / REST_GROUP / "cgroup.procs").write_text(pid)
            (group / "cgroup.subtree_control").write_text("+memory")
            return group
    return None


class JobGroup:
    """Every method but `ran_out` and `remove` may raise `OSError`."""

    def __init__(self, parent: Path, tag: int, limit: int) -> None:
        self._folder = parent / f"{GROUP_PREFIX}{tag:x}"
        self._limit = limit
        self._folder.mkdir()

    def enter(self) -> None:
        """Move the shell in, so that the tasks are born there."""
        (self._folder / "cgroup.procs").write_text("0")

    def leave(self) -> None:
        """Move the shell out, and only then set the limit, or the kernel could kill it with the job."""
        (self._folder.parent / REST_GROUP / "cgroup.procs").write_text("0")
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
