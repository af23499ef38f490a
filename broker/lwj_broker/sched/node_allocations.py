"""Turning the scheduler's amounts into the numbered cores and GPUs of a start request, and back."""

from collections.abc import Sequence

from lwj.messages.launch import NodeAllocation
from lwj.units import MILLI

from . import reasons
from .placing import choose_layout, deal, place
from .request import GpuRequest, ResourceRequest
from .resources import Node, NodeUsage, tasks_per_placeholder

Placement = tuple[NodeAllocation, ...]


def own_cores(usage: NodeUsage, request: ResourceRequest) -> int:
    """Take cores for a usage that was just allocated; return them as bits.

    Whole cores are the job's own, lowest first. Jobs with a fraction own none: see `_pooled_cores`.
    """
    if request.cores % MILLI:
        return 0
    node = usage.node
    before = left = node.unowned_cores
    for _ in range(usage.cores // MILLI):
        left &= left - 1
    node.unowned_cores = left
    return before ^ left


def assign(usage: NodeUsage, request: ResourceRequest, first_task: int, owned: int) -> NodeAllocation:
    cores = _bits(owned) if owned else _pooled_cores(usage.node)
    return NodeAllocation(usage.node.rank, first_task, usage.ntasks, cores, *_gpus(usage, request.gpus))


def usage_of(part: NodeAllocation, request: ResourceRequest, node: Node) -> NodeUsage:
    """The inverse of `assign`. GPUs that have vanished since are left out."""
    cores = part.ntasks * request.cores if request.cores_stated else len(part.cores) * MILLI
    gpus, wanted = node.inventory.gpus, request.gpus
    indexes = [index for task in part.gpus for index in task if index < len(gpus)]
    gpu_shares = tuple((index, wanted.units(gpus[index])) for index in indexes) if wanted else ()
    return NodeUsage(node, part.ntasks, cores, part.ntasks * request.mem, gpu_shares)


def unscheduled_placement(request: ResourceRequest, nodes: Sequence[Node]) -> Placement:
    """Wreck's placement: the first ranks, each numbering its cores and GPUs from 0.

    Cores and memory may be oversubscribed, but a task is never told of a GPU that is not there.
    """
    lenient = request._replace(cores=MILLI, cores_stated=False, mem=0)
    count = request.nnodes or min(request.ntasks, len(nodes))
    candidates = [node.total for node in nodes]
    layout = choose_layout(lenient, nodes)
    if layout is None:
        raise reasons.refusal(lenient, nodes)
    counts = deal(request.ntasks, [request.ntasks] * count)
    dealt = list(zip(candidates, counts, strict=False))
    if all(free.capacity(lenient, oversubscribed=True) >= ntasks for free, ntasks in dealt):
        usages = [free.usage(lenient, ntasks, oversubscribed=True) for free, ntasks in dealt]
    else:
        usages = place(layout, candidates) or []
    parts, first_task = [], 0
    for usage in usages:
        ncores = min(-(-usage.ntasks * request.cores // MILLI), usage.node.inventory.cores)
        parts.append(assign(usage, request, first_task, (1 << ncores) - 1))
        first_task += usage.ntasks
    return tuple(parts)


def _bits(mask: int) -> tuple[int, ...]:
    indexes = []
    while mask:
        lowest = mask & -mask
        indexes.append(lowest.bit_length() - 1)
        mask ^= lowest
    return tuple(indexes)


def _pooled_cores(node: Node) -> tuple[int, ...]:
    """Jobs with fractions of a core share the highest cores, as many as the fractions add up to."""
    pooled = node.unowned_cores.bit_count() * MILLI - node.free.cores
    return _bits(node.unowned_cores)[-pooled // MILLI :]


def _gpus(usage: NodeUsage, wanted: GpuRequest | None) -> tuple[tuple[tuple[int, ...], ...], tuple[int, ...]]:
    """Each task's GPUs, and its share of one."""
    if wanted is None:
        return (), ()
    each = wanted.per_task
    if usage.node.inventory.placeholders:
        sharing = tasks_per_placeholder(wanted)
        indexes = [number // sharing for number in range(usage.ntasks * each)]
        shares = (wanted.thousandths or MILLI,) * usage.ntasks if wanted.shared else ()
    else:
        indexes = [index for index, _ in usage.gpu_shares]
        sizes = usage.node.gpu_sizes
        # Rounded down, so that tasks which cap themselves by their shares never add up to more than a GPU.
        shares = (
            tuple(units * MILLI // sizes[i] or 1 for i, units in usage.gpu_shares) if wanted.shared else ()
        )
    return tuple([tuple(indexes[start : start + each]) for start in range(0, len(indexes), each)]), shares
