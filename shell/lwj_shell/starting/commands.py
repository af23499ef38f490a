"""Finding a command as a shell would, and saying why one could not be run. The current folder counts."""

from __future__ import annotations

import errno
import os
from collections.abc import Mapping
from contextlib import suppress

from lwj.errors import LwjError, quoted
from lwj.places import DEFAULT_PATH

NOT_FOUND, NOT_RUNNABLE = 127, 126
_DEFAULT_PATH = os.fsencode(DEFAULT_PATH)
_SHORTAGES = {
    errno.EAGAIN: "raise ulimit -u or run fewer tasks",
    errno.EMFILE: "raise ulimit -n or run fewer tasks",
    errno.ENFILE: "run fewer tasks",
    errno.ENOMEM: "run fewer tasks",
}


class StartError(LwjError):
    def __init__(self, message: str, exit_code: int | None = None) -> None:
        super().__init__(message)
        self.exit_code = exit_code


def find(command: str, environ: Mapping[bytes, bytes]) -> bytes:
    """The file to run. One that is not executable is the last resort, so that the spawn says so."""
    name = os.fsencode(command)
    if b"/" in name:
        return name
    paths = [(folder or b".") + b"/" + name for folder in environ.get(b"PATH", _DEFAULT_PATH).split(b":")]
    for mode in (os.X_OK, os.F_OK):
        for path in paths:
            if os.access(path, mode) and not os.path.isdir(path):
                return path
    remedy = "check its name and PATH"
    if os.path.isfile(name):
        remedy = f"for the file in this folder, say {quoted(f'./{command}')}"
    elif command.partition("=")[0].isidentifier() and "=" in command:
        remedy = "to set a variable, put env before it"
    elif " " in command:
        remedy = "give its words apart, or put sh -c before it"
    raise StartError(f"{quoted(command)}: command not found; {remedy}", NOT_FOUND)


def is_script(path: bytes) -> bool:
    """Whether a file that the kernel would not run is text, which shells hand to /bin/sh."""
    with open(path, "rb") as file:
        return b"\0" not in file.readline(256)


def explain(error: OSError) -> str:
    remedy = _SHORTAGES.get(error.errno or 0)
    return f"{error.strerror}; {remedy}" if remedy else str(error.strerror)


def spawn_failure(command: str, path: bytes, error: OSError) -> StartError:
    if error.errno in _SHORTAGES:
        return StartError(f"cannot start {quoted(command)}: {explain(error)}")
    if error.errno == errno.EACCES and os.path.isfile(path) and not os.stat(path).st_mode & 0o111:
        remedy = "chmod +x it, or put its interpreter before it"
        return StartError(f"cannot run {quoted(command)}: {error.strerror}; {remedy}", NOT_RUNNABLE)
    if error.errno != errno.ENOENT:
        return StartError(f"cannot run {quoted(command)}: {error.strerror}", NOT_RUNNABLE)
    if os.path.exists(path):
        with suppress(OSError), open(path, "rb") as file:
            if file.readline(256).endswith(b"\r\n"):
                return StartError(
                    f"{quoted(command)} has Windows line endings; save it with Unix ones", NOT_FOUND
                )
        return StartError(f"{quoted(command)}: its interpreter is missing; check its #! line", NOT_FOUND)
    return StartError(f"{quoted(command)}: No such file or directory", NOT_FOUND)
