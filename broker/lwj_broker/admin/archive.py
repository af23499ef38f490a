"""Dumps: a tar file of the store and the spooled output, as they lie in a state folder."""

import errno
import os
import re
import shutil
import sqlite3
import tarfile
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import IO

from lwj.errors import LwjError, quoted
from lwj.output import spool
from lwj_broker.job.table import JobTable
from lwj_broker.storage import ownership, store_file
from lwj_broker.storage.store import Store

_SPOOL = os.path.basename(spool.folder_in(""))
_STORE = re.escape(store_file.FILE_NAME)
_MEMBER = re.compile(rf"{_STORE}(-wal)?|{_SPOOL}/[0-9]+(\.more/[0-9]+)?")
_END = "end-of-dump"  # A tar file that was cut between two members looks whole.


def write(target: IO[bytes], store_files: Sequence[str], spool_folder: str, *, compress: bool) -> None:
    with tarfile.open(fileobj=target, mode="w|gz" if compress else "w|") as archive:
        for path in store_files:
            _add(archive, path, os.path.basename(path))
        for path in _files_below(spool_folder):
            with suppress(FileNotFoundError):  # Its job has been purged, or has passed its limit.
                _add(archive, path, f"{_SPOOL}/{os.path.relpath(path, spool_folder)}")
        archive.addfile(tarfile.TarInfo(_END))


def restore(source: IO[bytes], name: str, state_dir: str) -> int:
    """Fill a state folder that has no store, and return the number of jobs that wait, which are now held."""
    ownership.claim_state_dir(state_dir)
    path = store_file.path_in(state_dir)
    if os.path.lexists(path):
        cause = f"{quoted(state_dir)} holds a store already"
        raise LwjError(f"{cause}; move that folder aside, or name a new one with --state-dir", errno.EEXIST)
    with tempfile.TemporaryDirectory(prefix="restoring.", dir=state_dir) as draft:
        try:
            _unpack(source, draft)
            held = _hold_waiting_jobs(draft)
        except (tarfile.TarError, EOFError, zlib.error, sqlite3.DatabaseError) as error:
            raise LwjError(f"{quoted(name)} is no whole dump ({error}); make one with lwj dump") from None
        except LwjError as error:
            raise LwjError(str(error).replace(store_file.path_in(draft), name), error.errno) from None
        store_file.set_leftovers_aside(state_dir)
        os.rename(spool.folder_in(draft), spool.folder_in(state_dir))
        os.rename(store_file.path_in(draft), path)
    store_file.sync(state_dir)
    return held


def _files_below(folder: str) -> Iterator[str]:
    for parent, _, names in os.walk(folder):
        yield from (f"{parent}/{name}" for name in names)


class _Padded:
    """A file that may get shorter while it is copied. Readers of a log or a spool stop at zeros."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def read(self, size: int = -1, /) -> bytes:
        return self._file.read(size).ljust(size, b"\0")


def _add(archive: tarfile.TarFile, path: str, name: str) -> None:
    if _MEMBER.fullmatch(name):
        with open(path, "rb") as file:
            status, member = os.fstat(file.fileno()), tarfile.TarInfo(name)
            member.size, member.mtime, member.mode = status.st_size, int(status.st_mtime), 0o600
            archive.addfile(member, _Padded(file))


def _unpack(source: IO[bytes], folder: str) -> None:
    """Only plain files with the names that a dump has, so that nothing lands outside the folder."""
    os.mkdir(spool.folder_in(folder), 0o700)
    with tarfile.open(fileobj=source, mode="r|*") as archive:
        for member in archive:
            if member.name == _END and os.path.exists(store_file.path_in(folder)):
                return
            if not (member.isfile() and _MEMBER.fullmatch(member.name)):
                raise tarfile.ReadError(f"it holds {quoted(member.name)}")
            path = f"{folder}/{member.name}"
            os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
            content = archive.extractfile(member)
            assert content
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                shutil.copyfileobj(content, file)
    raise tarfile.ReadError("its end is missing")


def _hold_waiting_jobs(folder: str) -> int:
    """They may have run since the dump was made, and a job must not run twice unasked."""
    store = Store(folder)
    (result,) = store.read("PRAGMA quick_check(1)").fetchone()
    if result != "ok":
        raise sqlite3.DatabaseError(result.splitlines()[-1])
    held = JobTable(store).hold_all()
    store.commit()
    store.close()
    if store.failure or os.path.exists(store_file.log_of(store.path)):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), os.path.dirname(folder))
    store_file.sync(store.path)
    return held
