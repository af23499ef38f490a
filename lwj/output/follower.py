"""Reading a job's output and following its states, for every kind of client.

    follower = Follower(connect(), job_id)
    streams = Streams(write_stdout, write_stderr, ntasks=follower.job["ntasks"])
    follower.run(streams)

The broker only says when there is more. A client that can see a spool's file reads it itself. Otherwise the
records come in the broker's reply. Either way it resumes at its offset after the broker has been restarted.
"""

from __future__ import annotations

import os

from lwj import wire
from lwj.client import DisconnectedError, refusal
from lwj.output import spool
from lwj.output.lines import Lines

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from lwj.client import Client
    from lwj.output.lines import Write

_STRIDE = 16 << 20  # How much is read before the writer hears that it need not be kept.


class Streams(spool.Sink):
    """Records become a stdout and a stderr in which tasks' lines do not mix."""

    def __init__(self, stdout: Write, stderr: Write, *, ntasks: int, label: bool = False) -> None:
        self.gap: str | None = None  # The first note of missing output. A reader must not ignore it.
        self._note = stderr
        self._lines = {
            spool.STDOUT: Lines(stdout, shared=ntasks > 1, label=label),
            spool.STDERR: Lines(stderr, shared=ntasks > 1, label=label),
        }

    def write(self, kind: int, task: int, data: bytes) -> None:
        if kind == spool.NOTE:
            self.flush()  # Bytes are missing here, so what is held has no continuation.
            self._note([data])
            self.gap = self.gap or spool.text_of_note(data)
        else:
            self._lines[kind].feed(kind, task, data)

    def flush(self) -> None:
        for lines in self._lines.values():
            lines.flush()


class Follower:
    """Follows one job to its end. `job` holds its latest fields by key, less the environment.

    An `attached` follower gets every byte, and past the spool's limit the job waits for it. Without
    `output` only states are followed. Either give the follower a connection of its own, or leave the
    connection alone until it is `done` or closed.
    """

    def __init__(
        self,
        client: Client,
        job_id: int | None = None,
        *,
        submission: dict[str, Any] | None = None,
        output: bool = True,
        attached: bool = False,
        stride: int = _STRIDE,
    ) -> None:
        """Given the body of a `submission` in place of an id, submit and follow in one commit.

        A step reads about `stride` bytes at most.
        """
        self._stride = stride
        self._last_reply: dict[str, Any] | None = None  # While the spool that it points to is being read.
        self.offset = 0
        self._client = client
        # Two hosts may have the same name, and their first namespaces have the same numbers.
        viewpoint = None if client.host else spool.viewpoint()
        self._reader = {"name": os.urandom(8), "viewpoint": viewpoint, "pid": os.getpid()}
        self._attached = attached
        self._wants_output = output
        self._states_tag: int | None = None
        self._read_tag: int | None = None
        first = self._open({"submission": submission} if job_id is None else {"id": job_id})
        self.job: dict[str, Any] = first["job"]
        self.id: int = first["id"]
        self.warnings: list[str] = first["warnings"]
        self._ask_for_more()

    @property
    def done(self) -> bool:
        return self._states_tag is None and self._read_tag is None and self._last_reply is None

    def fileno(self) -> int:
        """For an event loop: call `step(sink, 0)` until it is false, at first and whenever this is readable.

        The number may change when the broker restarts.
        """
        return self._client.fileno()

    def step(self, sink: spool.Sink, timeout: float | None = None) -> bool:
        """Take one change of state or one stretch of output. False if none came in time, or all is done."""
        if self._last_reply is not None:
            self._take_of_last(self._last_reply, sink)
            return True
        try:
            if self.done or (frame := self._next_frame(timeout)) is None:
                return False
            self._handle(frame, sink)
        except DisconnectedError:
            self._client.reconnect()
            self.job = self._open({"id": self.id})["job"]
            self._ask_for_more()
        return True

    def run(self, sink: spool.Sink) -> None:
        """Follow to the job's end."""
        while self.step(sink):
            pass

    def replay(self, sink: spool.Sink) -> None:
        """Give `sink` what has been spooled so far; for a follower without `output`."""
        for _ in self.replay_in_stretches(sink):
            pass

    def replay_in_stretches(self, sink: spool.Sink) -> Iterator[bool]:
        """As `replay`, but it yields true after each stretch."""
        body = {"id": self.id, "reader": self._reader, "wait": False}
        reply = self._client.call("stdio.read", body | {"offset": self.offset}, repeatable=True)
        size = reply["size"]
        while self._take(reply, sink, min(size, self.offset + self._stride)) and self.offset < size:
            yield True
            reply = self._client.call("stdio.read", body | {"offset": self.offset}, repeatable=True)
        sink.flush()
        yield True

    def go_on(self) -> None:
        """Follow the output too, from where a replay has stopped; for a follower without `output`."""
        self._wants_output = True
        self._ask_for_more()

    def mark_seen(self) -> None:
        """Call this when all that was read has been shown. `lwj start` keeps output that has not."""
        if self.job.get("outcome"):
            self._client.call("stdio.seen", {"id": self.id}, repeatable=True)

    def close(self) -> None:
        """Stop following. Closing the connection does so too."""
        for tag in (self._read_tag, self._states_tag):
            if tag is not None:
                self._client.hang_up(tag)
        self._states_tag = self._read_tag = self._last_reply = None

    def _open(self, which: dict[str, Any]) -> Any:
        body = which | {"reader": self._reader, "attached": self._attached, "offset": self.offset}
        while True:
            try:
                stream = self._client.stream("stdio.follow", body)
                self._states_tag = stream.tag
                return next(iter(stream))
            except DisconnectedError:
                self._client.reconnect()

    def _ask_for_more(self) -> None:
        if self._wants_output:
            body = {"id": self.id, "reader": self._reader, "offset": self.offset, "wait": True}
            self._read_tag = self._client.send("stdio.read", body)

    def _next_frame(self, timeout: float | None) -> wire.Frame | None:
        while (frame := self._client.take()) is None:
            if timeout is not None:
                import select

                poller = select.poll()
                poller.register(self._client, select.POLLIN)
                if not poller.poll(timeout * 1000):
                    break
            self._client.read()
        return frame

    def _handle(self, frame: wire.Frame, sink: spool.Sink) -> None:
        kind, tag, payload = frame
        if tag not in (self._states_tag, self._read_tag):
            return
        if kind == wire.ERROR:
            raise refusal(payload)
        if tag == self._read_tag:
            self._read_tag = None
            if payload["last"]:
                self._wants_output = False
                self._take_of_last(payload, sink)
            else:
                self._take(payload, sink, self.offset + self._stride)
                self._ask_for_more()
        elif kind == wire.ITEM:
            self.job = payload["job"]
        else:
            self._states_tag = None

    def _take_of_last(self, reply: dict[str, Any], sink: spool.Sink) -> None:
        stop = self.offset + self._stride
        self._take(reply, sink, stop)
        self._last_reply = reply if "path" in reply and self.offset >= stop else None
        if self._last_reply is None:
            sink.flush()

    def _take(self, reply: dict[str, Any], sink: spool.Sink, stop: int) -> bool:
        """Pass on the records that a reply holds or points to. Returns whether there were any."""
        before = self.offset
        if "path" in reply:
            self.offset = spool.read(reply["path"], before, stop, sink)
        else:
            for record in reply["records"]:
                sink.write(*record)
            self.offset = reply["offset"]
        return self.offset > before
