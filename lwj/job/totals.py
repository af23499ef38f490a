"""A job's totals, from what it asks for each task."""

from __future__ import annotations

from lwj import limits
from lwj.errors import LwjError, counted
from lwj.job.fields import BY_KEY
from lwj.units import from_thousandths, to_thousandths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

# Each total, and the option from which it follows.
TOTALS = {
    "ntasks": "opts.ntasks",
    "nnodes": "opts.nnodes",
    "ncores": "opts.cores-per-task",
    "ngpus": "opts.gpus-per-task",
    "mem": "opts.mem",
}


def totals(job: Mapping[str, Any]) -> dict[str, Any]:
    """Raises `LwjError` if the counts contradict each other."""
    nnodes = job.get("opts.nnodes", 0)
    per_node = job.get("opts.tasks-per-node")
    ntasks = job.get("opts.ntasks") or (nnodes or 1) * (per_node or 1)
    if ntasks > limits.TASKS_PER_JOB:
        raise LwjError(f"{ntasks} tasks are more than a job may have; ask for {limits.TASKS_PER_JOB} at most")
    if nnodes > ntasks:
        raise LwjError(f"{nnodes} nodes are more than {counted(ntasks, 'task')}; lower -N or raise -n")
    if nnodes and per_node and nnodes * per_node < ntasks:
        room = f"{counted(nnodes, 'node')} of {counted(per_node, 'task')}"
        raise LwjError(f"{ntasks} tasks do not fit {room}; raise -N or -t, or leave out -n")
    mem = job.get("opts.mem")
    return {
        "ntasks": ntasks,
        "nnodes": nnodes,
        "ncores": _times(ntasks, job.get("opts.cores-per-task", 1)),
        "ngpus": _times(ntasks, job.get("opts.gpus-per-task", 0)),
        "mem": ntasks * mem if isinstance(mem, int) else 0,
    }


def with_options_for_totals(changes: Mapping[str, Any], job: Mapping[str, Any]) -> dict[str, Any]:
    """Wreck's scripts state totals. Put in their place the options that make a job come to them."""
    options = {key: value for key, value in changes.items() if key not in TOTALS}
    for key, option in TOTALS.items():
        stated, present = changes.get(key), totals({**job, **options})
        is_implied = stated == present[key] and not (key == "ntasks" and changes.get("nnodes"))
        if stated is None or is_implied or (stated == 0 and key != "ngpus"):
            continue
        each = stated if key in ("ntasks", "nnodes") else stated / present["ntasks"]
        options[option] = BY_KEY[option].check(int(each) if each == int(each) else each, f"{key} per task")
    return options


def wants_gpus(job: Mapping[str, Any]) -> bool:
    return bool(job.get("opts.gpus-per-task") or job.get("opts.gpu-mem"))


def _times(ntasks: int, amount: float) -> float:
    return from_thousandths(ntasks * to_thousandths(amount))
