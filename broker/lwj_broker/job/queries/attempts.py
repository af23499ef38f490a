"""Who held which GPUs and cores when, in rows that are short enough to send by the thousand."""

import time
from collections.abc import Iterator
from typing import Any

from lwj.job import states
from lwj.job.paging import MOST_JOBS_WITH_ATTEMPTS
from lwj.messages.launch import NodeAllocation
from lwj.units import MILLI
from lwj_broker.core.router import Request, handles
from lwj_broker.job.describe import attempts_of
from lwj_broker.job.model import Job
from lwj_broker.job.table import HAS_ENDED, IS_OPEN, JobTable

_LONGEST_TITLE = 80
_HAS_PAST = "id IN (SELECT job FROM attempts)"
_HAS_RUN = f"(state != {states.NUMBERS[states.CANCELLED]} OR {_HAS_PAST})"


class Attempts:
    def __init__(self, table: JobTable) -> None:
        self._table = table

    @handles("job.attempts")
    def attempts(
        self,
        request: Request,
        since: float = 0,
        until: float | None = None,
        limit: int = MOST_JOBS_WITH_ATTEMPTS,
    ) -> dict[str, Any]:
        """Those of the active jobs, and of the last `limit` jobs that ended between `since` and `until`.

        If there are more of the latter, `next` is the `until` that gets them.
        """
        table, now, size = self._table, time.time(), max(1, min(limit, MOST_JOBS_WITH_ATTEMPTS))
        ended = f"WHERE {HAS_ENDED} AND ended BETWEEN ? AND ? AND {_HAS_RUN} ORDER BY ended DESC LIMIT ?"
        jobs = list(table.select(ended, (since, until or float("inf"), size + 1)))
        following = jobs.pop().attempt.end_time if len(jobs) > size else None
        if not until:
            requeued = table.select(f"NOT INDEXED WHERE {_HAS_PAST} AND {IS_OPEN} LIMIT ?", (size,))
            jobs += ({job.id: job for job in requeued} | table.active).values()
        return {"time": now, "attempts": [row for job in jobs for row in _rows(job)], "next": following}


def _rows(job: Job) -> Iterator[dict[str, Any]]:
    if job.spec.parent:  # A step holds nothing of its own.
        return
    fields = {**job.submission.fields, **job.own_fields}
    command = " ".join(fields.get("cmdline", ())).removeprefix("sh -c ")
    cores_per_task = fields.get("opts.cores-per-task") or 1
    for attempt in attempts_of(job):
        if attempt.starting_time and attempt.allocation:
            yield {
                "id": job.id,
                "attempt": attempt.number,
                "title": (job.spec.name or command)[:_LONGEST_TITLE],
                "array": job.spec.array,
                "array_index": job.index,
                "params": fields.get("params"),
                "start_time": attempt.starting_time,
                "end_time": attempt.end_time,
                "outcome": attempt.result.outcome if attempt.end_time and attempt.result else None,
                "nodes": [_node(node, cores_per_task) for node in attempt.allocation],
            }


def _node(node: NodeAllocation, cores_per_task: float) -> dict[str, Any]:
    """The indexes that it held there, and the share that it had of each."""
    gpus = node.all_gpus()
    return {
        "rank": node.rank,
        "cores": node.cores,
        "core_share": min(1, cores_per_task * node.ntasks / max(1, len(node.cores))),
        "gpus": gpus,
        "gpu_share": sum(node.shares) / MILLI / len(gpus) if node.shares else 1,
    }
