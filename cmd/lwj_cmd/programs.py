"""Starting a user's CMD as a shell would, for the commands that run one outside any job."""

import errno
import os
import signal

from lwj.errors import quoted
from lwj_cmd.terminal import warn

_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


def spawn(argv: list[str], environ: dict[str, str]) -> int:
    """Returns the child's pid. Raises `OSError`."""
    try:
        return os.posix_spawnp(_program(argv), argv, environ, setsigmask=(), setsigdef=_IGNORED_BY_PYTHON)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        return spawn(_as_script(argv), environ)


def become(prog: str, argv: list[str]) -> int:
    """Replace this process. It returns, with a shell's code, only if that fails."""
    for number in _IGNORED_BY_PYTHON:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(_program(argv), argv)
    except OSError as error:
        if error.errno == errno.ENOEXEC:
            return become(prog, _as_script(argv))
        return report_failure(prog, argv, error)


def report_failure(prog: str, argv: list[str], error: OSError) -> int:
    """Say why it did not start, and return a shell's code for that."""
    is_missing = error.errno == errno.ENOENT
    remedy = "check its name and PATH" if is_missing else "check that it is a program that you may run"
    warn(f"{prog}: cannot run {quoted(argv[0])}: {error.strerror}; {remedy}")
    return 127 if is_missing else 126


def _program(argv: list[str]) -> str:
    if not argv[0]:  # As an unset "$PYTHON" leaves it. Python would raise ValueError.
        raise OSError(errno.ENOENT, os.strerror(errno.ENOENT))
    return argv[0]


def _as_script(argv: list[str]) -> list[str]:
    """For a file without `#!`."""
    return ["/bin/sh", "-c", '"$@"', "sh", *argv]
