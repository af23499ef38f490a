"""One job's streams on one rank: which descriptors each task starts with."""

from __future__ import annotations

import os
import stat
import termios
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lwj.errors import LwjError
from lwj.idset import IdSet
from lwj.job.input_routes import EVERY_TASK, STDIN
from lwj.output import spool
from lwj_shell.loop import Loop
from lwj_shell.stdio.output_pipes import OutputPipes, Pump, Target
from lwj_shell.stdio.stdin_pipes import StdinPipes

FileAction = tuple[Any, ...]

_OUTPUTS = ((spool.STDOUT, 1), (spool.STDERR, 2))  # Each kind of record, and its descriptor in a task.


class RankStdio:
    """What the streams of all jobs on a rank share."""

    def __init__(self, loop: Loop, rank: int, report: Callable[[Any], object]) -> None:
        self.loop = loop
        self.rank = rank
        self.report = report
        self.pump = Pump(loop)
        self.null = os.open(os.devnull, os.O_RDONLY)
        self.jobs: dict[int, JobStdio] = {}


class JobStdio:
    # What most jobs never change.
    stdin_pipes: StdinPipes | None = None
    errors: Sequence[str] = ()  # What could not be written, once the job has finished.
    _sources: dict[int, str] | None = None  # What each task reads, if anything; None if all read stdin.
    _terminals: tuple[int, ...] = ()

    def __init__(
        self,
        stdio: RankStdio,
        job_id: int,
        attempt: int,
        job: Mapping[str, Any],
        tasks: range,
        target: Target,
    ) -> None:
        self.target = target
        self.output_pipes = OutputPipes(stdio.pump, target)
        self._stdio = stdio
        self._job_id = job_id
        self._job = job
        self._task_ends: list[int] = []
        if "input.config" in job:
            self._sources = _sources(job["input.config"], tasks)
        if job.get("stdin") and attempt == 1:  # An earlier attempt has used the input up.
            self.stdin_pipes = StdinPipes(stdio.loop, stdio.report, stdio.rank, job_id)

    def start(self) -> None:
        """Raises `LwjError` if one of the job's files cannot be used."""
        try:
            for path in set(self._sources.values()) - {STDIN} if self._sources else ():
                os.close(self._open_input(path))
        finally:  # The output files are to tell of a failure too.
            self.target.start()

    def file_actions(self, task: int) -> list[FileAction]:
        """For `posix_spawn` with `setsid`. Call `spawned` afterwards, even if this or the spawn failed."""
        if self._job.get("pty"):
            return self._terminal_actions(task)
        stdin = self._input(task) if self._sources or self.stdin_pipes else self._stdio.null
        actions = [(os.POSIX_SPAWN_DUP2, stdin, 0)]
        for kind, number in _OUTPUTS:
            ours, theirs = os.pipe()
            self._task_ends.append(theirs)
            self.output_pipes.add(ours, kind, task)
            actions.append((os.POSIX_SPAWN_DUP2, theirs, number))
        return actions

    def spawned(self) -> None:
        while self._task_ends:
            os.close(self._task_ends.pop())

    def resize(self, rows: int, columns: int) -> None:
        for terminal in self._terminals:
            termios.tcsetwinsize(terminal, (rows, columns))

    def finish(self, note: str | None, done: Callable[[], object]) -> None:
        """Take what the job's processes left behind, and call `done` once it is spooled."""
        self.output_pipes.drain()
        if self.stdin_pipes:
            self.stdin_pipes.close()
        for terminal in self._terminals:
            os.close(terminal)
        self._terminals = ()

        def spooled() -> None:
            self.errors = self.target.errors
            del self._stdio.jobs[self._job_id]
            done()

        self.target.finish(note, spooled)

    def _input(self, task: int) -> int:
        source = STDIN if self._sources is None else self._sources.get(task)
        if source == STDIN and self.stdin_pipes:
            theirs, ours = os.pipe()
            self.stdin_pipes.add(ours)
        elif source is not None and source != STDIN:
            theirs = self._open_input(source)
        else:
            return self._stdio.null
        self._task_ends.append(theirs)
        return theirs

    def _open_input(self, path: str) -> int:
        whole_path = os.path.join(self._job["cwd"], path)
        try:
            # A FIFO reads as empty until its writer comes, and waiting would hold up the whole shell.
            if stat.S_ISFIFO(os.stat(whole_path).st_mode):
                raise LwjError(f"input: {path} is a pipe; name a file, or give it to wreckrun as its stdin")
            fd = os.open(whole_path, os.O_NONBLOCK | os.O_NOCTTY)
        except OSError as error:
            raise LwjError(f"input: {path}: {error.strerror}", error.errno or 0) from None
        os.set_blocking(fd, True)
        return fd

    def _terminal_actions(self, task: int) -> list[FileAction]:
        ours, theirs = os.openpty()
        self._terminals += (ours,)
        self._task_ends.append(theirs)
        self.resize(self._job.get("terminal-rows", 24), self._job.get("terminal-columns", 80))
        self.output_pipes.add(os.dup(ours), spool.STDOUT, task)
        if self.stdin_pipes:
            self.stdin_pipes.add(os.dup(ours), terminal=True)
        return [
            # The first terminal that a session's leader opens becomes its controlling one.
            (os.POSIX_SPAWN_OPEN, 0, os.ttyname(theirs), os.O_RDWR, 0),
            (os.POSIX_SPAWN_DUP2, 0, 1),
            (os.POSIX_SPAWN_DUP2, 0, 2),
        ]


def _sources(routes: Sequence[Mapping[str, str]], tasks: range) -> dict[int, str]:
    sources: dict[int, str] = {}
    for route in routes:
        readers = tasks if route["dst"] == EVERY_TASK else IdSet.parse(route["dst"])
        for task in tasks:
            if task in readers:
                sources.setdefault(task, route["src"])
    return sources
