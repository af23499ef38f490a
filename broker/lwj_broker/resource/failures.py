"""Draining a GPU on which jobs keep failing. `health` does the judging."""

import os
import re
import signal
from collections.abc import Hashable

from lwj.job import states
from lwj_broker.job.feed import Changes
from lwj_broker.job.model import Attempt, Job, Result
from lwj_broker.resource.drains import Drains
from lwj_broker.resource.health import GpuId, Health, Run
from lwj_broker.sched.scheduler import Scheduler

CRASHES = (signal.SIGABRT, signal.SIGBUS, signal.SIGSEGV)
_NUMBER = re.compile(r"\d[\d.]*(?:e-?\d+)?")


class GpuFailures:
    def __init__(self, scheduler: Scheduler, drains: Drains) -> None:
        self._nodes = scheduler.nodes
        self._drains = drains
        self._health = Health(self._jobs_on)

    def clear(self, gpu: GpuId) -> None:
        self._health.clear(gpu)

    def hear(self, changes: Changes) -> None:
        for job, attempt in changes.ended_attempts:
            if attempt.gpus and attempt.allocation and attempt.result and not attempt.stop:
                self._judge(job, attempt, attempt.result)

    def _judge(self, job: Job, attempt: Attempt, result: Result) -> None:
        gpus = frozenset((node.rank, gpu) for node in attempt.allocation for gpu in node.all_gpus())
        if not (_tells_of_its_gpu(result) and all(map(self._exists, gpus))):
            return
        ended = attempt.completing_time or 0
        place = job.id if job.index is None else job.index
        run = Run(
            job.id, *_command_of(job), job.spec.array, place, gpus, attempt.starting_time or ended, ended
        )
        suspects_before = set(self._health.suspects)
        if any(result.statuses):
            self._health.failed(run)
        else:
            self._health.succeeded(run)
        for gpu in suspects_before.symmetric_difference(self._health.suspects):
            self._drain_if_suspect(gpu)

    def _exists(self, gpu: GpuId) -> bool:
        """A placeholder does not, nor a lost rank's GPU, and a script's R_lite may name any."""
        node = self._nodes.get(gpu[0])
        return node is not None and gpu[1] < len(node.inventory.gpus)

    def _jobs_on(self, gpu: GpuId) -> list[int]:
        return self._nodes[gpu[0]].jobs_on(gpu[1]) if self._exists(gpu) else []

    def _drain_if_suspect(self, gpu: GpuId) -> None:
        evidence = self._health.suspects.get(gpu)
        if not self._exists(gpu) or (evidence and self._drains.reason(*gpu)):
            self._health.clear(gpu)
        elif evidence:
            ids = {run.job for run in evidence}
            jobs = f"job {max(ids)} and {len(ids) - 1} before it"
            self._drains.add(*gpu, f"{jobs} failed fast on it, but their command works on other GPUs")
        else:
            self._drains.remove(*gpu)


def _tells_of_its_gpu(result: Result) -> bool:
    """Not if it never ran, or was ended by a signal or a limit."""
    was_stopped = result.reason or any(map(_is_stop, result.statuses))
    return bool(result.statuses) and result.state == states.COMPLETE and not was_stopped


def _is_stop(status: int) -> bool:
    return os.WIFSIGNALED(status) and os.WTERMSIG(status) not in CRASHES


def _command_of(job: Job) -> tuple[Hashable, Hashable]:
    """What a job has in common with the others of its sweep, and what tells it from them."""
    cwd = job.spec.fields.get("cwd")
    if job.spec.array:  # The lines of `--each` are one command too. The submission has the first.
        return hash((cwd, *job.submission.fields["cmdline"])), job.index
    line = "\0".join(job.spec.fields["cmdline"])  # Those of a sweep that a loop submits differ in numbers.
    return hash((cwd, _NUMBER.sub("0", line))), hash(line)
