"""A dump: a tar file of the store and the spooled output, laid out as in a state folder."""

import gzip
import os
import re
import tarfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from io import BufferedReader, BytesIO
from typing import IO

from lwj.errors import quoted
from lwj.output import spool

_SPOOL = os.path.basename(spool.folder_in(""))
_SPOOL_FILE = re.compile(rf"{_SPOOL}/[0-9]+(\.more/[0-9]+|-[0-9]+)?")
# The last member holds a checksum of the others' contents, for tar has none. Before lwj 0.2.0 it was empty.
_END = "end-of-dump"
_GZIP_MAGIC = b"\x1f\x8b"
_CHUNK = 1 << 20
# What `unpack` raises for a file that is damaged, or no dump.
DAMAGE = (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile)


class _Checksum:
    def __init__(self) -> None:
        self._crc = 0

    def add(self, data: bytes) -> bytes:
        self._crc = zlib.crc32(data, self._crc)
        return data

    def __bytes__(self) -> bytes:
        return b"crc32 %08x\n" % self._crc


def write(target: IO[bytes], store_files: Sequence[str], spool_folder: str, *, compress: bool) -> None:
    checksum = _Checksum()
    with tarfile.open(fileobj=target, mode="w|gz" if compress else "w|") as archive:
        for path in store_files:
            _add(archive, path, os.path.basename(path), checksum)
        for path in _files_below(spool_folder):
            if _SPOOL_FILE.fullmatch(name := f"{_SPOOL}/{os.path.relpath(path, spool_folder)}"):
                with suppress(FileNotFoundError):  # Its job has been purged, or has passed its limit.
                    _add(archive, path, name, checksum)
        end = tarfile.TarInfo(_END)
        end.size = len(bytes(checksum))
        archive.addfile(end, BytesIO(bytes(checksum)))


def unpack(source: BufferedReader, folder: str, store_files: Collection[str]) -> None:
    """Take only plain files with a store's or a spool's names, so that nothing lands outside `folder`."""
    if not source.peek(len(_GZIP_MAGIC)).startswith(_GZIP_MAGIC):
        _unpack_tar(source, folder, store_files)
        return
    # tarfile would unzip it too, but never looks at gzip's checksum, which comes at the very end.
    with gzip.open(source) as unzipped:
        _unpack_tar(unzipped, folder, store_files)
        while unzipped.read(_CHUNK):
            pass


def _unpack_tar(source: BufferedReader | gzip.GzipFile, folder: str, store_files: Collection[str]) -> None:
    os.mkdir(spool.folder_in(folder), 0o700)
    checksum = _Checksum()
    with tarfile.open(fileobj=source, mode="r|*") as archive:
        for member in archive:
            is_ours = member.name in (*store_files, _END) or _SPOOL_FILE.fullmatch(member.name)
            if not (member.isfile() and is_ours):
                raise tarfile.ReadError(f"it holds {quoted(member.name)}")
            content = archive.extractfile(member)
            assert content
            if member.name == _END:
                if content.read(_CHUNK) not in (bytes(checksum), b""):
                    raise tarfile.ReadError("its checksum is wrong")
                return
            path = f"{folder}/{member.name}"
            os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                while chunk := content.read(_CHUNK):
                    file.write(checksum.add(chunk))
    raise tarfile.ReadError("its end is missing")


def _files_below(folder: str) -> Iterator[str]:
    for parent, _, names in os.walk(folder):
        yield from (f"{parent}/{name}" for name in names)


class _Padded:
    """A file that may get shorter while it is copied. Readers of a log or a spool stop at zeros."""

    def __init__(self, file: IO[bytes], checksum: _Checksum) -> None:
        self._file = file
        self._checksum = checksum

    def read(self, size: int = -1, /) -> bytes:
        return self._checksum.add(self._file.read(size).ljust(size, b"\0"))


def _add(archive: tarfile.TarFile, path: str, name: str, checksum: _Checksum) -> None:
    with open(path, "rb") as file:
        status, member = os.fstat(file.fileno()), tarfile.TarInfo(name)
        member.size, member.mtime, member.mode = status.st_size, int(status.st_mtime), 0o600
        archive.addfile(member, _Padded(file, checksum))
