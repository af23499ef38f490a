"""Forwarding this process's stdin to a job."""

from __future__ import annotations

import _signal
import errno
import os
import time

from lwj.attached import background_calls
from lwj.client import Client
from lwj.errors import LwjError, quoted
from lwj.job.input_routes import STDIN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

_CHUNK = 1 << 20


def has_input() -> bool:
    """Whether stdin is anything but closed or the null device, which the tasks can open themselves."""
    try:
        return not os.path.samestat(os.fstat(0), os.stat(os.devnull))
    except OSError:
        return False


def refuse_as_output(request: Mapping[str, Any]) -> None:
    """The job shell checks the files that a job reads, but it cannot see this process's stdin."""
    for name in filter(None, map(request.get, ("output", "error"))):
        if os.path.isfile(name) and has_input() and os.path.samestat(os.stat(name), os.fstat(0)):
            raise LwjError(f"the output file {quoted(name)} is also the standard input; name another file")


def is_wanted(job: Mapping[str, Any]) -> bool:
    """Whether any task of the job may read what a client sends."""
    return bool(job.get("stdin")) and _reads_stdin(job)


def _reads_stdin(job: Mapping[str, Any]) -> bool:
    routes = job.get("input.config")
    return routes is None or any(route["src"] == STDIN for route in routes)


def start(uri: str, job_id: int) -> None:
    background_calls.start(lambda: _forward(uri, job_id))


def _forward(uri: str, job_id: int) -> None:
    from lwj.attached.pipes import widen

    # In the background, reading the terminal then fails, where it would have stopped the whole process.
    _signal.pthread_sigmask(_signal.SIG_BLOCK, [_signal.SIGTTIN])
    data = _read()
    body = {"id": job_id, "writer": os.urandom(8)}
    serial = 1
    with Client(uri) as client:
        while client.call("stdio.input", body | {"serial": serial, "data": data}, repeatable=True) and data:
            if serial == 1:
                widen(0)
            serial, data = serial + 1, _read()


def _read() -> bytes:
    while True:
        try:
            return os.read(0, _CHUNK)
        except BlockingIOError:
            import select

            select.select([0], [], [])
        except OSError as error:
            if error.errno != errno.EIO or not os.isatty(0):
                return b""
            time.sleep(0.2)
