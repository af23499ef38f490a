"""The commands that follow a job on each of its nodes: the epilog within it, the postscript after it.

Each runs under `sh -c` with the job's folder, umask and environment. Its output goes to the broker's log.
"""

from __future__ import annotations

import os
from collections.abc import Callable

from lwj.job import outcome
from lwj.messages.launch import Completing
from lwj_shell.job import ShellJob
from lwj_shell.starting import commands
from lwj_shell.tasks import spawn

_STREAMS = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0), (os.POSIX_SPAWN_DUP2, 2, 1)]


def run_epilog(job: ShellJob) -> None:
    """A finalizer: the job keeps its resources until the epilog and all that it started are gone."""

    def exited(status: int) -> None:
        job.epilog_pids = frozenset()
        if status:
            job.complain(f"the epilog {outcome.describe(status)}")
        job.finalize_when_all_are_gone()

    if job.started is None:
        job.finalize()
        return
    job.node.report(
        Completing(job.start_request.job, job.start_request.attempt, job.completing_time, job.result())
    )
    try:
        job.epilog_pids = frozenset([_run(job, job.fields["epilog.pre"], job.tag, exited)])
    except OSError as error:
        job.complain(f"cannot start the epilog: {commands.explain(error)}")
        job.finalize()


def run_postscript(job: ShellJob, on_exit: Callable[[int], None]) -> int | None:
    """Returns its pid, or None for a job that never started. Raises `OSError`."""
    return _run(job, job.fields["epilog.post"], job.node.tags.own, on_exit) if job.started else None


def _run(job: ShellJob, command: str, tag: int, on_exit: Callable[[int], None]) -> int:
    node = job.node
    environ = {name: value for name, value in job.environ.items() if not name.startswith(b"PMI_")}
    umask = os.umask(job.fields.get("umask", spawn.DEFAULT_UMASK))
    try:
        os.chdir(job.fields["cwd"])
        node.tags.apply(tag)
        return node.children.spawn_helper(["/bin/sh", "-c", command], environ, _STREAMS, on_exit)
    finally:
        os.umask(umask)
        os.chdir("/")
        node.tags.apply(node.tags.own)
