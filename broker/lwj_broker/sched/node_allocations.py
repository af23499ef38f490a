"""Between the scheduler's amounts and the numbered cores and cards that a shell is told."""

from collections.abc import Sequence

from lwj.messages.launch import NodeAllocation
from lwj.units import WHOLE

from . import reasons
from .placing import choose_layout, deal, place
from .request import GpuRequest, ResourceRequest
from .room import Node, Spot, tasks_per_placeholder

Placement = tuple[NodeAllocation, ...]


def own_cores(spot: Spot, request: ResourceRequest) -> int:
    """Take cores for a spot that was just allocated; return them as bits.

    Whole cores are the job's own, lowest first. Jobs with a fraction own none: see `_pooled_cores`.
    """
    if request.cores % WHOLE:
        return 0
    node = spot.node
    before = left = node.unowned_cores
    for _ in range(spot.cores // WHOLE):
        left &= left - 1
    node.unowned_cores = left
    return before ^ left


def assign(spot: Spot, request: ResourceRequest, first_task: int, owned: int) -> NodeAllocation:
    cores = _bits(owned) if owned else _pooled_cores(spot.node)
    return NodeAllocation(spot.node.rank, first_task, spot.ntasks, cores, *_cards(spot, request.cards))


def spot_of(part: NodeAllocation, request: ResourceRequest, node: Node) -> Spot:
    """The inverse of `assign`. Cards that have vanished since are left out."""
    cores = part.ntasks * request.cores if request.cores_stated else len(part.cores) * WHOLE
    gpus, wanted = node.inventory.gpus, request.cards
    indexes = [index for task in part.gpus for index in task if index < len(gpus)]
    portions = tuple((index, wanted.units(gpus[index])) for index in indexes) if wanted else ()
    return Spot(node, part.ntasks, cores, part.ntasks * request.mem, portions)


def unscheduled_placement(request: ResourceRequest, nodes: Sequence[Node]) -> Placement:
    """Wreck's placement: the first ranks, each numbering its cores and cards from 0.

    Cores and memory may be oversubscribed, but a task is never told of a card that is not there.
    """
    lenient = request._replace(cores=WHOLE, cores_stated=False, mem=0)
    count = request.nnodes or min(request.ntasks, len(nodes))
    rooms = [node.idle for node in nodes]
    layout = choose_layout(lenient, nodes)
    if layout is None:
        raise reasons.refusal(lenient, nodes)
    counts = deal(request.ntasks, [request.ntasks] * count)
    shares = list(zip(rooms, counts, strict=False))
    if all(room.capacity(lenient, crowded=True) >= ntasks for room, ntasks in shares):
        spots = [room.spot(lenient, ntasks, crowded=True) for room, ntasks in shares]
    else:
        spots = place(layout, rooms) or []
    parts, first_task = [], 0
    for spot in spots:
        ncores = min(-(-spot.ntasks * request.cores // WHOLE), spot.node.inventory.cores)
        parts.append(assign(spot, request, first_task, (1 << ncores) - 1))
        first_task += spot.ntasks
    return tuple(parts)


def _bits(mask: int) -> tuple[int, ...]:
    indexes = []
    while mask:
        lowest = mask & -mask
        indexes.append(lowest.bit_length() - 1)
        mask ^= lowest
    return tuple(indexes)


def _pooled_cores(node: Node) -> tuple[int, ...]:
    """Fractions float on the highest cores, as many as they add up to, so that none is stranded."""
    pooled = node.unowned_cores.bit_count() * WHOLE - node.free.cores
    return _bits(node.unowned_cores)[-pooled // WHOLE :]


def _cards(spot: Spot, wanted: GpuRequest | None) -> tuple[tuple[tuple[int, ...], ...], tuple[int, ...]]:
    """Each task's cards, and its share of one."""
    if wanted is None:
        return (), ()
    each = wanted.per_task
    if spot.node.inventory.placeholders:
        sharing = tasks_per_placeholder(wanted)
        indexes = [number // sharing for number in range(spot.ntasks * each)]
        shares = (wanted.thousandths or WHOLE,) * spot.ntasks if wanted.shared else ()
    else:
        indexes = [index for index, _ in spot.portions]
        sizes = spot.node.card_sizes
        # Rounded down, so that tasks which cap themselves by their shares never add up to more than a card.
        shares = tuple(units * WHOLE // sizes[i] or 1 for i, units in spot.portions) if wanted.shared else ()
    return tuple([tuple(indexes[start : start + each]) for start in range(0, len(indexes), each)]), shares
