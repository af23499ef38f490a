"""Default instances on other hosts that share this home, as a cluster's login nodes do."""

from __future__ import annotations

import fcntl
import os
import time

from lwj import places
from lwj.errors import printable

_ALLOCATION_MARKS = [f"-{engine}-" for engine in places.ALLOCATION_VARIABLES]
_has_told = False


def live_hosts() -> list[str]:
    """The oldest instance comes first, since an idle one does not grow old."""
    root, here = places.state_root(), os.uname().nodename
    try:
        names = os.listdir(root)
    except OSError:
        return []
    # A home may hold the folders of thousands of allocations, which need not be opened.
    hosts = [name for name in names if name != here and not any(mark in name for mark in _ALLOCATION_MARKS)]
    starts = {host: start for host in hosts if (start := _live_since(f"{root}/{host}", host))}
    return sorted(starts, key=starts.__getitem__)


def tell() -> None:
    """Name them on stderr, once in a process. A batch job has not lost its way, so it is not told."""
    global _has_told
    if _has_told or places.allocation() or not (hosts := live_hosts()):
        return
    _has_told = True
    which = "another queue" if len(hosts) == 1 else "other queues"
    fact = f"{os.uname().nodename} has its own queue, and you have {which} on {' and '.join(hosts)}"
    line = printable(f"lwj: {fact}; use lwj --host {hosts[0]} COMMAND, or export FLUX_URI=ssh://{hosts[0]}")
    try:
        os.write(2, f"{line}\n".encode())
    except OSError:
        pass


def _live_since(folder: str, host: str) -> float | None:
    """When the broker on `host` took the folder, if it still has it."""
    try:
        with open(f"{folder}/{places.OWNER_FILE}", "rb") as owner:
            names_host = owner.read().strip().endswith(os.fsencode(f" on {host}"))
            if names_host and (_is_locked(owner.fileno()) or _has_lease(folder)):
                return os.fstat(owner.fileno()).st_mtime
    except OSError:
        pass
    return None


def _is_locked(fd: int) -> bool:
    try:
        fcntl.flock(fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _has_lease(folder: str) -> bool:
    """For file systems whose locks stay on their host. Opening the file makes NFS ask the server."""
    with open(f"{folder}/{places.LEASE_FILE}", "rb") as lease:
        return time.time() - os.fstat(lease.fileno()).st_mtime < places.LEASE_SECONDS
