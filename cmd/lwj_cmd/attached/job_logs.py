"""The output of several jobs at once, each line after its job's id and parameters."""

from __future__ import annotations

import errno
import select
from functools import partial

from lwj.client import Client
from lwj.errors import LwjError, printable
from lwj.job import params, states
from lwj.output.follower import Follower, Streams
from lwj.output.lines import Lines
from lwj_cmd import terminal
from lwj_cmd.attached.last_lines import LastLines
from lwj_cmd.attached.session import AttachedSession

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

MOST_FOLLOWED = 256  # Each takes a connection. The others have their turn as these end.


class JobLogs:
    def __init__(self, prog: str, uri: str, *, label: bool, tail: int | None, follow: bool) -> None:
        self.has_met_gap = False
        self._prog = prog
        self._uri = uri
        self._label = label
        self._tail = tail
        self._follow = follow
        # Jobs share the terminal as a job's tasks do, with ids in place of the tasks' numbers.
        self._merged = {
            fd: Lines(partial(_write_parts, terminal.write, fd), shared=True, label=True)
            for fd in (terminal.STDOUT, terminal.STDERR)
        }
        self._followed: dict[Follower, tuple[Client, Streams]] = {}

    def show(self, ids: Iterator[int]) -> None:
        for job_id in ids:
            while len(self._followed) >= MOST_FOLLOWED:
                self._step()
            self._begin(job_id)
        while self._followed:
            self._step()

    def _begin(self, job_id: int) -> None:
        client = Client(self._uri)
        try:
            follower = Follower(client, job_id, output=False)
        except LwjError as error:
            client.close()
            if error.errno == errno.ENOENT:  # It has been purged since it was listed.
                return
            raise
        if own := follower.job.get("params"):
            name = f"{job_id} {printable(params.label(own))}: ".encode()
            for lines in self._merged.values():
                lines.names[job_id] = name
        sink = replay(follower, partial(self._write, job_id), label=self._label, tail=self._tail)
        if self._follow and follower.job["state"] not in states.ENDED:
            follower.go_on()
            self._followed[follower] = client, sink
        else:
            self._end(follower, client, sink)

    def _step(self) -> None:
        """One step of each job, so that a talkative one cannot hold back the rest."""
        stepped = [follower.step(sink, 0) for follower, (_, sink) in self._followed.items()]
        ended = [follower for follower in self._followed if follower.done]
        for follower in ended:
            self._end(follower, *self._followed.pop(follower))
        if not (ended or any(stepped)):
            poller = select.poll()
            for follower in self._followed:
                poller.register(follower, select.POLLIN)
            poller.poll()

    def _write(self, job_id: int, data: bytes, fd: int) -> None:
        if data:
            self._merged[fd].feed(fd, job_id, data)

    def _end(self, follower: Follower, client: Client, sink: Streams) -> None:
        self.has_met_gap |= sink.gap is not None
        for fd, lines in self._merged.items():
            lines.feed(fd, follower.id, b"")
            lines.names.pop(follower.id, None)
        if self._tail is None:
            follower.mark_seen()
        client.close()
        AttachedSession(self._prog, follower).explain()


def replay(
    follower: Follower, write: Callable[[bytes, int], object], *, label: bool, tail: int | None
) -> Streams:
    """Write the job's output so far, or its `tail`. Returns the sink for what is to come."""
    last_lines = None if tail is None else LastLines(tail, write)
    stdout, stderr = (
        partial(_write_parts, last_lines.write if last_lines else write, fd)
        for fd in (terminal.STDOUT, terminal.STDERR)
    )
    sink = Streams(stdout, stderr, ntasks=follower.job["ntasks"], label=label)
    follower.replay(sink)
    if last_lines:
        last_lines.release()
    return sink


def _write_parts(write: Callable[[bytes, int], object], fd: int, parts: list[bytes | memoryview]) -> None:
    write(b"".join(parts), fd)
