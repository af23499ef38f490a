"""Memory limits that the kernel enforces, where the shell runs in a version 2 cgroup delegated to it.

A group that gives its children a controller may hold no process itself, so everything in the delegated
group first moves to a child. Each limited job then gets a child of its own.
"""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from lwj.host import cgroups
from lwj.host.sysfs import read_text

_PREFIX = "lwj-"
_REST = f"{_PREFIX}rest"
_MOVE_ROUNDS = 10
_SYSTEMCTL_TIMEOUT = 5


def find_delegated(process: Path) -> Path | None:
    """The group with a memory controller that was delegated to a process, if there is one."""
    group = next(cgroups.groups("memory", process), None)
    if group is None:
        return None
    if group.name == _REST:  # Another shell has been here.
        group = group.parent
    elif group.name.startswith(_PREFIX) and (group.parent / _REST).is_dir():
        return None  # This is a job's group, which its own shell must be able to remove.
    controls = (group, group / "cgroup.procs", group / "cgroup.subtree_control")
    is_allowed = all(os.access(path, os.W_OK) for path in controls)
    has_memory = "memory" in read_text(group / "cgroup.controllers").split()
    return group if is_allowed and has_memory and not _is_managed_by_another(group) else None


def _is_managed_by_another(group: Path) -> bool:
    """Write access is what delegates a group, but for two cases in which it comes with every group."""
    if group.suffix in (".scope", ".service") and f"user@{os.getuid()}.service" in group.parent.parts:
        # A user's systemd marks no group, and at a reload takes the controllers from those that it manages.
        return not _is_delegated_unit(group.name)
    if os.getuid() == 0:
        try:
            return os.getxattr(group, "user.delegate") != b"1"
        except OSError:
            return True
    return False


def _is_delegated_unit(unit: str) -> bool:
    import subprocess

    try:
        answer = subprocess.check_output(
            ["systemctl", "--user", "show", "--property=Delegate", "--", unit],
            env={"XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}", **os.environ},
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_SYSTEMCTL_TIMEOUT,
        )
    except (OSError, subprocess.SubprocessError):
        return False
    return answer.strip() == b"Delegate=yes"


def delegated(process: Path = cgroups.OWN_PROCESS) -> Path | None:
    """The delegated group, ready for jobs, if there is one."""
    group = find_delegated(process)
    if group is None:
        return None
    # A child that is born during the move stays behind, and the kernel then refuses the controller.
    for _ in range(_MOVE_ROUNDS):
        with suppress(OSError):
            (group / _REST).mkdir(exist_ok=True)
            for pid in (group / "cgroup.procs").read_text().split():
                with suppress(ProcessLookupError):
                    (group / _REST / "cgroup.procs").write_text(pid)
            (group / "cgroup.subtree_control").write_text("+memory")
            return group
    return None


class JobGroup:
    """Every method but `ran_out` and `remove` may raise `OSError`."""

    def __init__(self, parent: Path, tag: int, limit: int) -> None:
        self._folder = parent / f"{_PREFIX}{tag:x}"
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
