"""The spool, where a job's output is kept: its format, and how to read and remove one.

A spool is a sequence of records: a header (kind, task, length), then that many bytes just as the task
wrote them. An offset into that sequence is all the state that a reader has.

A short sequence lies in the job's slot of a pack. One that outgrows that is copied to the file `ID`, which
counts from when it is not empty. A long one goes on in segments, `ID.more/OFFSET`, the oldest of which the
writer deletes to keep to its limit; `ID` stays. A record never spans two files, and none is ever rewritten,
so readers need no lock.
"""

from __future__ import annotations

import os
from _struct import Struct

from lwj.output import packs

STDOUT, STDERR = 1, 2
NOTE = 3  # A line of lwj's own, which says that output is missing here, and why.

HEADER = Struct("<BII")  # A record with no bytes ends a last line that has no newline.

_BLOCK = 1 << 16
_PIECE = 1 << 18  # Small enough to stay in the CPU's cache while it is labelled.


class Sink:
    """Whatever takes the records of a spool."""

    def write(self, kind: int, task: int, data: bytes) -> None:
        raise NotImplementedError

    def copy(self, kind: int, task: int, fd: int, position: int, length: int) -> None:
        """Take a long record where it lies. A sink that need not see the bytes can do better."""
        for start in range(0, length, _PIECE):
            self.write(kind, task, os.pread(fd, min(_PIECE, length - start), position + start))

    def flush(self) -> None:
        """There is no more."""


def note(text: str) -> tuple[int, int, bytes]:
    """The record that marks a gap."""
    return NOTE, 0, f"lwj: {text}\n".encode()


def text_of_note(data: bytes) -> str:
    return data.decode(errors="replace").removeprefix("lwj: ").rstrip()


def folder_in(state_dir: str) -> str:
    return f"{state_dir}/spool"


def path_of(folder: str, job_id: int) -> str:
    return f"{folder}/{job_id}"


def segment_path(path: str, start: int) -> str:
    return f"{path}.more/{start}" if start else path


def segment_starts(path: str) -> list[int]:
    """The offsets at which the files after the first one start, in order."""
    try:
        return sorted(int(name) for name in os.listdir(f"{path}.more") if name.isdigit())
    except FileNotFoundError:
        return []


def has_file(path: str) -> bool:
    """Whether the spool has outgrown its slot."""
    try:
        return os.stat(path).st_size > 0
    except FileNotFoundError:
        return False


def job_ids(folder: str) -> set[int]:
    """The jobs that have a spool."""
    found = set()
    for name in os.listdir(folder) if os.path.isdir(folder) else ():
        first, is_pack, _ = name.partition("-")
        if first.isdecimal() and is_pack:
            found |= {
                job_id for job_id in packs.ids_beside(int(first)) if packs.read(path_of(folder, job_id))
            }
        elif first.isdecimal():
            found.add(int(first))
    return found


def size(path: str) -> int:
    """The offset of the spool's end."""
    if not has_file(path):
        return len(packs.read(path))
    while True:
        start = max(segment_starts(path), default=0)
        try:
            return start + os.stat(segment_path(path, start)).st_size
        except FileNotFoundError:
            if not start:
                return 0


def read(path: str, offset: int, stop: int, sink: Sink) -> int:
    """Give `sink` the whole records that start from `offset` and before `stop`; return the next offset."""
    if not has_file(path):
        return _read_slot(packs.read(path), offset, stop, sink)
    starts = [0, *segment_starts(path)]
    for start, following in zip(starts, [*starts[1:], None], strict=True):
        if following is not None and following <= offset:
            continue
        offset = start + _read_file(segment_path(path, start), offset - start, stop - start, sink)
        if following is None or offset >= stop:
            break
        if offset < following:
            sink.write(*note(f"{following - offset} bytes of output are left out here ([output] limit)"))
            offset = following
    return offset


def _read_slot(records: bytes, position: int, stop: int, sink: Sink) -> int:
    while position < stop and (body := position + HEADER.size) <= len(records):
        kind, task, length = HEADER.unpack_from(records, position)
        if body + length > len(records) or not STDOUT <= kind <= NOTE:  # Torn by a power cut.
            break
        position = body + length
        sink.write(kind, task, records[body:position])
    return position


def _read_file(path: str, position: int, stop: int, sink: Sink) -> int:
    try:
        fd = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return position
    try:
        end = os.fstat(fd).st_size
        block, block_start = b"", position
        while position < stop and (body := position + HEADER.size) <= end:
            if body > block_start + len(block):
                block, block_start = os.pread(fd, _BLOCK, position), position
                if len(block) < HEADER.size:  # The writer took back a record that did not fit on the disk.
                    break
            kind, task, length = HEADER.unpack_from(block, position - block_start)
            if body + length > end or not STDOUT <= kind <= NOTE:  # Being written, or torn by a crash.
                break
            position = body + length
            if position <= block_start + len(block):
                sink.write(kind, task, block[body - block_start : position - block_start])
            else:
                sink.copy(kind, task, fd, body, length)
        return position
    finally:
        os.close(fd)


def remove(path: str) -> None:
    """Delete a spool, if there is one. Its pack stays."""
    try:
        os.unlink(path)
        for name in os.listdir(f"{path}.more"):
            os.unlink(f"{path}.more/{name}")
        os.rmdir(f"{path}.more")
    except FileNotFoundError:
        pass
    packs.erase(path)


def viewpoint() -> list[object]:
    """The host and namespaces that a process must share with the broker to read spools itself.

    Another host's cache of a shared file system may lag, a container may see other files under the same
    names, and the shell watches a reader by its process id.
    """
    return [os.uname().nodename, *(os.readlink(f"/proc/self/ns/{name}") for name in ("mnt", "pid"))]
