"""The copies of a job's output that `-O` and `-E` ask for."""

import os
import stat
from collections.abc import Mapping
from typing import Any

from lwj.errors import LwjError
from lwj.job import output_names
from lwj.output.lines import Lines, write_all

# Without O_NONBLOCK, opening a FIFO would hold up the whole shell.
_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY


class Files:
    def __init__(self, job_id: int, job: Mapping[str, Any]) -> None:
        self._job_id = job_id
        self._job = job
        self._by_path: dict[str, _File] = {}
        self._by_source: dict[tuple[int, int], _File] = {}

    def open(self, tasks: range, *, afresh: bool) -> None:
        """Make these tasks' files and their folders; `afresh` empties them. Raises `LwjError`."""
        for kind, task, name, shared in output_names.expand(self._job_id, self._job, tasks):
            if name.startswith(output_names.KVS_SCHEME):
                continue
            path = os.path.join(self._job.get("cwd", ""), name)
            if path not in self._by_path:
                fd = _create(path, name, self._job.get("umask", 0o022), afresh)
                label = self._job.get(output_names.LABEL_KEY, False)
                self._by_path[path] = _File(fd, name, shared=shared, label=label)
            self._by_source[kind, task] = self._by_path[path]

    def write(self, kind: int, task: int, data: bytes) -> None:
        if file := self._by_source.get((kind, task)):
            file.lines.feed(kind, task, data)

    def errors(self) -> list[str]:
        return [
            f"output: {file.name}: {file.lost} bytes were lost: {file.loss_cause}"
            for file in self._by_path.values()
            if file.loss_cause
        ]

    def close(self) -> None:
        self._by_source.clear()
        for file in self._by_path.values():
            file.close()


class _File:
    """A failed write loses bytes, which are counted and marked in the file. The job goes on."""

    def __init__(self, fd: int, name: str, *, shared: bool, label: bool) -> None:
        self.name = name
        self.lines = Lines(self._write, shared=shared, label=label)
        self.lost = 0
        self.loss_cause = ""
        self._fd = fd
        self._marked = 0

    def close(self) -> None:
        self.lines.flush()
        try:
            os.close(self._fd)
        except OSError as error:
            self.loss_cause = os.strerror(error.errno or 0)

    def _write(self, parts: list[bytes | memoryview]) -> None:
        try:
            if self.lost > self._marked:
                mark = f"\nlwj: up to {self.lost - self._marked} bytes were lost here: {self.loss_cause}\n"
                write_all(self._fd, [mark.encode()])
                self._marked = self.lost
            write_all(self._fd, parts)
        except OSError as error:
            self.lost += sum(map(len, parts))
            self.loss_cause = os.strerror(error.errno or 0)


def _create(path: str, name: str, umask: int, afresh: bool) -> int:
    flags = _FLAGS | (os.O_TRUNC if afresh else 0)
    own_umask = os.umask(umask)
    try:
        try:
            fd = os.open(path, flags, 0o666)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            fd = os.open(path, flags, 0o666)
    except OSError as error:
        raise LwjError(f"output: {name}: {error.strerror}", error.errno or 0) from None
    finally:
        os.umask(own_umask)
    if stat.S_ISFIFO(os.fstat(fd).st_mode):
        os.close(fd)
        raise LwjError(f"output: {name} is a pipe; name a file, or pipe the output of wreckrun")
    return fd
