"""Free space on the store's disk: checking it, and reserving some."""

import errno
import os
import resource
from contextlib import suppress

from lwj_broker.storage.store_file import log_of

MARGIN = 256 << 10  # With less than this free, a disk counts as full.
RESERVE = 16 << 20
_UNLIMITED = 1 << 62


def shortage(path: str, size: int, *, thorough: bool) -> OSError | None:
    """Why the store at `path` could not grow by `size` bytes. Only a `thorough` check sees a quota."""
    try:
        if _free_bytes(path) < size + MARGIN:
            return _error(errno.ENOSPC)
        if (largest := _largest_file()) != _UNLIMITED and os.path.getsize(path) + size + MARGIN > largest:
            return _error(errno.EFBIG)
        if thorough:
            _try_to_take(f"{path}.probe", size + 1)
    except OSError as error:
        if error.errno not in (errno.EMFILE, errno.ENFILE):  # Those say nothing about the disk.
            return error
    return None


def reserve(path: str) -> int:
    """Lengthen the store's log ahead of need, and return its length.

    SQLite ignores what follows the last commit, and writes over it. So results and cancellations can be saved
    there after others have filled the disk.
    """
    log = log_of(path)
    with suppress(OSError):
        _allocate(log, min(RESERVE, _free_bytes(path) // 4, _largest_file()), os.O_RDWR)
    return os.path.getsize(log) if os.path.exists(log) else 0


def keep_ballast(path: str) -> None:
    """Hold the room by which the store's file may have to grow, when its log is folded in on a full disk."""
    if not os.path.exists(ballast := _ballast_of(path)):
        with suppress(OSError):
            _allocate(ballast, min(RESERVE // 2, _free_bytes(path) // 4), os.O_RDWR | os.O_CREAT)


def drop_ballast(path: str) -> bool:
    """Returns whether there was any."""
    try:
        os.unlink(_ballast_of(path))
    except OSError:
        return False
    return True


def _ballast_of(path: str) -> str:
    return f"{path}.ballast"


def _free_bytes(path: str) -> int:
    disk = os.statvfs(path)
    if not disk.f_blocks:  # Some file systems do not tell.
        return _UNLIMITED
    return (disk.f_bavail if os.geteuid() else disk.f_bfree) * disk.f_frsize


def _largest_file() -> int:
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    return _UNLIMITED if limit == resource.RLIM_INFINITY else limit


def _try_to_take(path: str, size: int) -> None:
    try:
        _allocate(path, size, os.O_RDWR | os.O_CREAT)
    finally:
        with suppress(OSError):
            os.unlink(path)


def _allocate(path: str, size: int, flags: int) -> None:
    fd = os.open(path, flags, 0o600)
    try:
        os.posix_fallocate(fd, 0, size)
    except OSError as error:
        if error.errno not in (errno.EOPNOTSUPP, errno.EINVAL):
            raise
    finally:
        os.close(fd)  # NFS reports a quota as late as this.


def _error(number: int) -> OSError:
    return OSError(number, os.strerror(number))
