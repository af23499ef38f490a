"""Starting our own processes, and asking about others: who is alive, and who descends from whom."""

from __future__ import annotations

import _signal
import os
import resource
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

_MOST_DESCRIPTORS = 1 << 16  # Tasks inherit the limit, and some programs close every number up to it.


def python_command(module: str, *words: str) -> list[str]:
    # -P keeps the working folder off the path, where a user's queue.py would hide the real one.
    return [sys.executable, "-P", "-X", "utf8", "-m", module, *words]


def spawn_apart(argv: list[str], handed: Mapping[int, int] | None = None) -> int:
    """Start a process that the terminal cannot reach. `handed` maps its descriptors to ours."""
    actions: list[tuple[Any, ...]] = [
        (os.POSIX_SPAWN_DUP2, ours, its) for its, ours in (handed or {}).items()
    ]
    actions += [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1)]
    signals = _signal.valid_signals()
    return os.posix_spawn(
        argv[0], argv, os.environ, file_actions=actions, setsid=True, setsigdef=signals, setsigmask=()
    )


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


def descends_from(pid: int, ancestor: int) -> bool:
    while pid != ancestor and (status := _status(pid)):
        pid = status[1]
    return pid == ancestor


def wait_until_gone(pid: int) -> None:
    while is_alive(pid):
        time.sleep(0.005)
