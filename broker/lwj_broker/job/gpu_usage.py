"""How much GPU time an attempt has had, and what the driver's samples say that it made of it."""

import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple

from lwj.messages.launch import GpuUse
from lwj.units import MILLI, format_duration
from lwj_broker.job.model import Attempt, Job

FLAGGED_AFTER_SECONDS = 10


class Part(NamedTuple):
    """An attempt's part of one GPU."""

    host: str
    name: str
    share: float
    use: GpuUse | None


def parts(job: Job, attempt: Attempt) -> Iterator[Part]:
    if not attempt.allocation:  # An engine tells only the names, and those at the end.
        count = len(attempt.gpus) or 1
        if share := job.spec.fields.get("ngpus", 0) / count:
            yield from (Part(",".join(attempt.hosts), name, share, None) for name in attempt.gpus or [""])
        return
    names, sampled = iter(attempt.gpus), {use[:2]: use for use in uses(job, attempt)}
    hosts = chain(attempt.hosts, repeat(""))  # Format 1 kept neither hosts nor names.
    for node, host in zip(attempt.allocation, hosts, strict=False):
        for gpu in node.all_gpus():
            shares = (share for (its, *_), share in zip(node.gpus, node.shares, strict=False) if its == gpu)
            yield Part(host, next(names, str(gpu)), sum(shares) / MILLI or 1, sampled.get((node.rank, gpu)))


def uses(job: Job, attempt: Attempt) -> Sequence[GpuUse]:
    if attempt.end_time and attempt.result:
        return [GpuUse(*members) for members in attempt.result.gpu_uses]
    return list((job.gpu_samples or {}).values())


def seconds_held(attempt: Attempt) -> float:
    return max((attempt.end_time or time.time()) - attempt.starting_time, 0) if attempt.starting_time else 0


def figures(job: Job, attempts: Iterable[Attempt]) -> dict[str, Any]:
    """By the fields' names."""
    seconds, sampled = 0.0, list[GpuUse]()
    for attempt in attempts:
        if attempt.gpus or attempt.engine:
            seconds += seconds_held(attempt) * sum(part.share for part in parts(job, attempt))
            sampled += uses(job, attempt)
    known = sum(use.seconds for use in sampled)
    return {
        "gpu_seconds": round(seconds, 3) or None,
        "gpu_utilization": round(100 * sum(use.busy_seconds for use in sampled) / known, 1)
        if known
        else None,
        "peak_gpu_mem": max((use.peak_mem for use in sampled if use.peak_mem is not None), default=None),
    }


def flags(job: Job) -> str | None:
    """What the user of a running job should know about its GPUs."""
    notes = []
    for part in parts(job, job.attempt) if job.gpu_samples else ():
        if part.use and part.use.idle_for >= FLAGGED_AFTER_SECONDS:
            notes.append(f"GPU {part.name} has been idle for {format_duration(part.use.idle_for)}")
        if part.use and part.use.foreign_process:
            notes.append(f"GPU {part.name} is also in use by {part.use.foreign_process}")
    return "; ".join([*notes[:2], *["..."] * bool(notes[2:])]) or None
