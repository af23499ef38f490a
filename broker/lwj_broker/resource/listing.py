"""Ranks and their GPUs, as `lwj resources --json` shows them."""

from collections.abc import Mapping, Sequence
from typing import Any

from lwj.units import from_thousandths
from lwj_broker.overlay.membership import Membership
from lwj_broker.resource.drains import DRAINED, Drains
from lwj_broker.sched.resources import Node

UsedMemory = Sequence[int | None]  # By GPU; empty where no driver tells.


def describe(
    nodes: Mapping[int, Node], used: Mapping[int, UsedMemory], drains: Drains, membership: Membership
) -> dict[str, Any]:
    lost = [
        {"rank": rank, "host": membership.hosts.get(rank), "reason": reason}
        for rank, reason in sorted(membership.lost.items())
    ]
    return {"ranks": [_rank(nodes[rank], used.get(rank, ()), drains) for rank in sorted(nodes)], "lost": lost}


def _rank(node: Node, used: UsedMemory, drains: Drains) -> dict[str, Any]:
    inventory = node.inventory
    reason = drains.reason(inventory.rank, None)
    return {
        "rank": inventory.rank,
        "host": inventory.host,
        "state": DRAINED if reason else "up",
        "reason": reason,
        "cores": inventory.cores,
        "free_cores": from_thousandths(node.free.cores),
        "mem": inventory.mem,
        "free_mem": node.free.mem,
        "gpus": [_gpu(node, index, used, drains) for index in range(len(inventory.gpus))],
        "gpu_source": inventory.gpu_source,
        "placeholders": inventory.placeholders,
    }


def _gpu(node: Node, index: int, used: UsedMemory, drains: Drains) -> dict[str, Any]:
    gpu, jobs = node.inventory.gpus[index], sorted(node.jobs_on(index))
    state, reason = DRAINED, drains.reason(node.inventory.rank, index)
    if reason is None:
        cause, reason = next(iter(node.blocks.get(index, {}).items()), ("free", None))
        state = "booked" if jobs else cause
    return {
        "name": gpu.name,
        "uuid": gpu.uuid,
        "model": gpu.model,
        "memory": gpu.memory,
        "used_memory": used[index] if used else None,
        "booked": node.allocated_share(index),
        "jobs": jobs,
        "state": state,
        "reason": reason,
    }
