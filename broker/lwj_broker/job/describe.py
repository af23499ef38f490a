"""A job as the fields of `lwj.job.fields`, from which its record, its listing and its events are made."""

from typing import Any

from lwj.idset import IdSet
from lwj.job import outcome, views
from lwj.messages.launch import NodeAllocation
from lwj.sweeps.provenance import changed_files
from lwj.units import from_thousandths
from lwj_broker.job import gpu_usage
from lwj_broker.job.model import Attempt, Job, Phase


def listing_of(job: Job, reason: str | None = None) -> dict[str, Any]:
    return views.listing(fields_of(job, reason))


def fields_of(job: Job, reason: str | None = None) -> dict[str, Any]:
    """`reason` says why it waits, which only the queue knows."""
    attempt, attempts = job.attempt, attempts_of(job)
    fields = {**job.submission.fields, **job.own_fields}
    found = {
        "id": job.id,
        "state": job.state,
        "reason": reason or attempt.abort_reason or failed_tasks_of(job) or gpu_usage.flags(job),
        "attempt": attempt.number,
        "rerun-as": job.rerun_as,
        "attempts": [_attempt_listing(job, each) for each in attempts],
        "engine-id": attempt.engine and attempt.engine.id,
        "starting-time": attempt.starting_time,
        "running-time": attempt.running_time,
        "completing-time": attempt.completing_time,
    }
    if job.spec.request.gpus:
        found |= {name.replace("_", "-"): value for name, value in gpu_usage.figures(job, attempts).items()}
    if job.phase is not Phase.PENDING and (nodes := attempt.allocation or attempt.hosts):
        found["nnodes"] = fields.get("nnodes") or len(nodes)
        found["R_lite"] = fields.get("R_lite") or _r_lite(attempt.allocation)
    if attempt.allocation and attempt.allocation[0].shares and not fields["ngpus"]:
        # What share `--gpu-mem` comes to depends on the GPUs.
        found["ngpus"] = from_thousandths(sum(sum(node.shares) for node in attempt.allocation))
    if "code-changes" in fields and (files := changed_files(fields, attempt.starting_time or 0)):
        found |= {"code_changed": True, "changed-files": files}
    if job.has_ended:
        found |= {**result_fields(job), f"{job.state}-time": attempt.end_time}
    elif job.past_attempts:
        found |= _usage(job.past_attempts)
    return fields | {key: value for key, value in found.items() if value is not None}


def result_fields(job: Job) -> dict[str, Any]:
    """The fields that the job has, or is about to get, at its end."""
    result = job.result
    fields = {
        "outcome": result.outcome,
        "exit_code": result.exit_code,
        "reason": result.reason,
        "errors": list(result.errors) or None,
        **_usage((*job.past_attempts, job.attempt)),
    }
    if result.statuses:
        fields["exit_status"] = outcome.exit_status(result.statuses, job.spec.request.ntasks)
    return {key: value for key, value in fields.items() if value is not None}


def failed_tasks_of(job: Job) -> str | None:
    """For a job that is still running, though some of its tasks have failed."""
    failed = job.attempt.failed_tasks
    if not failed or job.phase is not Phase.RUNNING or job.attempt.stop:
        return None
    named = [f"task {task} {outcome.describe(status)}" for task, status in failed]
    named[outcome.FAILED_TASKS_NAMED :] = ["more have failed"] * (len(named) > outcome.FAILED_TASKS_NAMED)
    return f"{', '.join(named)}; the other tasks run on, but -o exit-on-error would end them"


def attempts_of(job: Job) -> tuple[Attempt, ...]:
    """Those that an executor has taken up. The next attempt of a job that waits is not among them."""
    attempt = job.attempt
    has_begun = job.phase > Phase.PENDING and (attempt.allocation or attempt.engine)
    return (*job.past_attempts, attempt) if has_begun else job.past_attempts


def _usage(attempts: tuple[Attempt, ...]) -> dict[str, Any]:
    results = [attempt.result for attempt in attempts if attempt.result]
    seconds = [result.cpu_time for result in results if result.cpu_time is not None]
    peaks = [result.peak_mem for result in results if result.peak_mem is not None]
    return {"cpu-time": sum(seconds) if seconds else None, "peak-mem": max(peaks, default=None)}


def _attempt_listing(job: Job, attempt: Attempt) -> dict[str, Any]:
    result = attempt.result if attempt.end_time else None
    return {
        "attempt": attempt.number,
        "outcome": result and result.outcome,
        "exit_code": result and result.exit_code,
        "reason": result and result.reason,
        "starting_time": attempt.starting_time,
        "running_time": attempt.running_time,
        "completing_time": attempt.completing_time,
        "end_time": attempt.end_time,
        "hosts": list(attempt.hosts),
        "gpus": list(attempt.gpus),
        "R_lite": _r_lite(attempt.allocation),
        "engine_id": attempt.engine and attempt.engine.id,
        "cpu_time": result and result.cpu_time,
        "peak_mem": result and result.peak_mem,
        **gpu_usage.figures(job, [attempt]),
    }


def _r_lite(allocation: tuple[NodeAllocation, ...]) -> list[dict[str, Any]] | None:
    nodes = []
    for node in allocation:
        children = {"core": str(IdSet(node.cores))}
        if node.gpus:
            children["gpu"] = str(IdSet(gpu for gpus in node.gpus for gpu in gpus))
        nodes.append({"children": children, "rank": node.rank})
    return nodes or None
