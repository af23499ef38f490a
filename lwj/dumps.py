"""A dump: a tar file of the store and the spooled output, laid out as in a state folder."""

import os
import re
import shutil
import tarfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import IO

from lwj.errors import quoted
from lwj.output import spool

_SPOOL = os.path.basename(spool.folder_in(""))
_SPOOL_FILE = re.compile(rf"{_SPOOL}/[0-9]+(\.more/[0-9]+)?")
_END = "end-of-dump"  # A tar file that was cut between two members looks whole.


def write(target: IO[bytes], store_files: Sequence[str], spool_folder: str, *, compress: bool) -> None:
    with tarfile.open(fileobj=target, mode="w|gz" if compress else "w|") as archive:
        for path in store_files:
            _add(archive, path, os.path.basename(path))
        for path in _files_below(spool_folder):
            if _SPOOL_FILE.fullmatch(name := f"{_SPOOL}/{os.path.relpath(path, spool_folder)}"):
                with suppress(FileNotFoundError):  # Its job has been purged, or has passed its limit.
                    _add(archive, path, name)
        archive.addfile(tarfile.TarInfo(_END))


def unpack(source: IO[bytes], folder: str, store_files: Collection[str]) -> None:
    """Take only plain files with a store's or a spool's names, so that nothing lands outside `folder`."""
    os.mkdir(spool.folder_in(folder), 0o700)
    with tarfile.open(fileobj=source, mode="r|*") as archive:
        for member in archive:
            if member.name == _END:
                return
            if not (member.isfile() and (member.name in store_files or _SPOOL_FILE.fullmatch(member.name))):
                raise tarfile.ReadError(f"it holds {quoted(member.name)}")
            path = f"{folder}/{member.name}"
            os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
            content = archive.extractfile(member)
            assert content
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                shutil.copyfileobj(content, file)
    raise tarfile.ReadError("its end is missing")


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
    with open(path, "rb") as file:
        status, member = os.fstat(file.fileno()), tarfile.TarInfo(name)
        member.size, member.mtime, member.mode = status.st_size, int(status.st_mtime), 0o600
        archive.addfile(member, _Padded(file))
