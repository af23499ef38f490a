"""One timer samples the GPUs of all jobs, so a job that ends before the next tick costs nothing."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from lwj.gpus import foreign
from lwj.gpus.reading import Process, Reading
from lwj.job import outcome
from lwj.messages.launch import GpuSample, GpuUse
from lwj.resource.inventory import Gpu
from lwj.units import MILLI, format_duration, format_size
from lwj_shell.gpu_watch import shares
from lwj_shell.gpu_watch.sampler_process import SamplerProcess
from lwj_shell.job import ShellJob
from lwj_shell.log import log
from lwj_shell.node import NodeContext
from lwj_shell.tracking import processes

_SECONDS = 1
_FIRST_SECONDS = 0.25
_LONGEST_SAMPLE = 3  # In seconds. One that comes late says nothing of the time before.
_MOST_FAILURES = 4  # In a row.


class GpuWatch:
    def __init__(self, node: NodeContext, jobs: Mapping[int, ShellJob]) -> None:
        self._node = node
        self._jobs = jobs
        self._sampler: SamplerProcess | None = None
        self._failures = 0
        self._is_ticking = False
        self._sampled_at = 0.0

    def wake(self) -> None:
        """A job has got GPUs."""
        if not self._is_ticking:
            self._is_ticking = True
            self._node.loop.call_later(_FIRST_SECONDS, self._tick)

    def _tick(self) -> None:
        jobs = [job for job in self._jobs.values() if job.node_allocation.gpus]
        self._is_ticking = bool(jobs)
        if not jobs:
            if self._sampler:
                self._sampler.stop()
            self._sampler, self._failures = None, 0
            return
        grown = [job for job in jobs if job.live and job.starting_time < time.time() - _FIRST_SECONDS / 2]
        if grown and (sampler := self._running_sampler(grown[0])):
            sampler.ask({uuid for gpu in self._by_gpu() if (uuid := self._device(gpu).uuid)})
        self._node.loop.call_later(_SECONDS, self._tick)

    def _running_sampler(self, job: ShellJob) -> SamplerProcess | None:
        if self._sampler and self._sampler.has_failed:
            self._sampler.stop()
            self._sampler, self._failures = None, self._failures + 1
            if self._failures == _MOST_FAILURES:
                log("the GPU driver cannot be sampled, so usage is unknown and shares are not protected")
        if not self._sampler and self._failures < _MOST_FAILURES:
            # It may be that only a submitter's environment can load the driver.
            environ = job.environ if self._failures % 2 else os.environb
            with suppress(OSError):
                self._sampler = SamplerProcess(self._node, environ, self._take)
        return self._sampler

    def _by_gpu(self) -> dict[int, list[ShellJob]]:
        found: dict[int, list[ShellJob]] = {}
        for job in self._jobs.values():
            for gpu in job.node_allocation.all_gpus() if job.roots() else ():
                found.setdefault(gpu, []).append(job)
        return found

    def _device(self, gpu: int) -> Gpu:
        return self._node.inventory.gpu(gpu, None)

    def _take(self, readings: Mapping[str, Reading]) -> None:
        now, sampled = time.time(), set[ShellJob]()
        self._failures %= 2  # The remainder says which environment works.
        self._node.orphans.adopt()
        owners = {pid: job for job in self._jobs.values() for pid in job.roots()}
        for gpu, jobs in self._by_gpu().items():
            if reading := readings.get(self._device(gpu).uuid or ""):
                self._take_one(gpu, jobs, reading, owners, now)
                sampled.update(jobs)
        self._sampled_at = now
        for job in sampled:
            request = job.start_request
            self._node.report(GpuSample(request.job, request.attempt, tuple(job.gpu_uses.values())))

    def _take_one(
        self, gpu: int, jobs: Sequence[ShellJob], reading: Reading, owners: Mapping[int, ShellJob], now: float
    ) -> None:
        is_attributable = reading.tells_whose_memory()
        by_job: dict[ShellJob | None, list[Process]] = {job: [] for job in (*jobs, None)}
        for process in reading.processes or () if is_attributable else ():
            by_job.setdefault(_owner(process.pid, owners), []).append(process)
        stranger = _first_foreign(by_job[None])
        # A step runs inside its parent's share, and one that bypasses the scheduler has none.
        holders = [job for job in jobs if not ("inside" in job.fields or job.fields.get("immediate"))]
        used = {}
        for job in jobs:
            steps = [each for each in jobs if each.fields.get("inside") == job.start_request.job]
            own = [process for each in (job, *steps) for process in by_job[each]]
            part = shares.part_of(reading, own if is_attributable else None, is_alone=holders == [job])
            used[job] = part.memory or 0
            self._record(job, gpu, part, stranger, now)
        if is_attributable and holders[1:]:
            in_use = max(reading.used_memory or 0, sum(each.memory or 0 for each in reading.processes or ()))
            self._protect_shares(gpu, {job: used[job] for job in holders}, in_use)

    def _record(self, job: ShellJob, gpu: int, part: shares.Part, stranger: str | None, now: float) -> None:
        use = job.gpu_uses.get(gpu) or GpuUse(job.node_allocation.rank, gpu)
        since = max(self._sampled_at, job.starting_time, now - _LONGEST_SAMPLE)
        seconds = 0 if part.utilization is None else now - since
        idle = seconds if part.utilization == 0 else 0
        use = use._replace(
            seconds=use.seconds + seconds,
            busy_seconds=use.busy_seconds + seconds * (part.utilization or 0) / 100,
            idle_seconds=use.idle_seconds + idle,
            peak_mem=use.peak_mem if part.memory is None else max(use.peak_mem or 0, part.memory),
            utilization=part.utilization,
            idle_for=idle and use.idle_for + idle,
            foreign_process=stranger,
        )
        job.gpu_uses = {**job.gpu_uses, gpu: use}
        if 0 < (limit := job.fields.get("gpu-idle-limit", 0)) <= use.idle_for:
            cause = f"it left GPU {self._device(gpu).name} idle for {format_duration(limit)}"
            job.abort(f"{cause}, which is its --gpu-idle-limit", outcome.INTERRUPTED)

    def _protect_shares(self, gpu: int, used: Mapping[ShellJob, int], in_use: int) -> None:
        """One job at a time: the next sample shows whether that was enough."""
        device, jobs = self._device(gpu), {job.start_request.job: job for job in used}
        if not device.memory or any(job.stopper.number or not job.node_allocation.shares for job in used):
            return
        reserved = {job_id: _share(job, gpu, device.memory) for job_id, job in jobs.items()}
        taken = {job_id: used[job] for job_id, job in jobs.items()}
        if (worst := shares.furthest_over(reserved, taken, device.memory - in_use)) is not None:
            sizes = f"its share of GPU {device.name} is {format_size(reserved[worst])}"
            sizes += f", and it held {format_size(taken[worst])} when other jobs needed theirs"
            reason = f"{outcome.OUT_OF_GPU_MEMORY}: {sizes}; raise -g or --gpu-mem"
            jobs[worst].run_out_of_gpu_memory(reason, taken[worst] / reserved[worst])


def _share(job: ShellJob, gpu: int, total: int) -> int:
    fields = job.fields
    each = max(
        fields.get("opts.gpu-mem", 0), round(fields.get("opts.gpus-per-task", 0) * MILLI) * total // MILLI
    )
    size: int = each * job.node_allocation.gpus.count((gpu,))
    return size


def _owner(pid: int, owners: Mapping[int, ShellJob]) -> ShellJob | None:
    """The shell is a subreaper, so every process of a job descends from one of the job's roots."""
    while pid > 1 and pid not in owners:
        pid = processes.parent(pid)
    return owners.get(pid)


def _first_foreign(candidates: Sequence[Process]) -> str | None:
    for process in candidates:
        with suppress(OSError):
            if words := foreign.describe(process.pid):
                return words
    return None
