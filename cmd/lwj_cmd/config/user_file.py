"""Editing the user's file of settings. Its comments and its layout stay as they are."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from lwj import settings_paths, textfile
from lwj.errors import LwjError, quoted

Table = MutableMapping[str, Any]


@contextmanager
def edited() -> Iterator[Table]:
    """The file's tables, which replace it in one step if they are changed without an error."""
    path = Path(settings_paths.user_file()).resolve()  # It may be a link into somebody's dotfiles.
    if path.exists() and not path.is_file():
        raise LwjError(f"{quoted(str(path))} is no plain file; point LWJ_CONFIG at one")
    path.parent.mkdir(parents=True, exist_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        _lock(folder)
        before = textfile.read(str(path)) if path.exists() else ""
        try:
            document = tomlkit.parse(before)
        except TOMLKitError as error:
            raise LwjError(f"{quoted(str(path))} is no valid TOML: {error}; correct it") from None
        yield document
        if (after := tomlkit.dumps(document)) != before:
            _replace(path, after)
    finally:
        os.close(folder)


def holds(document: Table, name: str) -> bool:
    key, dot, rest = name.partition(".")
    if not dot:
        return key in document
    return isinstance(document.get(key), MutableMapping) and holds(document[key], rest)


def table_of(document: Table, name: str) -> tuple[Table, str]:
    """The table that holds a dotted name, made if it is missing, and the name's key there."""
    *parents, key = name.split(".")
    table = document
    for parent in parents:
        if parent not in table:
            table[parent] = {}
        table = table[parent]
        if not isinstance(table, MutableMapping):
            raise LwjError(f"{quoted(parent)} is no table in your settings; remove it with lwj config unset")
    return table, key


def _lock(folder: int) -> None:
    """Two commands at once must not lose a change."""
    with suppress(OSError):  # NFS locks no folder.
        fcntl.flock(folder, fcntl.LOCK_EX)


def _replace(path: Path, text: str) -> None:
    with tempfile.TemporaryDirectory(prefix=".lwj-config.", dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        with draft.open("w", encoding="utf-8", errors="surrogateescape") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
