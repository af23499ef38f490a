"""System calls for `flux/posix.lua` and the stat watcher. As in luaposix, 0 means success."""

import os
import signal
import stat as modes
import time
from typing import Any

__all__ = [
    "chdir",
    "clock_gettime",
    "close",
    "constants",
    "exec",
    "execp",
    "fileno",
    "getcwd",
    "getenv",
    "getpid",
    "gettimeofday",
    "kill",
    "mkdir",
    "pipe",
    "read",
    "setenv",
    "sleep",
    "stat",
    "unsetenv",
    "write",
]

_CLOCKS = {"realtime": time.CLOCK_REALTIME, "monotonic": time.CLOCK_MONOTONIC}
_STAT_FIELDS = ("dev", "ino", "mode", "nlink", "uid", "gid", "rdev", "size", "blksize", "blocks")
_STAT_TIMES = ("atime", "mtime", "ctime")
_FILE_TYPES = {
    modes.S_IFREG: "regular",
    modes.S_IFDIR: "directory",
    modes.S_IFIFO: "fifo",
    modes.S_IFSOCK: "socket",
    modes.S_IFCHR: "character device",
    modes.S_IFBLK: "block device",
}

getcwd = os.getcwd


def constants() -> dict[str, int]:
    signals = {name: int(number) for name, number in signal.Signals.__members__.items()}
    return signals | {f"CLOCK_{name.upper()}": clock for name, clock in _CLOCKS.items()}


def getenv(name: str | None = None) -> dict[str, str] | str | None:
    return dict(os.environ) if name is None else os.environ.get(name)


def setenv(name: str, value: str | None = None, overwrite: bool = True) -> int:
    if value is None:
        return unsetenv(name)
    if overwrite or name not in os.environ:
        os.environ[name] = value
    return 0


def unsetenv(name: str) -> int:
    os.environ.pop(name, None)
    return 0


def chdir(path: str) -> int:
    os.chdir(path)
    return 0


def mkdir(path: str) -> int:
    os.mkdir(path)
    return 0


def stat(path: str) -> dict[str, Any]:
    """Each field under both of the names that versions of luaposix have used: `st_size` and `size`."""
    status = os.stat(path)
    fields = {name: int(getattr(status, f"st_{name}")) for name in _STAT_FIELDS + _STAT_TIMES}
    return {
        **fields,
        **{f"st_{name}": value for name, value in fields.items()},
        "st_ctime_nsec": status.st_ctime_ns % 10**9,
        "mode": modes.filemode(status.st_mode)[1:],
        "type": _FILE_TYPES.get(modes.S_IFMT(status.st_mode), "?"),
    }


def getpid() -> dict[str, int]:
    names = ("pid", "ppid", "pgrp", "uid", "euid", "gid", "egid")
    return {name: getattr(os, f"get{name}")() for name in names}


def pipe() -> tuple[int, int]:
    return os.pipe2(0)  # Unlike os.pipe's, these ends are inherited by commands, as in C.


def read(fd: int, count: int) -> bytes:
    return os.read(fd, count)


def write(fd: int, data: str) -> int:
    return os.write(fd, os.fsencode(data))


def close(fd: int) -> int:
    os.close(fd)
    return 0


def fileno(stream_address: str) -> int:
    """The descriptor of a Lua file, which is a C stream that shows nothing but its address."""
    import ctypes

    return int(ctypes.CDLL(None).fileno(ctypes.c_void_p(int(stream_address, 16))))


def exec(path: str, *words: str | float) -> None:
    os.execv(path, [str(word) for word in words])


def execp(command: str, *words: str | float) -> None:
    os.execvp(command, [str(word) for word in words])


def kill(pid: int, signum: int = signal.SIGTERM) -> int:
    os.kill(pid, signum)
    return 0


def sleep(seconds: float) -> int:
    time.sleep(seconds)
    return 0


def gettimeofday() -> dict[str, int]:
    seconds, microseconds = divmod(time.time_ns() // 1000, 10**6)
    return {"sec": seconds, "usec": microseconds, "tv_sec": seconds, "tv_usec": microseconds}


def clock_gettime(clock: int | str = time.CLOCK_REALTIME) -> tuple[int, int]:
    """Seconds and nanoseconds."""
    number = _CLOCKS.get(clock, time.CLOCK_REALTIME) if isinstance(clock, str) else clock
    return divmod(time.clock_gettime_ns(number), 10**9)
