"""Spawning a job's tasks.

`posix_spawn` has no per-child folder, umask, limit, CPU set or cgroup, and `fork` costs three times as
much. So the shell takes each of these on itself for the moment of the spawn.
"""

from __future__ import annotations

import errno
import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from resource import struct_rusage
from typing import Any, NamedTuple, Protocol

from lwj.errors import quoted
from lwj.job import outcome, templates
from lwj_shell.node import NodeContext
from lwj_shell.starting import commands, plain_lines
from lwj_shell.starting.commands import StartError
from lwj_shell.starting.environment import Additions, Environ, changed
from lwj_shell.starting.submission import Submission
from lwj_shell.stdio import JobStdio
from lwj_shell.tasks.pmi import PmiSession
from lwj_shell.tracking.group import ProcessGroup

DEFAULT_UMASK = 0o022
_SH = b"/bin/sh"
_STOP_THEN_RUN = ["sh", "-c", 'kill -STOP $$ && exec "$@"', "sh"]


class TaskSetup(NamedTuple):
    """How one task differs from its job."""

    environ: Mapping[str, str | None] = {}  # None unsets.
    cwd: str | None = None
    cpus: Collection[int] | None = None


_LIKE_THE_JOB = TaskSetup()


class SpawnableJob(ProcessGroup, Protocol):
    node: NodeContext
    submission: Submission
    fields: dict[str, Any]
    tasks: range
    environ: Environ
    setups: dict[int, TaskSetup]
    stdio: JobStdio | None
    pmi: PmiSession
    additions: Additions

    def fail(self, message: str, exit_code: int | None = None) -> None: ...
    def task_exited(self, pid: int, status: int, usage: struct_rusage) -> None: ...


def spawn_tasks(job: SpawnableJob, stopped: bool) -> None:
    """Raises `LwjError` or `OSError`; the tasks that were spawned by then are in `job.live`."""
    node, fields = job.node, job.fields
    argv = templates.command_line(fields)
    umask = os.umask(fields.get("umask", DEFAULT_UMASK))
    try:
        job.stdio = node.stdio.open(job.start_request.job, job.start_request.attempt, fields, job.tasks)
        job.stdio.start()
        job.stdio.target.on_failure = lambda reason: job.fail(reason, outcome.NEVER_RAN)
        node.tags.apply(job.tag)
        node.gpu_locks.pass_on(job.start_request.job, True)
        if job.cgroup:
            job.cgroup.enter()
        for local, task in enumerate(job.tasks):
            _spawn_task(job, task, argv, job.environ | job.additions[local], stopped)
    finally:
        os.umask(umask)
        os.chdir("/")  # Staying would keep the user's file system busy.
        node.tags.apply(node.tags.own)
        node.gpu_locks.pass_on(job.start_request.job, False)
        if job.cgroup:
            job.cgroup.leave()


def _enter_folder(job: SpawnableJob, folder: str) -> None:
    try:
        os.chdir(folder)
    except OSError as error:
        cause = f"cannot enter the job's folder {quoted(folder)}: {error.strerror}"
        if worker := job.node.inventory.name:
            cause += f"; make it on worker {worker}, or give --cwd one that it has"
        raise StartError(cause) from None


def _spawn_task(job: SpawnableJob, task: int, argv: list[str], environ: Environ, stopped: bool) -> None:
    assert job.stdio is not None
    setup = job.setups.get(task, _LIKE_THE_JOB)
    if setup.environ:
        environ = changed(environ, setup.environ)
    _enter_folder(job, job.fields["cwd"])
    if setup.cwd:
        _enter_folder(job, setup.cwd)
    try:
        actions = job.stdio.file_actions(task)
        job.pmi.attach(task, actions)
        if setup.cpus:
            os.sched_setaffinity(0, setup.cpus)
        pid = _run(job, argv, environ, actions, stopped, setup is _LIKE_THE_JOB)
    finally:
        job.stdio.spawned()
        if setup.cpus:
            os.sched_setaffinity(0, job.node.cpus)
    job.pids[pid] = task
    job.live.add(pid)
    if stopped:  # Or else a SIGCONT could come too early, and be lost.
        os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)


def _run(
    job: SpawnableJob,
    argv: list[str],
    environ: Environ,
    actions: Sequence[Any],
    stopped: bool,
    is_like_the_job: bool,
) -> int:
    if is_like_the_job and not stopped and (words := _plain_line(job, argv, environ)):
        with suppress(StartError):  # Then sh is to say what is wrong, in its own words.
            return _execute(job, _find(job, words[0], environ, True), words, environ, actions)
    path = _find(job, argv[0], environ, is_like_the_job)
    if stopped:
        path, argv = _SH, [*_STOP_THEN_RUN, *argv]
    return _execute(job, path, argv, environ, actions)


def _plain_line(job: SpawnableJob, argv: list[str], environ: Environ) -> list[str] | None:
    is_line = "cmdline" in job.start_request.own and argv[:-1] == ["sh", "-c"]
    return plain_lines.words_of(argv[-1], environ, job.fields["cwd"]) if is_line else None


def _find(job: SpawnableJob, command: str, environ: Environ, is_like_the_job: bool) -> bytes:
    """An array or a job of many tasks searches PATH once."""
    if not is_like_the_job:
        return commands.find(command, environ)
    key = job.fields.get("array", job.start_request.job), command
    last_key, path = job.submission.found
    if key != last_key:
        path = commands.find(command, environ)
        job.submission.found = key, path
    return path


def _execute(
    job: SpawnableJob, path: bytes, argv: list[str], environ: Environ, actions: Sequence[Any]
) -> int:
    spawn, rlimits = job.node.children.spawn, job.submission.rlimits
    before_exec = rlimits.apply if rlimits else None
    try:
        return spawn(path, argv, environ, actions, job.task_exited, before_exec)
    except OSError as error:
        if error.errno == errno.ENOEXEC and commands.is_script(path):
            return spawn(_SH, ["sh", path, *argv[1:]], environ, actions, job.task_exited, before_exec)
        job.submission.found = None, b""
        raise commands.spawn_failure(argv[0], path, error) from None
