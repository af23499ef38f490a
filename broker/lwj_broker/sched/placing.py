"""Fitting a job's tasks into free resources: which nodes, and how many tasks on each."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from .request import ResourceRequest
from .resources import Node, NodeUsage, Resources


class Layout(NamedTuple):
    """How a request is spread. It is settled on the idle instance, so load never changes a job's shape."""

    request: ResourceRequest
    nnodes: int
    """0 for the fewest that fit."""
    even: bool
    """Whether the nodes' numbers of tasks must differ by at most one."""
    oversubscribed: bool
    """Whether the tasks outnumber the cores, and so share those of their nodes."""


def choose_layout(request: ResourceRequest, nodes: Collection[Node]) -> Layout | None:
    """The strictest layout that fits these nodes when they are idle, if any does."""
    for oversubscribed in (False,) if request.cores_stated else (False, True):
        if request.nnodes:
            layouts = [Layout(request, request.nnodes, even, oversubscribed) for even in (True, False)]
        elif oversubscribed:
            suitable = sum(node.total.capacity(request, oversubscribed) > 0 for node in nodes)
            layouts = [Layout(request, min(suitable, request.ntasks), False, oversubscribed)]
        else:
            layouts = [Layout(request, 0, False, oversubscribed)]
        for layout in layouts:
            if place(layout, (node.total for node in nodes)):
                return layout
    return None


def place(layout: Layout, candidates: Iterable[Resources]) -> list[NodeUsage] | None:
    """Find the job a usage in some of the free resources, preferring earlier ones. Allocates nothing."""
    request, nnodes, _, oversubscribed = layout
    ntasks = request.ntasks
    offers = []
    for resources in candidates:
        capacity = resources.capacity(request, oversubscribed)
        if capacity >= ntasks and nnodes <= 1:
            return [resources.usage(request, ntasks, oversubscribed)]
        if capacity:
            offers.append((resources, capacity))
    if len(offers) < max(nnodes, 2):
        return None
    chosen = _exactly(layout, offers) if nnodes else _fewest(ntasks, offers)
    limits = [capacity for _, capacity in chosen]
    if sum(limits) < ntasks:
        return None
    if oversubscribed and not layout.even:
        limits = _in_proportion_to_cores(ntasks, chosen)
    counts = deal(ntasks, limits)
    return [
        resources.usage(request, count, oversubscribed)
        for (resources, _), count in zip(chosen, counts, strict=True)
    ]


def deal(ntasks: int, limits: Sequence[int]) -> list[int]:
    """Split tasks as evenly as the limits allow, earlier places taking the extra ones."""
    left, places, level = ntasks, len(limits), 0
    for limit in sorted(limits):
        level = left // places
        if limit > level:
            break
        left, places, level = left - limit, places - 1, limit
    counts = [min(limit, level) for limit in limits]
    extra = ntasks - sum(counts)
    for index, limit in enumerate(limits):
        if extra and limit > level:
            counts[index] += 1
            extra -= 1
    return counts


Offer = tuple[Resources, int]
"""A room, and how many of the job's tasks it could take."""


def _by_rank(offers: Iterable[Offer]) -> list[Offer]:
    return sorted(offers, key=lambda offer: offer[0].node.rank)


def _largest_first(offers: Iterable[Offer]) -> list[Offer]:
    return sorted(offers, key=lambda offer: -offer[1])


def _fewest(ntasks: int, offers: list[Offer]) -> list[Offer]:
    chosen = []
    for offer in _largest_first(offers):
        chosen.append(offer)
        ntasks -= offer[1]
        if ntasks <= 0:
            return _by_rank(chosen)
    return []


def _exactly(layout: Layout, offers: list[Offer]) -> list[Offer]:
    """Choose `layout.nnodes` offers, or none."""
    if not layout.even:
        chosen = _largest_first(offers)[: layout.nnodes]
    else:
        each, extra = divmod(layout.request.ntasks, layout.nnodes)
        larger = [resources for resources, capacity in offers if capacity > each][:extra]
        taken = set(larger)
        others = [resources for resources, capacity in offers if capacity >= each and resources not in taken]
        chosen = [(resources, each + 1) for resources in larger]
        chosen += [(resources, each) for resources in others[: layout.nnodes - extra]]
    return _by_rank(chosen) if len(chosen) == layout.nnodes else []


def _in_proportion_to_cores(ntasks: int, offers: list[Offer]) -> list[int]:
    """Lower the offers to the fewest tasks per core that still hold the job."""

    def limits(per_core: int) -> list[int]:
        return [min(capacity, per_core * resources.node.inventory.cores) for resources, capacity in offers]

    return limits(bisect_left(range(ntasks), ntasks, key=lambda per_core: sum(limits(per_core))))
