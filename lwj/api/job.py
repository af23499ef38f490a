"""Jobs and arrays, as a program holds them."""

import os
import time
from collections.abc import Generator, Iterator, Sequence
from functools import cache
from typing import Any, overload

from lwj.api.connections import borrowed
from lwj.api.job_watcher import JobWatcher
from lwj.client import Body, connect
from lwj.errors import LwjError
from lwj.idset import IdSet
from lwj.job import queries, states
from lwj.job.fields import BY_KEY
from lwj.output.follower import Follower, Streams
from lwj.output.spool import Sink

_LONGEST_STEP = 86400  # Seconds; poll(2) counts milliseconds in an int.


class Job:
    """A job of the instance that was in use when this was made. `Job(7)` is the one with that id.

    Two objects for the same job are equal. `await job` does what `wait()` does, under asyncio. If that is
    cancelled, the job runs on.
    """

    id: int
    """Its number, as the commands take it."""

    def __init__(self, id: int) -> None:
        self.id = BY_KEY["id"].check(id)
        self._uri = current_uri()

    def __repr__(self) -> str:
        return f"lwj.Job({self.id})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and (self.id, self._uri) == (other.id, other._uri)

    def __hash__(self) -> int:
        return hash(self.id)

    def __await__(self) -> Generator[Any, None, int]:
        return self._wait_under_asyncio().__await__()

    @property
    def state(self) -> str:
        """Where it is in its life now, such as `submitted`, `running` or `complete`."""
        return str(self.info()["state"])

    @property
    def outcome(self) -> str | None:
        """What became of it, such as `succeeded`, `failed` or `timeout`. It is `None` until the job ends."""
        outcome: str | None = self.info()["outcome"]
        return outcome

    @property
    def params(self) -> dict[str, Any]:
        """Its values of its sweep's parameters, by name."""
        return dict(self.info()["params"] or {})

    def info(self) -> dict[str, Any]:
        """All that `lwj info --json` shows."""
        with borrowed(self._uri) as client:
            return queries.info(client, self.id)

    def wait(self, timeout: float | None = None) -> int:
        """Wait until the job has ended, and return its exit code. Past `timeout`, raise `TimeoutError`."""
        if timeout is None:
            with borrowed(self._uri) as client:
                return int(queries.wait(client, {"ids": str(self.id)})["exit_code"])
        deadline = time.monotonic() + timeout
        with connect(self._uri) as client:
            follower = Follower(client, self.id, output=False)
            while follower.job.get("exit_code") is None:
                left = max(0, deadline - time.monotonic())
                if not follower.step(Sink(), min(left, _LONGEST_STEP)) and left <= _LONGEST_STEP:
                    raise TimeoutError(f"job {self.id} is still {follower.job['state']}")
        return int(follower.job["exit_code"])

    def cancel(self) -> None:
        """End the job, whatever its state. One that runs gets SIGTERM, and later SIGKILL."""
        with borrowed(self._uri) as client:
            client.call("job.cancel", {"jobs": {"ids": self.id}}, repeatable=True)

    def output(self) -> str:
        """Wait until the job has ended, and return its stdout. Stray bytes are kept, as in file names.

        Raises `LwjError` if some of the output was not kept.
        """
        return self._read(wants_stderr=False)

    def stderr(self) -> str:
        """As `output()`, for its stderr."""
        return self._read(wants_stderr=True)

    def _read(self, *, wants_stderr: bool) -> str:
        kept = bytearray()

        def keep(pieces: list[Any]) -> None:
            kept.extend(b"".join(pieces))

        def drop(pieces: list[Any]) -> None:
            pass

        with connect(self._uri) as client:
            follower = Follower(client, self.id, attached=True)
            stdout, stderr = (drop, keep) if wants_stderr else (keep, drop)
            streams = Streams(stdout, stderr, ntasks=follower.job["ntasks"])
            follower.run(streams)
        if streams.gap:
            cause = f"the output of job {self.id} is incomplete: {streams.gap}"
            raise LwjError(f"{cause}; lwj logs {self.id} shows the rest, and output=FILE keeps all")
        return kept.decode(errors="surrogateescape")

    async def _wait_under_asyncio(self) -> int:
        import asyncio
        from concurrent.futures import Future

        ending: Future[int] = Future()
        ending.set_running_or_notify_cancel()  # So that asyncio cannot cancel it under the watcher.

        def hear(news: Body | LwjError) -> None:
            if isinstance(news, LwjError):
                ending.set_exception(news)
            elif news["outcome"]:
                ending.set_result(news["exit_code"])

        watcher = _shared_watcher(self._uri, os.getpid())
        watcher.watch(self.id, hear)
        try:
            return await asyncio.wrap_future(ending)
        finally:
            watcher.unwatch(self.id, hear)


class JobArray(Sequence[Job]):
    """The jobs of one submission, in the order of their indexes. It can be given as `after`, and awaited."""

    ids: range
    """Their numbers."""

    def __init__(self, ids: range) -> None:
        self.ids = ids
        self._uri = current_uri()

    def __repr__(self) -> str:
        return f"<lwj.JobArray {IdSet([self.ids])}>"

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Job]:
        return (job_at(self._uri, job_id) for job_id in self.ids)

    @overload
    def __getitem__(self, place: int) -> Job: ...
    @overload
    def __getitem__(self, place: slice) -> list[Job]: ...
    def __getitem__(self, place: int | slice) -> Job | list[Job]:
        if isinstance(place, slice):
            return [job_at(self._uri, job_id) for job_id in self.ids[place]]
        return job_at(self._uri, self.ids[place])

    def __await__(self) -> Generator[Any, None, int]:
        return self._wait_under_asyncio().__await__()

    def wait(self, timeout: float | None = None) -> int:
        """Wait until all have ended, and return the highest exit code. `timeout` is as for a `Job`."""
        if timeout is not None:
            deadline = time.monotonic() + timeout
            while job := self._last_open_job():
                job.wait(deadline - time.monotonic())
        with borrowed(self._uri) as client:
            return int(queries.wait(client, self._selection)["exit_code"])

    def cancel(self) -> None:
        """End all that have not ended."""
        with borrowed(self._uri) as client:
            client.call("job.cancel", {"jobs": self._selection}, repeatable=True)

    def results(self) -> list[dict[str, Any]]:
        """What `lwj results --json` shows now: for each job its `id`, `params`, `values` and `outcome`."""
        from lwj.sweeps import results

        with borrowed(self._uri) as client:
            return results.fetch(client, self._selection)

    @property
    def _selection(self) -> Body:
        return {"ids": str(IdSet([self.ids]))}

    def _last_open_job(self) -> Job | None:
        """It is the likeliest to end last."""
        body = {"jobs": {**self._selection, "state": list(states.OPEN)}, "sort": "-id", "limit": 1}
        with borrowed(self._uri) as client:
            found = client.call("job.search", body, repeatable=True)["jobs"]
        return job_at(self._uri, found[0]["id"]) if found else None

    async def _wait_under_asyncio(self) -> int:
        return max([await job for job in self])


def jobs(*, name: str | None = None, state: str | Sequence[str] | None = None) -> list[Job]:
    """The instance's jobs in the order of their ids, or those that have this name and one of these states.

    A state may also be an outcome, as in `lwj.jobs(name="tune", state=["failed", "timeout"])`.
    """
    selection: Body = {"all": True}
    if name is not None:
        selection["name"] = queries.CRITERIA["name"].check(name)
    if state is not None:
        listed = state.split(",") if isinstance(state, str) else list(state)
        selection["state"] = queries.CRITERIA["state"].check(listed)
    with borrowed() as client:
        return [Job(listing["id"]) for listing in queries.listings(client, selection)]


def current_uri() -> str:
    return os.environ.get("FLUX_URI", "")


def job_at(uri: str, job_id: int) -> Job:
    job = Job(job_id)
    job._uri = uri
    return job


@cache
def _shared_watcher(uri: str, pid: int) -> JobWatcher:
    """A forked child lacks its parent's thread."""
    return JobWatcher(uri)
