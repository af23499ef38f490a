"""Advisory locks that the instances of all users of a host share, in a folder where anybody may write.

A holder takes a read lock on one byte of an empty file, and the byte's offset says who it is. So no
file is ever written, no name outlives its holder, and one instance may hold a GPU through many
descriptors. The locks belong to the open file: each lasts until every process that has it is gone.
"""

from __future__ import annotations

import errno
import fcntl
import os
import stat
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_GPU_LOCK_PREFIX = "card-"  # Instances of every version must lock the same file.
_FLOCK = struct.Struct("hhqqi4x")
_INSTANCE_BITS = 30


def holder_id(instance: str) -> int:
    """Return the number by which this user's instance, named by any text of its own, holds locks."""
    digest = zlib.crc32(os.fsencode(instance)) % (1 << _INSTANCE_BITS)
    return os.getuid() << _INSTANCE_BITS | digest | 1


def uid_of(holder: int) -> int:
    return holder >> _INSTANCE_BITS


@contextmanager
def shared_folder(path: str) -> Iterator[int]:
    """Open the folder at `path`, making it if need be."""
    try:
        os.mkdir(path)
        made = True
    except FileExistsError:
        made = False
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if made:
            os.fchmod(folder, 0o1777)
        yield folder
    finally:
        os.close(folder)


def explain(path: str, error: OSError) -> str:
    return f"cannot be locked in {path} ({error.strerror}); repair that folder or set gpus.lock-dir"


def open_plain(folder: int, name: str) -> int:
    """Open for reading a file that another user may have made: never a link, a FIFO or a device."""
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "Not a plain file", name)
    return descriptor


def lock_gpu(folder: int, uuid: str, holder: int) -> int | None:
    """Lock a GPU and return the descriptor that holds it, or None if another holder has it."""
    descriptor = _open_gpu(folder, uuid)
    try:
        mark(descriptor, holder)
        # systemd-tmpfiles leaves a file alone, however old, if it has a lock of this other kind.
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        # Each locks before it checks, so of two that race, at most one finds itself alone.
        if all(other == holder for other in holders(descriptor, holder)):
            return os.dup(descriptor)
        return None
    finally:
        os.close(descriptor)


def gpu_holders(folder: int, uuid: str, asker: int) -> list[int]:
    """Return who holds a GPU: `asker`, another, both for an instant, or nobody."""
    descriptor = _open_gpu(folder, uuid)
    try:
        return holders(descriptor, asker)
    finally:
        os.close(descriptor)


def mark(descriptor: int, holder: int) -> None:
    fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, _FLOCK.pack(fcntl.F_RDLCK, os.SEEK_SET, holder, 1, 0))


def holders(descriptor: int, asker: int) -> list[int]:
    """Return marks that other open files have on this one: the asker's, one below it and one above."""
    found = []
    for start, length in (asker, 1), (0, asker), (asker + 1, 0):
        question = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, start, length, 0)
        kind, _, offset, _, _ = _FLOCK.unpack(fcntl.fcntl(descriptor, fcntl.F_OFD_GETLK, question))
        if kind != fcntl.F_UNLCK:
            found.append(offset)
    return found


def _open_gpu(folder: int, uuid: str) -> int:
    name = _GPU_LOCK_PREFIX + uuid.replace("/", "_")
    with suppress(FileNotFoundError):
        return open_plain(folder, name)
    with suppress(FileExistsError):
        made = os.open(name, os.O_RDONLY | os.O_CREAT | os.O_EXCL, dir_fd=folder)
        os.fchmod(made, 0o444)
        return made
    return open_plain(folder, name)
