"""What the jobs on one GPU are using of it, and which must go for the others to have their shares. Pure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lwj.gpus.reading import Process, Reading


class Part(NamedTuple):
    """What one job is using. None stands for what the driver cannot tell."""

    memory: int | None
    utilization: int | None


def part_of(reading: Reading, own: Sequence[Process] | None, *, is_alone: bool) -> Part:
    """`own` are the job's processes, if it is known whose they are. A job `is_alone` if no other is here."""
    if own is None:
        return Part(reading.used_memory, reading.utilization) if is_alone else Part(None, _zero(reading))
    memory = sum(process.memory or 0 for process in own)
    if is_alone and not reading.processes:  # It may be rendering, which is not listed as computing.
        return Part(reading.used_memory, reading.utilization)
    if len(own) == len(reading.processes or ()) and own:
        return Part(memory, reading.utilization)
    if any(process.utilization is None for process in own):
        return Part(memory, reading.utilization if is_alone else _zero(reading))
    return Part(memory, min(sum(process.utilization or 0 for process in own), 100))


def furthest_over(shares: Mapping[int, int], used: Mapping[int, int], free: int) -> int | None:
    """The job to end, if what is free is less than the jobs have yet to take of their shares."""
    unmet = sum(max(share - used[job], 0) for job, share in shares.items())
    job = max(shares, key=lambda job: used[job] - shares[job])
    return job if max(free, 0) < unmet and used[job] > shares[job] else None


def _zero(reading: Reading) -> int | None:
    """If nobody works on the GPU, neither does the job."""
    return 0 if reading.utilization == 0 else None
