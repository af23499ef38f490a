"""Submitting a command, and the job that comes of it."""

import math
import os
import time
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from lwj.client import Client, connect
from lwj.errors import LwjError, nearest, quoted
from lwj.job import queries, submitter, typos, views
from lwj.job.fields import BY_KEY, JOB_OPTIONS
from lwj.output.follower import Follower, Streams
from lwj.output.spool import Sink

_LONGEST_STEP = 86400  # Seconds; poll(2) counts milliseconds in an int.
_KEYWORDS = [*(field.name for field in JOB_OPTIONS), "cwd", "environ"]
# Keywords that the command line, or the standard library, leads people to try.
_EXPECTED = {
    **dict.fromkeys(("array", "each"), "call lwj.submit in a loop"),
    "env": "use environ",
    "wait": "call wait() on the job",
    "max_workers": "leave it out, for as many calls run at once as the resources allow",
}


class Job:
    """A job of the instance that was in use when this was made. `Job(7)` is the one with that id."""

    def __init__(self, id: int) -> None:
        self.id: int = BY_KEY["id"].check(id)
        self._uri = os.environ.get("FLUX_URI", "")

    def __repr__(self) -> str:
        return f"lwj.Job({self.id})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and (self.id, self._uri) == (other.id, other._uri)

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def outcome(self) -> str | None:
        """`succeeded`, `failed`, `cancelled`, `timeout`, `out-of-memory` or `lost`; `None` until it ends."""
        outcome: str | None = self.info()["outcome"]
        return outcome

    def info(self) -> dict[str, Any]:
        """All that `lwj info --json` shows."""
        with connect(self._uri) as client:
            return queries.info(client, self.id)

    def wait(self, timeout: float | None = None) -> int:
        """Wait until the job has ended, and return its exit code. Past `timeout`, raise `TimeoutError`."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        with connect(self._uri) as client:
            follower = Follower(client, self.id, output=False)
            while follower.job.get("exit_code") is None:
                left = max(0, deadline - time.monotonic())
                if not follower.step(Sink(), min(left, _LONGEST_STEP)) and left <= _LONGEST_STEP:
                    raise TimeoutError(f"job {self.id} is still {follower.job['state']}")
        return int(follower.job["exit_code"])

    def cancel(self) -> None:
        """End the job, whatever its state. One that runs gets SIGTERM, and later SIGKILL."""
        with connect(self._uri) as client:
            client.call("job.cancel", {"jobs": {"ids": self.id}}, repeatable=True)

    def output(self) -> str:
        """Wait until the job has ended, and return its stdout. Stray bytes are kept, as in file names.

        Raises `LwjError` if some of the output was not kept.
        """
        stdout = bytearray()

        def keep(pieces: list[Any]) -> None:
            stdout.extend(b"".join(pieces))

        with connect(self._uri) as client:
            follower = Follower(client, self.id, attached=True)
            streams = Streams(keep, lambda _: None, ntasks=follower.job["ntasks"])
            follower.run(streams)
        if streams.gap:
            cause = f"the output of job {self.id} is incomplete: {streams.gap}"
            raise LwjError(f"{cause}; lwj logs {self.id} shows the rest, and output=FILE keeps all")
        return stdout.decode(errors="surrogateescape")


def submit(command: Sequence[str | os.PathLike[str]], /, **options: object) -> Job:
    """Queue a command, given as a list of words.

    The keywords are the job options of `lwj submit`, with underscores, and `cwd` and `environ`. Raises
    `LwjError` if the job is refused.
    """
    if isinstance(command, str | bytes):
        raise LwjError(f"the command {quoted(command)} is one string; give a list, such as ['sh', '-c', ...]")
    with connect() as client:
        return Job(send(client, request_for(command, options, client.uri)))


def request_for(command: Sequence[object], options: Mapping[str, object], uri: str) -> dict[str, Any]:
    for name in options:
        if name not in _KEYWORDS:
            raise LwjError(f"there is no job option {quoted(name)}; {_remedy(name)}")
    given = views.check_request({name: _plain(value) for name, value in options.items()})
    request = submitter.build_request(given, BY_KEY["cmdline"].check(_plain(command)), uri=uri)
    typos.check(request, uri=uri)
    return request


def _remedy(name: str) -> str:
    if meant := next((field.name for field in JOB_OPTIONS if name in field.mistakes), None):
        return f"use {meant}"
    return _EXPECTED.get(name) or nearest(name, _KEYWORDS, "lwj submit --help lists them")


def send(client: Client, request: Mapping[str, Any]) -> int:
    reply = submitter.submit(client, {**request, "awaited": True})
    for warning in reply["warnings"]:
        warnings.warn(warning, stacklevel=3)
    return int(reply["first"])


def _plain(value: object) -> object:
    """Paths and jobs stand for their text and their ids."""
    if isinstance(value, Job):
        return value.id
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value
