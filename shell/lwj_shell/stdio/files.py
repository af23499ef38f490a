"""Which file each of a job's streams is copied to, as `-O` and `-E` ask."""

import math
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from lwj.errors import LwjError
from lwj.job import output_names, templates
from lwj.job.input_routes import STDIN
from lwj.output import spool
from lwj_shell.stdio.output_file import OutputFile


class Files:
    def __init__(
        self, job_id: int, job: Mapping[str, Any], of_all_jobs: Callable[[], Iterable[OutputFile]]
    ) -> None:
        self._job_id = job_id
        self._job = job
        self._of_all_jobs = of_all_jobs
        self._folder = job.get("submit-dir") or job.get("cwd", "")
        self._by_path: dict[str, OutputFile] = {}
        self._by_source: dict[tuple[int, int], OutputFile] = {}

    def __iter__(self) -> Iterator[OutputFile]:
        return iter(self._by_path.values())

    def open(self, tasks: range, *, afresh: bool) -> None:
        """Make these tasks' files and their folders; `afresh` empties old ones. Raises `LwjError`."""
        job = self._job
        empties = afresh and not job.get("append-output")
        for kind, task, name, shared in output_names.expand(self._job_id, job, tasks):
            if name.startswith(output_names.KVS_SCHEME):
                continue
            path = os.path.join(self._folder, name)
            if path not in self._by_path:
                if os.access(path, os.F_OK):
                    self._refuse_old(path, name, empties)
                label = job.get(output_names.LABEL_KEY, False)
                file = OutputFile(self._create(path, name), name, shared=shared, label=label)
                self._by_path[path] = file
                self._claim(file, job.get("create-time", math.inf) if empties else -math.inf)
            self._by_source[kind, task] = self._by_path[path]

    def write(self, kind: int, task: int, data: bytes) -> None:
        if file := self._by_source.get((kind, task)):
            file.lines.feed(kind, task, data)
        elif kind == spool.NOTE:
            for file in self:
                file.mark_gap(spool.text_of_note(data))

    def errors(self) -> list[str]:
        return [error for file in self._by_path.values() if (error := file.error)]

    def close(self, note: str | None) -> None:
        """The note ends the files that take stderr, or all of them if none does."""
        if note:
            with_stderr = {file for (kind, _), file in self._by_source.items() if kind == spool.STDERR}
            for file in with_stderr or self:
                file.close(f"lwj: job {self._job_id}: {note}")
        self._by_source.clear()
        for file in self._by_path.values():
            file.close(None)

    def _claim(self, file: OutputFile, empty_if_before: float) -> None:
        try:
            is_alone = file.claim(empty_if_before)
        except OSError as error:
            raise LwjError(f"output: {file.name}: {error.strerror}", error.errno or 0) from None
        if not is_alone:
            for same in filter(file.is_same, self._of_all_jobs()):
                same.lines.shared = True

    def _refuse_old(self, path: str, name: str, empties: bool) -> None:
        """A name that exists may be a pipe, or the job's input."""
        found = _status(path)
        if found and stat.S_ISFIFO(found.st_mode):
            raise LwjError(f"output: {name} is a pipe; name a file, or pipe the output of wreckrun")
        if found is None or not stat.S_ISREG(found.st_mode):
            return
        sources = (route["src"] for route in self._job.get("input.config", ()) if route["src"] != STDIN)
        if self._any_names(sources, found):
            raise LwjError(f"output: {name} is also the job's input; name another file")
        if empties and found.st_size and self._any_names(templates.command_line(self._job), found):
            cause = f"output: {name} would be emptied, but the command names it too"
            raise LwjError(f"{cause}; name another file, or remove this one first")

    def _any_names(self, names: Iterable[str], file: os.stat_result) -> bool:
        found = (_status(os.path.join(self._folder, name)) for name in names)
        return any(os.path.samestat(each, file) for each in found if each)

    def _create(self, path: str, name: str) -> int:
        # Without O_NONBLOCK, opening a FIFO would hold up the whole shell.
        flags = os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY
        own_umask = os.umask(self._job.get("umask", 0o022))
        try:
            try:
                return os.open(path, flags, 0o666)
            except FileNotFoundError:
                if path.startswith(os.path.join(self._folder, "")) and not os.path.isdir(self._folder):
                    raise LwjError(f"output: {name}: the job's folder {self._folder} is gone") from None
                os.makedirs(os.path.dirname(path), exist_ok=True)
                return os.open(path, flags, 0o666)
        except OSError as error:
            raise LwjError(f"output: {name}: {error.strerror}", error.errno or 0) from None
        finally:
            os.umask(own_umask)


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except OSError:
        return None
