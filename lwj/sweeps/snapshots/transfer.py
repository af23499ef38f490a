"""Carrying a snapshot to a host that lacks it. Its job shell runs this: `transfer URI JOB FOLDER`.

The broker gives the manifest, and then the files' contents as one stream, a piece at a time.
"""

import os
import shutil
import sys
from bisect import bisect
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate

from lwj.client import Client
from lwj.errors import LwjError, quoted
from lwj.sweeps.snapshots import store
from lwj.sweeps.snapshots.store import File, Manifest

_MANIFEST = -1  # As an offset.
_PIECE_BYTES = 1 << 20
_PIECE_FILES = 500  # Other clients wait while they are read.


def read(folder: str, offset: int) -> bytes:
    """The manifest, or the piece of the stream that starts at `offset`."""
    try:
        if offset <= _MANIFEST:
            return store.manifest_path(folder).read_bytes()
        files, starts = _layout(folder)
        piece, first = bytearray(), bisect(starts, offset) - 1
        for file, start in zip(files[first : first + _PIECE_FILES], starts[first:], strict=False):
            skipped = offset + len(piece) - start
            wanted = min(file.size - skipped, _PIECE_BYTES - len(piece))
            with open(store.original(folder, file), "rb") as opened:
                # A file that has been cut short keeps its place, and then fails its check.
                piece += os.pread(opened.fileno(), wanted, skipped).ljust(wanted)
            if len(piece) == _PIECE_BYTES:
                break
        return bytes(piece)
    except OSError as error:
        raise LwjError(f"cannot read {quoted(error.filename)}: {error.strerror}", error.errno or 0) from None


@lru_cache(4)
def _layout(folder: str) -> tuple[list[File], list[int]]:
    files = Manifest.unpack(store.manifest_path(folder).read_bytes()).files
    return files, [0, *accumulate(file.size for file in files)]


def fetch(client: Client, job_id: int, folder: str) -> None:
    """Make `folder` a copy of the job's snapshot. It appears whole, or not at all."""

    def ask(offset: int) -> bytes:
        return bytes(client.call("snapshot.read", {"id": job_id, "offset": offset}, repeatable=True))

    def files() -> Iterator[tuple[File, bytes]]:
        received, offset = bytearray(), 0
        for file in manifest.files:
            while len(received) < file.size:
                received += (piece := ask(offset))
                offset += len(piece)
            data = bytes(received[: file.size])
            del received[: file.size]
            if store.digest(data) != file.digest:
                raise LwjError(f"{quoted(file.path)} has been changed since it was frozen; submit anew")
            yield file, data

    source = client.call("snapshot.source", repeatable=True)
    _purge_copies(client, source)
    manifest = Manifest.unpack(ask(_MANIFEST))
    # Without the link to a folder that this host lacks, a job can make that folder.
    links = {path: to for path, to in manifest.links.items() if not os.path.isabs(to) or os.path.exists(to)}
    holder, name = os.path.split(folder)
    draft = f"{holder}.{os.urandom(4).hex()}"
    store.create(os.path.join(draft, name), manifest.start, manifest.folders, files(), links, source)
    try:
        os.rename(draft, holder)
    except OSError:  # Another shell of this host has been quicker.
        shutil.rmtree(draft)


def _purge_copies(client: Client, source: str) -> None:
    """Remove this host's copies of the snapshots that the instance has purged, unless a job wrote in them."""
    copies = store.copies_from(source)  # First, so that one which arrives meanwhile is not taken for purged.
    kept = set(client.call("snapshot.names", repeatable=True))
    store.purge([folder for folder in copies if store.name_of(folder) not in kept], force=False)


def main(uri: str, job_id: str, folder: str) -> str | None:
    try:
        with Client(uri) as client:
            fetch(client, int(job_id), folder)
    except (LwjError, OSError) as error:
        return str(error)
    return None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
