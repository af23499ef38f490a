"""Reading what tasks write."""

import fcntl
import mmap
import os
from collections.abc import Callable
from functools import partial

from lwj_shell.loop import Loop

CHUNK = 1 << 20
_PLAIN_PIPE = 1 << 16
_MOST_WIDE_PIPES = 16  # Linux gives a user's new pipes two pages each once the others hold 64 MiB.
_WATCH_DELAY = 0.004
_MOST_LAST_READS = 64  # A process that has escaped from the job might write for ever.


def _nothing(*_: object) -> None:
    pass


class Target:
    """Where a job's output goes from one rank."""

    full = False  # A write still succeeds, but the caller should wait for `on_room`.
    on_room: Callable[[], object] = _nothing
    on_failure: Callable[[str], object] = _nothing  # The job cannot go on, for this reason.
    errors: list[str]

    def start(self) -> None:
        """Make the job's output files. Raises `LwjError`."""
        raise NotImplementedError

    def write(self, kind: int, task: int, data: bytes | memoryview) -> None:
        """Take a record; `data` is valid during the call only."""
        raise NotImplementedError

    def finish(self, note: str | None, done: Callable[[], object]) -> None:
        """There is no more. The job's files are to end with the note."""
        raise NotImplementedError


class Pump:
    """What all jobs' output pipes share.

    A job that nobody follows is watched only after a few milliseconds. One that has ended by then
    has cost no epoll call and no iteration of the loop, and its pipes have kept what it wrote.
    """

    def __init__(self, loop: Loop) -> None:
        self.loop = loop
        # It starts on a page. Some AMD CPUs copy several times slower to where malloc would put it.
        self.buffer = memoryview(mmap.mmap(-1, CHUNK, mmap.MAP_PRIVATE))
        self.wide_pipes: set[int] = set()
        self._young: list[OutputPipes] = []
        self._grown: list[OutputPipes] = []

    def watch(self, output_pipes: "OutputPipes", *, at_once: bool) -> None:
        if at_once:
            self.loop.defer(output_pipes.begin)
            return
        if not (self._young or self._grown):
            self.loop.call_later(_WATCH_DELAY, self._age)
        self._young.append(output_pipes)

    def widen(self, fd: int) -> None:
        """Give a busy pipe more room, so that its bytes take fewer calls."""
        if fd not in self.wide_pipes and len(self.wide_pipes) < _MOST_WIDE_PIPES:
            self.wide_pipes.add(fd)
            try:
                fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, CHUNK)
            except OSError:  # The system allows less, and that works too.
                pass

    def _age(self) -> None:
        for output_pipes in self._grown:
            if output_pipes.sources:
                output_pipes.begin()
        self._grown, self._young = self._young, []
        if self._grown:
            self.loop.call_later(_WATCH_DELAY, self._age)


class OutputPipes:
    """The read ends of one job's stdout and stderr."""

    observer: Callable[[memoryview], object] | None = None  # Sees the output, except that of a busy pipe.
    _watched = False

    def __init__(self, pump: Pump, target: Target) -> None:
        self.sources: dict[int, tuple[int, int]] = {}  # A record's kind and task, by open descriptor.
        self._pump = pump
        self._target = target
        self._in_mid_line: set[int] = set()

    def add(self, fd: int, kind: int, task: int) -> None:
        """Every pipe comes before `begin`, which the pump calls only after the spawn."""
        self.sources[fd] = (kind, task)
        os.set_blocking(fd, False)

    def begin(self) -> None:
        """Watch the pipes that need it. Of a wide job, many tasks have ended when the last is spawned."""
        if not self._watched:
            for fd in list(self.sources):
                if not self._target.full:
                    self._read(fd)
            self._resume()

    def drain(self) -> None:
        """Take what is there, whether or not the target is full, and close."""
        for fd in list(self.sources):
            reads = 1
            while self._read(fd) and reads < _MOST_LAST_READS:
                reads += 1
            if fd in self.sources:
                self._close(fd)

    def _resume(self) -> None:
        if self._watched:
            return
        if self._target.full:
            self._target.on_room = self._resume
            return
        self._watched = True
        for fd in self.sources:
            self._pump.loop.add_reader(fd, partial(self._on_readable, fd))

    def _on_readable(self, fd: int) -> None:
        self._read(fd)
        if self._target.full:
            self._watched = False
            self._target.on_room = self._resume
            for each in self.sources:
                self._pump.loop.remove_reader(each)

    def _read(self, fd: int) -> int:
        """Pass on one chunk, or close a pipe that is at its end. Returns the chunk's length."""
        buffer = self._pump.buffer
        try:
            count = os.readv(fd, (buffer,))
        except BlockingIOError:
            return 0
        except OSError:  # This is how a terminal ends.
            count = 0
        if not count:
            self._close(fd)
            return 0
        if count == _PLAIN_PIPE:  # First, so that the task can go on meanwhile.
            self._pump.widen(fd)
        self._target.write(*self.sources[fd], buffer[:count])
        if self.observer and count < _PLAIN_PIPE:
            self.observer(buffer[:count])
        if buffer[count - 1] == ord("\n"):
            self._in_mid_line.discard(fd)
        else:
            self._in_mid_line.add(fd)
        return count

    def _close(self, fd: int) -> None:
        kind, task = self.sources.pop(fd)
        if self._watched:
            self._pump.loop.remove_reader(fd)
        self._pump.wide_pipes.discard(fd)
        os.close(fd)
        if fd in self._in_mid_line:
            self._in_mid_line.remove(fd)
            self._target.write(kind, task, b"")
