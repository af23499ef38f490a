"""Where the output of a step's tasks goes: to srun's own streams, or to the files that its options name."""

import os
import sys
from collections.abc import Callable
from functools import partial

from lwj.errors import LwjError, quoted
from lwj.output import spool
from lwj.output.lines import Lines, write_all
from lwj_slurm import patterns
from lwj_slurm.jobs import Job
from lwj_slurm.options import Given
from lwj_slurm.submitting.prelude import is_append_mode

_OWN_STREAMS = {spool.STDOUT: 1, spool.STDERR: 2}


class StepOutput(spool.Sink):
    def __init__(self, given: Given, look_at_step: Callable[[], Job]) -> None:
        """The step is looked at once it has been placed, and only if a file's name may depend on it."""
        self._given = given
        self._look_at_step = look_at_step
        self._flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        self._flags |= 0 if given.read("open-mode", is_append_mode) else os.O_TRUNC
        self._is_open = False
        self._by_place: dict[str | int, Lines] = {}
        self._by_source: dict[tuple[int, int], Lines] = {}

    def open(self) -> None:
        """Make the files, which are there even if the tasks write nothing."""
        if self._is_open:
            return
        self._is_open = True
        step = self._look_at_step()
        output = self._given.get("output", "all")
        names = {spool.STDOUT: output, spool.STDERR: self._given.get("error", output)}
        of_step = step.job.pattern_values() | {"J": step.raw_id, "s": step.step}
        nodes = [node for node, tasks in enumerate(step.layout) for _ in range(tasks)]
        is_shared = len(nodes) > 1 and "unbuffered" not in self._given
        for task, node in enumerate(nodes):
            known = of_step | {"t": task, "n": node, "N": step.hosts[node]}
            for kind, name in names.items():
                if name in ("all", str(task)):
                    self._by_source[kind, task] = self._lines(_OWN_STREAMS[kind], is_shared=is_shared)
                elif not (name.isdecimal() or name == "none"):
                    path = os.path.join(step.listing["cwd"], patterns.expand(name, known))
                    self._by_source[kind, task] = self._lines(path, is_shared=is_shared and "%t" not in name)

    def write(self, kind: int, task: int, data: bytes) -> None:
        self.open()
        if kind == spool.NOTE:
            print(f"srun: error: {spool.text_of_note(data)}", file=sys.stderr)
        elif lines := self._by_source.get((kind, task)):
            lines.feed(kind, task, data)

    def flush(self) -> None:
        for lines in self._by_place.values():
            lines.flush()

    def _lines(self, place: str | int, *, is_shared: bool) -> Lines:
        if place not in self._by_place:
            write = partial(write_all, place) if isinstance(place, int) else self._file(place)
            self._by_place[place] = Lines(write, shared=is_shared, label="label" in self._given)
        return self._by_place[place]

    def _file(self, path: str) -> Callable[[list[bytes | memoryview]], None]:
        """It is open only while it is written, since there may be more tasks than descriptors."""

        def write(parts: list[bytes | memoryview], flags: int = self._flags & ~os.O_TRUNC) -> None:
            try:
                if not parts:
                    os.makedirs(os.path.dirname(path), exist_ok=True)
                with open(os.open(path, flags, 0o666), "wb") as file:
                    file.writelines(parts)
            except OSError as error:
                raise LwjError(f"cannot write {quoted(path)}: {error.strerror}; name another file") from None

        write([], self._flags)
        return write
