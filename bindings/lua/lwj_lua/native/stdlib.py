"""Processes and temporary files, for `flux/host/stdlib.lua`."""

import errno
import os
import signal
from contextlib import suppress

from lwj_lua import process

__all__ = ["close", "execute", "popen", "tmpname", "wait"]

# A script may drop a pipe without closing it. Such commands are reaped when the next one starts.
_unreaped: set[int] = set()

close = os.close


def execute(command: str) -> int:
    """The wait status of a shell that ran `command`.

    Like C's `system`, this ignores the terminal's signals meanwhile, unless the script handles them.
    """
    ignored = [
        number for number in (signal.SIGINT, signal.SIGQUIT) if signal.getsignal(number) == signal.SIG_DFL
    ]
    for number in ignored:
        signal.signal(number, signal.SIG_IGN)
    try:
        pid = os.posix_spawn("/bin/sh", ["sh", "-c", command], os.environ, setsigdef=ignored)
        return os.waitpid(pid, 0)[1]
    finally:
        for number in ignored:
            signal.signal(number, signal.SIG_DFL)


def popen(command: str, mode: str) -> tuple[int, int]:
    """The pid of a shell that runs `command`, and our end of the pipe from or to it."""
    if mode not in ("r", "w"):
        raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
    for pid in list(_unreaped):
        wait(pid, os.WNOHANG)
    process.flush_files()
    reader, writer = os.pipe()
    ours, theirs, stream = (reader, writer, 1) if mode == "r" else (writer, reader, 0)
    try:
        actions = [(os.POSIX_SPAWN_DUP2, theirs, stream)]
        pid = os.posix_spawn("/bin/sh", ["sh", "-c", command], os.environ, file_actions=actions)
    except (OSError, TypeError, ValueError):
        os.close(ours)
        raise
    finally:
        os.close(theirs)
    _unreaped.add(pid)
    return pid, ours


def wait(pid: int, options: int = 0) -> None:
    with suppress(ChildProcessError):  # It is the child of the process from which this one was forked.
        if pid not in _unreaped or not os.waitpid(pid, options)[0]:
            return
    _unreaped.remove(pid)


def tmpname() -> str:
    from tempfile import mkstemp

    fd, path = mkstemp(prefix="lua_")
    os.close(fd)
    return path
