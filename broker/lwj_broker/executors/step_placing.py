"""Fitting a step's parts into its parent's allocation. Pure."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from lwj.messages.launch import NodeAllocation


def place(
    parts: Sequence[Mapping[str, Any]], parent: Sequence[NodeAllocation], taken: Iterable[NodeAllocation]
) -> tuple[NodeAllocation, ...] | None:
    """Each part gets the first node that has room for it beside what other steps have `taken`."""
    cores = {node.rank: set(node.cores) for node in parent}
    gpus = {node.rank: set(node.all_gpus()) for node in parent}
    for node in taken:
        cores[node.rank].difference_update(node.cores)
        gpus[node.rank].difference_update(node.all_gpus())

    chosen: dict[int, Mapping[str, Any]] = {}
    for part in parts:
        for index in part["nodes"] or range(len(parent)):
            if index < len(parent) and (rank := parent[index].rank) not in chosen:  # noqa: SIM102
                if len(cores[rank]) >= part["cores"] and len(gpus[rank]) >= part["gpus"]:
                    chosen[rank] = part
                    break
        else:
            return None

    allocation, first_task = [], 0
    for rank, part in sorted(chosen.items()):
        own_cores, own_gpus = sorted(cores[rank])[: part["cores"]], sorted(gpus[rank])[: part["gpus"]]
        by_task = _by_task(tuple(own_gpus), part["tasks"])
        allocation.append(NodeAllocation(rank, first_task, part["tasks"], tuple(own_cores), by_task))
        first_task += part["tasks"]
    return tuple(allocation)


def _by_task(gpus: tuple[int, ...], tasks: int) -> tuple[tuple[int, ...], ...]:
    """GPUs that cannot be dealt evenly belong to all tasks."""
    if not gpus:
        return ()
    each, extra = divmod(len(gpus), tasks)
    return (gpus,) * tasks if extra else tuple(gpus[task * each :][:each] for task in range(tasks))
