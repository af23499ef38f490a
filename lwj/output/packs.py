"""Packs: files that hold the small spools of 64 jobs each, such as `0-63`.

A job's id says where its slot is, so there is no index, and shells write to one pack without a lock. A slot
is a length, then that many bytes. The length is written last, so no reader or crash sees half an addition.

A `path` is that of the job's own spool file, which need not exist.
"""

from __future__ import annotations

import os

JOBS = 64
_SLOT = 1024
_LENGTH = 2
ROOM = _SLOT - _LENGTH


def ids_beside(job_id: int) -> range:
    """All the jobs of this job's pack."""
    first = job_id - job_id % JOBS
    return range(first, first + JOBS)


def read(path: str) -> bytes:
    pack, position = _place_of(path)
    try:
        fd = os.open(pack, os.O_RDONLY)
    except FileNotFoundError:
        return b""
    try:
        slot = os.pread(fd, _SLOT, position)
    finally:
        os.close(fd)
    return slot[_LENGTH : _LENGTH + int.from_bytes(slot[:_LENGTH])]


def append(path: str, data: bytes) -> bool:
    """False if the slot has no room for all of it. Raises `OSError`, and then nothing is added either."""
    pack, position = _place_of(path)
    fd = os.open(pack, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        used = int.from_bytes(os.pread(fd, _LENGTH, position))
        if used + len(data) > ROOM or os.pwrite(fd, data, position + _LENGTH + used) < len(data):
            return False
        os.pwrite(fd, (used + len(data)).to_bytes(_LENGTH), position)
        return True
    finally:
        os.close(fd)


def erase(path: str) -> None:
    pack, position = _place_of(path)
    try:
        fd = os.open(pack, os.O_RDWR)
    except FileNotFoundError:
        return
    try:
        # Writing only over what is there takes no room on a full disk.
        if used := len(os.pread(fd, _SLOT, position).rstrip(b"\0")):
            os.pwrite(fd, bytes(used), position)
    finally:
        os.close(fd)


def remove_if_empty(path: str) -> None:
    """Delete the pack if all its slots are empty. None of its jobs may be running."""
    pack, _ = _place_of(path)
    with open(pack, "rb") as file:
        is_empty = not file.read().lstrip(b"\0")
    if is_empty:
        os.unlink(pack)


def _place_of(path: str) -> tuple[str, int]:
    """The job's pack, and the position of its slot."""
    folder, _, name = path.rpartition("/")
    ids = ids_beside(int(name))
    return f"{folder}/{ids[0]}-{ids[-1]}", (int(name) - ids[0]) * _SLOT
