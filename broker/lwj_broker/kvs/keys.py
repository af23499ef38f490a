"""Keys, the paths that they spell, and what can stand at a path."""

import os
from errno import EINVAL, ENAMETOOLONG
from typing import TypeAlias

from lwj import limits
from lwj.errors import LwjError, quoted
from lwj_broker.storage.store import to_blob

Path: TypeAlias = tuple[str, ...]
Directory: TypeAlias = "dict[str, Entry]"
# A value, a link's target or a directory. A directory that has not been listed is {}.
Entry: TypeAlias = "bytes | str | Directory"


def parse_key(key: str) -> Path:
    """The names in `key`. As with slashes in a file's path, repeated and outer dots mean nothing."""
    if not key:
        raise LwjError("a key cannot be empty: the root is '.'", EINVAL)
    path = tuple(name for name in key.split(".") if name)
    check_path(path)
    return path


def check_path(path: Path) -> None:
    key = ".".join(path)
    if len(path) > limits.KEY_DEPTH:
        problem = f"has {len(path)} names; the limit is {limits.KEY_DEPTH}"
    elif (size := len(to_blob(key))) > limits.KEY_BYTES:
        problem = f"has {size} bytes; the limit is {limits.KEY_BYTES}"
    else:
        return
    raise LwjError(f"the key {quoted(key)} {problem}", ENAMETOOLONG)


def is_within(path: Path, directory: Path) -> bool:
    return path[: len(directory)] == directory


def refusal(key: str, code: int) -> LwjError:
    return LwjError(f"{key}: {os.strerror(code)}", code)
