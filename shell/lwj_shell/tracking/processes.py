"""What /proc says about other processes. One that has gone meanwhile reads as empty."""

from __future__ import annotations

import os
import signal
from collections.abc import Container, Iterable


def read(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def name(pid: int) -> str:
    return os.fsdecode(read(pid, "comm").rstrip(b"\n"))


def job_named_by(pid: int, uri: str) -> int | None:
    """The job that a process's environment says it is part of, if that is one of the instance at `uri`."""
    variables = dict(entry.partition(b"=")[::2] for entry in read(pid, "environ").split(b"\0"))
    job = variables.get(b"FLUX_JOB_ID", b"")[:20]
    return int(job) if job.isdigit() and variables.get(b"FLUX_URI") == os.fsencode(uri) else None


def all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def _stat(pid: int) -> list[bytes]:
    """The fields of /proc/PID/stat from the third, the state."""
    return read(pid, "stat").rpartition(b")")[2].split()


def birth(pid: int) -> int | None:
    """When it started, in clock ticks since the boot."""
    stat = _stat(pid)
    return int(stat[19]) if stat else None


def parent(pid: int) -> int:
    stat = _stat(pid)
    return int(stat[1]) if stat else 0


def is_running(pid: int) -> bool:
    """A process shows as a zombie once its first thread has ended, though others may still hold a GPU."""
    stat = _stat(pid)
    return bool(stat) and (stat[0] not in b"ZX" or int(stat[17]) > 1)


def _listed_children(parent: int) -> list[int]:
    try:
        threads = os.listdir(f"/proc/{parent}/task")
    except OSError:
        return []
    return [int(pid) for thread in threads for pid in read(parent, f"task/{thread}/children").split()]


def _scanned_children(parent: int) -> list[int]:
    return [pid for pid in all_pids() if _stat(pid)[1:2] == [b"%d" % parent]]


# Some kernels are built without these lists. Scanning all of /proc works there, but is slow.
OWN_CHILDREN = "/proc/thread-self/children"
LISTS_CHILDREN = os.path.exists(OWN_CHILDREN)
children = _listed_children if LISTS_CHILDREN else _scanned_children


def with_descendants(roots: Iterable[int], spared: Container[int] = ()) -> list[int]:
    pids = list(roots)
    for pid in pids:  # The list grows meanwhile.
        pids += [child for child in children(pid) if child not in spared]
    return pids


def sizes(pid: int, name: str) -> dict[bytes, int]:
    """The lines such as `RssAnon: 12 kB` of /proc/PID/NAME, in bytes."""
    lines = [line.split() for line in read(pid, name).splitlines() if line.endswith(b" kB")]
    return {words[0].rstrip(b":"): int(words[1]) << 10 for words in lines if words[1].isdigit()}


def send_signal(pid: int, number: int) -> None:
    """Signal a process, or the process group -`pid`, if it is there and ours to signal."""
    try:
        os.kill(pid, number)
    except (ProcessLookupError, PermissionError):
        pass


def kill_trees(roots: Iterable[int]) -> None:
    """A process that is forked meanwhile becomes an orphan, and is killed as one."""
    for pid in with_descendants(roots):
        send_signal(pid, signal.SIGKILL)
