"""Snapshots on disk. Under their root:

contents/DIGEST     each distinct file once, read-only
NAME/.manifest      what the snapshot was made of
NAME/PROJECT/       its working folder, whose files are hard links to the contents
"""

import hashlib
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from lwj import places, wire
from lwj.sweeps.snapshots.scan import BYTECODE

ROOT_VARIABLE = "LWJ_SNAPSHOT_DIR"
_MANIFEST = ".manifest"
_CONTENTS = "contents"
_SOURCE_ENDINGS = (".py", ".pyi", ".sh", ".c", ".cc", ".cpp", ".cu", ".h", ".hpp", ".jl", ".R", ".gitignore")


class File(NamedTuple):
    path: str
    size: int
    digest: str
    is_executable: bool
    is_committed: bool

    @property
    def mode(self) -> int:
        return 0o555 if self.is_executable else 0o444


class Manifest(NamedTuple):
    """Paths count from the working folder."""

    start: str  # Where its jobs start.
    folders: list[str]
    files: list[File]
    links: dict[str, str]
    source: str  # Of a copy, the instance from which it was fetched.

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        start, folders, files, links, source = wire.unpack(packed)
        return cls(start, folders, list(map(File._make, files)), links, source)


def root() -> str:
    return os.path.realpath(os.environ.get(ROOT_VARIABLE) or os.path.join(places.state_root(), "snapshots"))


def new_folder(project_root: str) -> str:
    """A name for a working folder. It needs no quotes, since it may be put into a shell line."""
    project = re.sub(r"^\.|^$|[^\w.-]", "_", os.path.basename(project_root))
    return os.path.join(root(), f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}", project)


def name_of(folder: str) -> str:
    """It is the same on every host. The draft of a copy has a suffix."""
    return Path(folder).parent.stem


def manifest_path(folder: str) -> Path:
    return Path(folder).with_name(_MANIFEST)


def create(
    folder: str,
    start: str,
    folders: list[str],
    files: Iterable[tuple[File, bytes]],
    links: dict[str, str],
    source: str = "",
) -> None:
    """Raises `OSError`."""
    contents = _contents(folder)
    os.makedirs(contents.parent, 0o700, exist_ok=True)
    contents.mkdir(0o700, exist_ok=True)
    try:
        for path in ("", *folders):
            os.makedirs(os.path.join(folder, path))
        stored = [_add(contents, Path(folder), *file) for file in files]
        for path, target in links.items():
            os.symlink(target, os.path.join(folder, path))
        manifest_path(folder).write_bytes(wire.pack(Manifest(start, folders, stored, links, source)))
    except BaseException:
        shutil.rmtree(os.path.dirname(folder), ignore_errors=True)
        raise


def copies_from(source: str) -> list[str]:
    """The working folders of the snapshots that this host has fetched from there."""
    copies = []
    for path in Path(root()).glob(f"*/{_MANIFEST}"):
        with suppress(OSError, ValueError):
            if Manifest.unpack(path.read_bytes()).source == source:
                copies += [str(folder) for folder in path.parent.iterdir() if folder != path][:1]
    return copies


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def purge(folders: list[str], *, force: bool) -> list[str]:
    """Remove these, and the contents that no other snapshot has. Returns those that are still there.

    One in which a job has written stays, unless `force` is given.
    """
    for folder in folders:
        with suppress(OSError, ValueError):
            manifest = Manifest.unpack(manifest_path(folder).read_bytes())  # Or else it is no snapshot.
            if force or not any(_written(Path(folder), manifest)):
                shutil.rmtree(os.path.dirname(folder))
    for contents in set(map(_contents, folders)):
        for file in contents.glob("?" * len(digest(b"")) + "-???"):
            with suppress(OSError):
                if file.stat().st_nlink == 1:
                    file.unlink()
    return [folder for folder in folders if os.path.isdir(folder)]


def original(folder: str, file: File) -> Path:
    """Where to read a file as it was frozen. A job may have replaced the one in its working folder."""
    stored = _stored(_contents(folder), file)
    return stored if stored.exists() else Path(folder, file.path)


def _contents(folder: str) -> Path:
    return Path(folder).parent.parent / _CONTENTS


def _stored(contents: Path, file: File) -> Path:
    return contents / f"{file.digest}-{file.mode:o}"


def _add(contents: Path, folder: Path, file: File, data: bytes) -> File:
    stored, own = _stored(contents, file), folder / file.path
    # Permissions do not stop root, so it shares only source code. Any other file may be a job's output.
    is_shared = os.geteuid() != 0 or (file.is_committed and file.path.endswith(_SOURCE_ENDINGS))
    with suppress(OSError):
        if is_shared and stored.read_bytes() == data:  # Root may have written to it.
            os.link(stored, own)
            return file
    own.write_bytes(data)
    own.chmod(file.mode)
    if is_shared:
        with suppress(OSError):  # On a file system without hard links, each snapshot has a copy.
            stored.unlink(missing_ok=True)
            os.link(own, stored)
    return file


def _written(folder: Path, manifest: Manifest) -> Iterator[Path]:
    """The files and links that are new, or differ."""
    files = {folder / file.path: file for file in manifest.files}
    links = {folder / path: target for path, target in manifest.links.items()}
    ahead = [folder.parent]
    while ahead:
        for path in ahead.pop().iterdir():
            if path.is_symlink():
                if links.get(path) != os.readlink(path):
                    yield path
            elif path.is_dir():
                ahead += [path] * (path.name != BYTECODE)
            elif file := files.get(path):
                if path.stat().st_size != file.size or digest(path.read_bytes()) != file.digest:
                    yield path
            elif path != manifest_path(str(folder)):
                yield path
