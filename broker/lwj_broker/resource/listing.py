"""Ranks and their GPUs, as `lwj resources --json` shows them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from lwj.resource.inventory import Inventory
from lwj.units import from_thousandths
from lwj_broker.job.gpu_usage import FLAGGED_AFTER_SECONDS
from lwj_broker.job.model import Job
from lwj_broker.overlay.membership import Membership
from lwj_broker.resource.drains import DRAINED, Drains
from lwj_broker.resource.questions import Gauge
from lwj_broker.resource.worker_records import WorkerRecord
from lwj_broker.sched.request import GpuId
from lwj_broker.sched.resources import Node

Reasons = Mapping[int | None, str]  # Of a rank's drains, by GPU.

_STANDBY = "it runs no jobs while there is a source of workers without --keep-local"


def describe(
    nodes: Mapping[int, Node],
    standby: Mapping[int, Inventory],
    workers: Mapping[int, WorkerRecord],
    measured: Mapping[GpuId, Mapping[str, Any]],
    drains: Drains,
    membership: Membership,
) -> dict[str, Any]:
    lost = [
        {"rank": rank, "host": membership.hosts.get(rank), "reason": reason}
        for rank, reason in sorted(membership.lost.items())
    ]
    ranks = [
        _available(node, workers.get(rank), measured, drains.of(node.inventory))
        for rank, node in sorted(nodes.items())
    ]
    unavailable = [
        _unavailable(inventory, None, drains.of(inventory)) for _, inventory in sorted(standby.items())
    ]
    unavailable += [
        _unavailable(worker.inventory, worker, drains.of(worker.inventory))
        for rank, worker in sorted(workers.items())
        if rank not in nodes and rank not in standby
    ]
    return {"ranks": ranks, "lost": lost, "unavailable": unavailable}


def measurements(gauges: Mapping[int, Sequence[Gauge]], jobs: Iterable[Job]) -> dict[GpuId, dict[str, Any]]:
    """What the drivers say of each real GPU, and what the shells' samples say of the jobs on it."""
    measured = {
        (rank, index): {**gauge._asdict(), "idle_jobs": []}
        for rank, of_rank in gauges.items()
        for index, gauge in enumerate(of_rank)
    }
    for job in jobs:
        for gpu, use in (job.gpu_samples or {}).items():
            if members := measured.get(gpu):
                members["foreign_process"] = use.foreign_process
                members["idle_jobs"] += [job.id] if use.idle_for >= FLAGGED_AFTER_SECONDS else []
    return measured


def _available(
    node: Node, worker: WorkerRecord | None, measured: Mapping[GpuId, Mapping[str, Any]], drained: Reasons
) -> dict[str, Any]:
    inventory = node.inventory
    worker = worker if inventory.name else None  # The tree may have grown over a former worker's rank.
    state, reason = DRAINED if None in drained else "up", drained.get(None)
    if worker and worker.cause:
        state, reason = "leaving", worker.cause
    elif worker and not reason and (blocks := node.blocks.get(None)):
        state, reason = "cleaning", next(iter(blocks.values()))
    return {
        **_rank(inventory, worker, state, reason),
        "free_cores": from_thousandths(node.free.cores),
        "free_mem": max(node.free.mem, 0),
        "gpus": [_gpu_of(node, index, measured, drained) for index in range(len(inventory.gpus))],
    }


def _unavailable(inventory: Inventory, worker: WorkerRecord | None, drained: Reasons) -> dict[str, Any]:
    """The scheduler does not have it, so nothing of it is free."""
    if not worker:
        state, reason = "standby", _STANDBY
    elif worker.has_left:
        state, reason = "left", worker.cause or "its rank was taken"
    else:
        state, reason = "unreachable", "it is out of reach"
    if None in drained:
        reason += f"; {DRAINED}: {drained[None]}"
    gpus = [
        _gpu(inventory, index, DRAINED if index in drained else state, drained.get(index))
        for index in range(len(inventory.gpus))
    ]
    return {**_rank(inventory, worker, state, reason), "gpus": gpus}


def _rank(
    inventory: Inventory, worker: WorkerRecord | None, state: str, reason: str | None
) -> dict[str, Any]:
    return {
        "rank": inventory.rank,
        "host": inventory.host,
        "state": state,
        "reason": reason,
        "cores": inventory.cores,
        "free_cores": 0,
        "mem": inventory.mem,
        "free_mem": 0,
        "gpus": [],
        "gpu_source": inventory.gpu_source,
        "placeholders": inventory.placeholders,
        "name": inventory.name or None,
        "joined_time": worker and worker.joined_time,
        "end_time": worker and worker.end_time,
        "left_time": worker and worker.left_time,
    }


def _gpu_of(
    node: Node, index: int, measured: Mapping[GpuId, Mapping[str, Any]], drained: Reasons
) -> dict[str, Any]:
    jobs = sorted(node.jobs_on(index))
    state, reason = DRAINED, drained.get(index)
    if reason is None:
        cause, reason = next(iter(node.blocks.get(index, {}).items()), ("free", None))
        state = "booked" if jobs else cause
    return {
        **_gpu(node.inventory, index, state, reason),
        **measured.get((node.rank, index), {}),
        "booked": node.allocated_share(index),
        "jobs": jobs,
    }


def _gpu(inventory: Inventory, index: int, state: str, reason: str | None) -> dict[str, Any]:
    gpu = inventory.gpus[index]
    return {
        "name": gpu.name,
        "uuid": gpu.uuid,
        "model": gpu.model,
        "memory": gpu.memory,
        **Gauge()._asdict(),
        "idle_jobs": [],
        "foreign_process": None,
        "booked": 0,
        "jobs": [],
        "state": state,
        "reason": reason,
    }
