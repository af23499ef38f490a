"""What Slurm and LSF have in common: their programs, a job script, and a folder that the nodes share.

An engine job's folder holds the runner's request (`order`), its result log (`transcript`), the engine's
`log`, the `receipt` that the submitting program printed, its standard input, and `stop` once the runner is to
cancel its job. That of an allocation of workers has an `invitation` in place of a request.
"""

import errno
import fcntl
import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from lwj.engines import input_files
from lwj.engines.engine import EngineJob, Status
from lwj.engines.result_log import Splitter
from lwj.errors import LwjError, quoted
from lwj.host.allocation import ONE_JOB_VARIABLE
from lwj.isolated import python_command

ENGINE_JOB_FILE = "order"
RESULT_LOG_FILE = "transcript"
STOP_FILE = "stop"
INVITATION_FILE = "invitation"

_TIMEOUT_SECONDS = 120
_READ_BYTES = 1 << 20
_LAST_BYTES = 4096


class Spread(NamedTuple):
    """How to start one process on each node of the present allocation."""

    nodes: int
    launchers: list[list[str]]  # Each goes before a command. The first is for one node, and keeps stdio.
    end: float | None


def shared_folder(settings: Mapping[str, Any], environ: Mapping[str, str]) -> Path:
    home = environ.get("HOME") or os.path.expanduser("~")
    state = environ.get("LWJ_STATE_DIR") or f"{environ.get('XDG_STATE_HOME') or f'{home}/.local/state'}/lwj"
    chosen: str = settings["folder"] or f"{state}/engines"
    return Path(os.path.abspath(home + chosen[1:] if chosen.startswith("~/") else chosen))


def find_program(name: str, environ: Mapping[str, str]) -> str:
    if program := shutil.which(name, path=environ.get("PATH", os.defpath)):
        return program
    remedy = "run this on the cluster's login node, or load its module"
    raise LwjError(f"there is no {name} on the PATH; {remedy}", errno.ENOENT)


def run(
    argv: Sequence[str], environ: Mapping[str, str], stdin: bytes = b"", stdout: IO[bytes] | None = None
) -> subprocess.CompletedProcess[bytes]:
    program = find_program(argv[0], environ)
    try:
        return subprocess.run(
            argv,
            executable=program,
            env=environ,
            input=stdin,
            stdout=stdout or subprocess.PIPE,
            stderr=subprocess.PIPE,
            timeout=_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise LwjError(f"{argv[0]} gave no answer in {_TIMEOUT_SECONDS} s; is the cluster up?") from None
    except OSError as error:
        raise LwjError(f"cannot run {program}: {error.strerror}") from None


def output_of(argv: Sequence[str], environ: Mapping[str, str]) -> str:
    outcome = run(argv, environ)
    if outcome.returncode:
        raise complaint(outcome)
    return outcome.stdout.decode(errors="replace")


def complaint(outcome: subprocess.CompletedProcess[bytes], printed: bytes = b"") -> LwjError:
    """A program's error message, on one line."""
    lines = (outcome.stderr or outcome.stdout or printed).decode(errors="replace").splitlines()
    words = "; ".join(filter(None, map(str.strip, lines[-5:])))
    program = outcome.args[0]
    words = words or f"exit code {outcome.returncode}"
    return LwjError(words if words.startswith(program) else f"{program}: {words}")


class BatchEngine(ABC):
    cluster_variables: tuple[str, ...]
    # Under these the submitting program would hide the job's id, not return, or run something else.
    unfollowable: re.Pattern[str]
    unfollowable_variables: tuple[str, ...]
    submit_host_variables: tuple[str, ...] = ()  # The engine copies them to the nodes, where they do harm.
    test_flag: str | None = None  # With it, the submitting program only tells whether it would take the job.

    def __init__(self, engine_job: EngineJob, environ: Mapping[str, str] | None = None) -> None:
        environ = engine_job.environ if environ is None else environ
        self.environ = {k: v for k, v in environ.items() if k not in self.unfollowable_variables}
        found = [self.environ.get(name) for name in ("PATH", *self.cluster_variables)]
        self.cluster: Hashable = (engine_job.job["on"], *found)

    @abstractmethod
    def command(self, engine_job: EngineJob, folder: Path) -> list[str]:
        """The command line that submits the script on its stdin, to start in `folder` and write `log`."""

    @abstractmethod
    def id_in(self, receipt: str) -> str | None: ...

    @abstractmethod
    def poll(self, ids: Collection[str]) -> dict[str, Status]: ...

    @abstractmethod
    def cancel(self, engine_id: str) -> None: ...

    def describe(self, engine_job: EngineJob) -> str:
        command = shlex.join(self.command(engine_job, _folder(engine_job)))
        return f"{command} <<'END'\n{self._script(engine_job)}END"

    def check(self, engine_job: EngineJob) -> None:
        folder = _folder(engine_job)
        with _failing_clearly(folder):
            folder.parent.mkdir(0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder.parent).close()
        program, *arguments = self.command(engine_job, folder)
        find_program(program, self.environ)
        if self.test_flag:
            script = os.fsencode(self._script(engine_job))
            outcome = run([program, self.test_flag, *arguments], self.environ, script)
            if outcome.returncode:
                raise complaint(outcome)

    def submit(self, engine_job: EngineJob) -> str:
        folder = _folder(engine_job)
        with _receipt(folder) as receipt:
            if known := self.id_in(receipt.read().decode(errors="replace")):
                return known
            if engine_job.is_for_workers:
                (folder / INVITATION_FILE).touch(0o600)
                (folder / INVITATION_FILE).write_text(engine_job.invitation)
            else:
                (folder / ENGINE_JOB_FILE).write_text(json.dumps(engine_job.for_runner()))
            script = os.fsencode(self._script(engine_job))
            outcome = run(self.command(engine_job, folder), self.environ, script, receipt)
            receipt.seek(0)
            printed = receipt.read()
        if engine_id := self.id_in(printed.decode(errors="replace")):
            return engine_id
        raise complaint(outcome, printed)

    def recover(self, engine_job: EngineJob) -> str | None:
        with _receipt(_folder(engine_job)) as receipt:
            return self.id_in(receipt.read().decode(errors="replace"))

    def ask_to_stop(self, engine_job: EngineJob) -> bool:
        try:
            (_folder(engine_job) / STOP_FILE).touch()
        except OSError:
            return False
        return True

    def send_input(self, engine_job: EngineJob, number: int, data: bytes) -> bool:
        try:
            return input_files.put(_folder(engine_job), number, data)
        except OSError as error:
            raise LwjError(f"cannot write to {_folder(engine_job)}: {error.strerror}") from None

    def reader(self, engine_job: EngineJob) -> "_Tail":
        return _Tail(_folder(engine_job) / RESULT_LOG_FILE)

    def last_words(self, engine_job: EngineJob) -> str:
        folder = _folder(engine_job)
        try:
            with open(folder / "log", "rb") as log:
                log.seek(max(0, os.fstat(log.fileno()).st_size - _LAST_BYTES))
                return log.read().decode(errors="replace")
        except OSError:
            remedy = f"if the nodes do not share it, set folder under [engines.{engine_job.job['on']}]"
            return f"it left no log in {folder.parent}; {remedy}"

    def clean(self, engine_job: EngineJob) -> None:
        shutil.rmtree(_folder(engine_job), ignore_errors=True)

    def _script(self, engine_job: EngineJob) -> str:
        unset = [f"unset {name}\n" for name in self.submit_host_variables if name in self.environ]
        lines = _join_line(engine_job) if engine_job.is_for_workers else _start_lines(engine_job)
        return "".join(["#!/bin/sh\n", *unset, lines])


class _Tail:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0
        self._splitter = Splitter()

    def read(self) -> list[bytes]:
        try:
            # Listing the folder and opening the file afresh make NFS look past its caches.
            if self._path.name not in os.listdir(self._path.parent):
                return []
            with open(self._path, "rb") as file:
                file.seek(self._offset)
                while data := file.read(_READ_BYTES):
                    self._offset += len(data)
                    if lines := self._splitter.feed(data):
                        return lines
        except OSError as error:
            raise LwjError(f"cannot read {self._path}: {error.strerror}") from None
        return []

    def close(self) -> None:
        """Nothing stays open."""


def _folder(engine_job: EngineJob) -> Path:
    return shared_folder(engine_job.settings, engine_job.environ) / engine_job.tag


@contextmanager
def _receipt(folder: Path) -> Iterator[IO[bytes]]:
    """The lock passes to the submitting program, so a new broker waits for one that outlived the last."""
    with _failing_clearly(folder):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with open(folder / "receipt", "a+b", buffering=0) as receipt:
            with suppress(OSError):  # Not every shared file system has locks.
                fcntl.flock(receipt, fcntl.LOCK_EX)
            receipt.seek(0)
            yield receipt


@contextmanager
def _failing_clearly(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = "name one that the nodes share as the engine's folder setting"
        raise LwjError(f"cannot use {quoted(str(folder.parent))}: {error.strerror}; {remedy}") from None


def _start_lines(engine_job: EngineJob) -> str:
    """They hold none of the job's own text. The mkdir keeps a job that the engine requeues to one run."""
    folder = _folder(engine_job)
    python = engine_job.settings["python"]
    runner = python_command("lwj_cmd.engines.runner", str(folder), python=python)
    start = python_command(
        "lwj_cmd",
        "start",
        f"--on={engine_job.job['on']}",
        *engine_job.start_flags,
        "--",
        *runner,
        python=python,
    )
    export = "" if engine_job.is_instance else f"export {ONE_JOB_VARIABLE}=1\n"
    return f"{export}mkdir {shlex.quote(str(folder / 'ran'))} && exec {shlex.join(start)}\n"


def _join_line(engine_job: EngineJob) -> str:
    """If the engine requeues it, a second run does no harm: its workers join again, or are turned away."""
    words = (
        engine_job.job["on"],
        str(engine_job.time_limit),
        str(_folder(engine_job) / INVITATION_FILE),
        *engine_job.join_flags,
    )
    launch = python_command("lwj_cmd.engines.workers", *words, python=engine_job.settings["python"])
    return f"exec {shlex.join(launch)}\n"
