"""Placements that go around the scheduler, and so allocate nothing."""

from collections.abc import Container
from typing import Any

from lwj.errors import LwjError, counted, quoted
from lwj.idset import IdSet
from lwj.messages.launch import NodeAllocation

_MOST_PER_RANK = 1 << 16


def inside(parent: tuple[NodeAllocation, ...]) -> tuple[NodeAllocation, ...]:
    """One task on each of a job's ranks, with all that the job has there."""
    return tuple(
        NodeAllocation(node.rank, task, 1, node.cores, (node.all_gpus(),) if node.gpus else ())
        for task, node in enumerate(parent)
    )


def from_r_lite(r_lite: list[Any], ntasks: int, ranks: Container[int]) -> tuple[NodeAllocation, ...]:
    """Deal the tasks in blocks over the ranks that a script wrote into the record."""
    if not 0 < len(r_lite) <= ntasks:
        raise LwjError(f"R_lite has {counted(len(r_lite), 'rank')} for {counted(ntasks, 'task')}; correct it")
    each, extra = divmod(ntasks, len(r_lite))
    allocation: dict[int, NodeAllocation] = {}
    for node, entry in enumerate(r_lite):
        rank, cores, gpus = _read(entry)
        if rank not in ranks or rank in allocation:
            raise LwjError(f"R_lite names rank {rank} twice, or the instance lacks it; correct it")
        count = each + (node < extra)
        per_task = tuple(gpus[task::count] or gpus for task in range(count)) if gpus else ()
        allocation[rank] = NodeAllocation(rank, node * each + min(node, extra), count, cores, per_task)
    return tuple(allocation.values())


def _read(entry: Any) -> tuple[int, tuple[int, ...], tuple[int, ...]]:
    try:
        children = entry.get("children", {})
        cores, gpus = IdSet.parse(str(children.get("core", 0))), IdSet.parse(str(children.get("gpu", "")))
        if not cores or max(len(cores), len(gpus)) > _MOST_PER_RANK:
            raise ValueError
        return int(entry["rank"]), tuple(cores), tuple(gpus)
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
        shape = '{"rank": 0, "children": {"core": "0-1"}}'
        raise LwjError(f"R_lite holds {quoted(entry)}; each entry must look like {shape}") from None
