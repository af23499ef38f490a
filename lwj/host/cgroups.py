"""Find this process's control groups, of version 1 or 2, and the limits that they put on it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from lwj.host.mounts import OWN_PROCESS, mounts
from lwj.host.sysfs import read_text

# The groups that a job shell makes in a delegated one: one for each limited job, and one for all else.
GROUP_PREFIX = "lwj-"
REST_GROUP = f"{GROUP_PREFIX}rest"
_SYSTEMCTL_TIMEOUT = 5


def memory_limit(process: Path = OWN_PROCESS) -> int | None:
    """Return the tightest memory limit on the process, in bytes."""
    return _tightest_memory_limit(list(groups("memory", process)))


def container_memory_limit() -> int | None:
    """Return the limit of the topmost group in sight, which all users here share."""
    return _tightest_memory_limit(list(groups("memory"))[-1:])


def _tightest_memory_limit(folders: list[Path]) -> int | None:
    texts = [
        read_text(folder / name) for folder in folders for name in ("memory.max", "memory.limit_in_bytes")
    ]
    return min((int(text) for text in texts if text.isdigit()), default=None)


def cpu_limit(process: Path = OWN_PROCESS) -> float | None:
    """Return the tightest CPU quota on the process, in cores."""
    limits = []
    for group in groups("cpu", process):
        quota, _, period = read_text(group / "cpu.max").partition(" ")
        if not quota:
            quota, period = read_text(group / "cpu.cfs_quota_us"), read_text(group / "cpu.cfs_period_us")
        if quota.isdigit() and period.isdigit():
            limits.append(int(quota) / int(period))
    return min(limits, default=None)


def groups(controller: str, process: Path = OWN_PROCESS) -> Iterator[Path]:
    """Yield the folder of the process's group for `controller`, then those of its visible ancestors."""
    paths = {}
    for line in read_text(process / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        paths.update(dict.fromkeys(controllers.split(","), Path(path)))
    # Version 2 has one hierarchy with no name; a controller that version 1 has taken is not in it.
    hierarchy = controller if controller in paths else ""
    if hierarchy not in paths:
        return
    for root, point, kind, options in mounts(process):
        is_hierarchy = (kind == "cgroup" and hierarchy in options) if hierarchy else kind == "cgroup2"
        if is_hierarchy and paths[hierarchy].is_relative_to(root):
            below = paths[hierarchy].relative_to(root)
            yield from (point / folder for folder in (below, *below.parents))
            return


def find_delegated(process: Path) -> Path | None:
    """The group with a memory controller that was delegated to a process, if there is one."""
    group = next(groups("memory", process), None)
    if group is None:
        return None
    if group.name == REST_GROUP:  # Another shell has been here.
        group = group.parent
    elif group.name.startswith(GROUP_PREFIX) and (group.parent / REST_GROUP).is_dir():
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
