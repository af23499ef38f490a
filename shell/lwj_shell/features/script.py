"""A job with a `script`, which runs on its first node and starts steps on all of them."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress

from lwj_shell.job import ShellJob

_VARIABLE = b"LWJ_SCRIPT"


def add_to(job: ShellJob) -> None:
    if job.node_allocation.first_task == 0:
        job.preparations.append(_write)
    else:
        _keep_gpu_locks(job)


def _write(job: ShellJob) -> None:
    request = job.start_request
    path = f"{job.node.configuration.runtime_dir}/script-{request.job}.{request.attempt}"

    def remove() -> None:
        with suppress(OSError):
            os.unlink(path)

    job.cleanups += (remove,)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o700), "wb") as file:
        file.write(os.fsencode(job.fields["script"]))
    job.environ[_VARIABLE] = os.fsencode(path)
    job.prepare()


def _keep_gpu_locks(job: ShellJob) -> None:
    """The task here exits at once, but steps use its GPUs until the whole job has ended."""
    locks: list[int] = []

    def release(_job: ShellJob, _done: Callable[[int], None]) -> None:
        while locks:
            os.close(locks.pop())

    job.cleanups += (lambda: locks.extend(job.node.gpu_locks.descriptors.pop(job.start_request.job, ())),)
    job.postscripts += (release,)
