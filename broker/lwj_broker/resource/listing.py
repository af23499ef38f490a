"""Ranks and their GPUs, as `lwj resources --json` shows them."""

from collections.abc import Mapping, Sequence
from typing import Any

from lwj.resource.inventory import Inventory
from lwj.units import from_thousandths
from lwj_broker.overlay.membership import Membership
from lwj_broker.resource.drains import DRAINED, Drains
from lwj_broker.resource.worker_records import WorkerRecord
from lwj_broker.sched.resources import Node

UsedMemory = Sequence[int | None]  # By GPU; empty where no driver tells.
Reasons = Mapping[int | None, str]  # Of a rank's drains, by GPU.

_STANDBY = "it runs no jobs while there is a source of workers without --keep-local"


def describe(
    nodes: Mapping[int, Node],
    standby: Mapping[int, Inventory],
    workers: Mapping[int, WorkerRecord],
    used: Mapping[int, UsedMemory],
    drains: Drains,
    membership: Membership,
) -> dict[str, Any]:
    lost = [
        {"rank": rank, "host": membership.hosts.get(rank), "reason": reason}
        for rank, reason in sorted(membership.lost.items())
    ]
    ranks = [
        _available(node, workers.get(rank), used.get(rank, ()), drains.of(node.inventory))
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


def _available(node: Node, worker: WorkerRecord | None, used: UsedMemory, drained: Reasons) -> dict[str, Any]:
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
        "free_mem": node.free.mem,
        "gpus": [_gpu_of(node, index, used, drained) for index in range(len(inventory.gpus))],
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


def _gpu_of(node: Node, index: int, used: UsedMemory, drained: Reasons) -> dict[str, Any]:
    jobs = sorted(node.jobs_on(index))
    state, reason = DRAINED, drained.get(index)
    if reason is None:
        cause, reason = next(iter(node.blocks.get(index, {}).items()), ("free", None))
        state = "booked" if jobs else cause
    return {
        **_gpu(node.inventory, index, state, reason),
        "used_memory": used[index] if used else None,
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
        "used_memory": None,
        "booked": 0,
        "jobs": [],
        "state": state,
        "reason": reason,
    }
