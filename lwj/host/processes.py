"""Asking about processes: who is alive, and who descends from whom."""

from __future__ import annotations

import os
import resource
import time

_MOST_DESCRIPTORS = 1 << 16  # Tasks inherit the limit, and some programs close every number up to it.


def raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _MOST_DESCRIPTORS)), hard))


def _status(pid: int) -> tuple[bytes, int] | None:
    """The state letter and the parent."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            state, parent = file.read().rpartition(b")")[2].split()[:2]
    except (FileNotFoundError, ProcessLookupError):
        return None
    return state, int(parent)


def boot_id() -> str:
    with open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()


def pid_space() -> str:
    """Equal for two processes to which a pid means the same."""
    return f"{os.uname().nodename} {os.readlink('/proc/self/ns/pid')}"


def is_alive(pid: int) -> bool:
    status = _status(pid)
    return status is not None and status[0] not in b"ZX"


def is_stopped(pid: int) -> bool:
    """By a signal, and not by a debugger."""
    status = _status(pid)
    return status is not None and status[0] == b"T"


def first_ancestor_without(variable: str) -> int | None:
    """The process that set this variable for its children, as slurmstepd does a job's id."""
    pid = os.getppid()
    while pid > 1 and (status := _status(pid)):
        try:
            with open(f"/proc/{pid}/environ", "rb") as file:
                if f"\0{variable}=".encode() not in b"\0" + file.read():
                    return pid
        except OSError:
            return pid
        pid = status[1]
    return None


def descends_from(pid: int, ancestor: int) -> bool:
    while pid != ancestor and (status := _status(pid)):
        pid = status[1]
    return pid == ancestor


def wait_until_gone(pid: int) -> None:
    while is_alive(pid):
        time.sleep(0.005)
