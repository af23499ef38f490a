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
            output_pipes.resume()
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
            output_pipes.resume()
        self._grown, self._young = self._young, []
        if self._grown:
            self.loop.call_later(_WATCH_DELAY, self._age)


class OutputPipes:
    """The read ends of one job's stdout and stderr."""

    observer: Callable[[memoryview], object] | None = None  # Sees the output, except that of a busy pipe.

    def __init__(self, pump: Pump, target: Target) -> None:
        self._pump = pump
        self._target = target
        self._sources: dict[int, tuple[int, int]] = {}  # A record's kind and task, by descriptor.
        self._in_mid_line: set[int] = set()
        self._watched = False

    def add(self, fd: int, kind: int, task: int) -> None:
        self._sources[fd] = (kind, task)
        os.set_blocking(fd, False)
        if self._watched:
            self._pump.loop.add_reader(fd, partial(self._on_readable, fd))

    def resume(self) -> None:
        if self._target.full:
            self._pause()
        elif not self._watched:
            self._watched = True
            for fd in self._sources:
                self._pump.loop.add_reader(fd, partial(self._on_readable, fd))

    def drain(self) -> None:
        """Take what is there, whether or not the target is full, and close."""
        for fd in list(self._sources):
            for _ in range(_MOST_LAST_READS):
                if not self._read(fd):
                    break
            self._close(fd)

    def _on_readable(self, fd: int) -> None:
        count = self._read(fd)
        if count == 0:
            self._close(fd)
        elif count == _PLAIN_PIPE:
            self._pump.widen(fd)
        if self._target.full:
            self._pause()

    def _pause(self) -> None:
        self._watched = False
        self._target.on_room = self.resume
        for fd in self._sources:
            self._pump.loop.remove_reader(fd)

    def _read(self, fd: int) -> int | None:
        """Pass on one chunk. Returns its length: 0 at the end, None if there is nothing yet."""
        buffer = self._pump.buffer
        try:
            count = os.readv(fd, (buffer,))
        except BlockingIOError:
            return None
        except OSError:  # This is how a terminal ends.
            return 0
        if count:
            self._target.write(*self._sources[fd], buffer[:count])
            if self.observer and count < _PLAIN_PIPE:
                self.observer(buffer[:count])
            if buffer[count - 1] == ord("\n"):
                self._in_mid_line.discard(fd)
            else:
                self._in_mid_line.add(fd)
        return count

    def _close(self, fd: int) -> None:
        kind, task = self._sources.pop(fd)
        if self._watched:
            self._pump.loop.remove_reader(fd)
        self._pump.wide_pipes.discard(fd)
        os.close(fd)
        if fd in self._in_mid_line:
            self._in_mid_line.remove(fd)
            self._target.write(kind, task, b"")
