"""One owner at a time on a file system whose locks do not reach other hosts.

The owner keeps rewriting a file. A broker that finds another's name there watches the file for a while,
and takes over only if it does not change. No two hosts' clocks need agree.
"""

import itertools
import os
import threading
import time
from contextlib import suppress

from lwj.host.mounts import Mount
from lwj.host.processes import is_alive, pid_space
from lwj.places import LEASE_SECONDS

BEAT_SECONDS = 1.0
BEATS_TO_EXPIRE = round(LEASE_SECONDS / BEAT_SECONDS)
_LONG_ABANDONED_SECONDS = 3600
_LOCAL_LOCKS = {"nolock", "local_lock=all", "local_lock=flock", "localflock", "noflock"}
_RECORD_BYTES = 256


def locks_are_local(mount: Mount | None) -> bool:
    """Whether the file system may be shared with hosts that do not see its locks."""
    return mount is not None and (mount.kind == "fuse.sshfs" or not _LOCAL_LOCKS.isdisjoint(mount.options))


def take(path: str, name: str) -> str | None:
    """Hold the lease until this process ends, or return the name of whoever does."""
    found = _read(path)
    if found and not _is_abandoned(path, found):
        for _ in range(BEATS_TO_EXPIRE):
            time.sleep(BEAT_SECONDS)
            if (latest := _read(path)) != found and latest:
                return latest[0]
    ours = [name, str(pid_space()), str(os.getpid())]
    _write(path, ours, 0)
    time.sleep(BEAT_SECONDS)  # If two brokers write at once, the later one wins.
    if (latest := _read(path))[:3] != ours:
        return latest[0] if latest else "another broker"
    threading.Thread(target=_renew, args=(path, ours), daemon=True).start()
    return None


def _is_abandoned(path: str, record: list[str]) -> bool:
    _, space, pid, _ = record
    if space == str(pid_space()):
        return not is_alive(int(pid))
    return time.time() - os.path.getmtime(path) > _LONG_ABANDONED_SECONDS


def _renew(path: str, ours: list[str]) -> None:
    for beat in itertools.count(1):
        time.sleep(BEAT_SECONDS)
        with suppress(OSError):
            if (found := _read(path)) and found[:3] != ours:
                # This host was frozen or cut off for so long that another took over: write no more.
                os._exit(1)
            _write(path, ours, beat)


def _read(path: str) -> list[str]:
    """The name, pid space, pid and beat. Opening anew makes NFS ask the server."""
    with suppress(FileNotFoundError), open(path, errors="replace") as file:
        record = file.read(_RECORD_BYTES).rstrip().split("\n")
        if len(record) == 4 and record[2].isdecimal():
            return record
    return []


def _write(path: str, ours: list[str], beat: int) -> None:
    """Overwrite the record at a fixed length, which works on a full disk."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
        file.write("\n".join([*ours, str(beat)]).ljust(_RECORD_BYTES))
        file.flush()
        os.fsync(file.fileno())
