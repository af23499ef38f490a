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
    """What the job would use of each node, preferring earlier candidates. Allocates nothing."""
    request, nnodes, _, oversubscribed = layout
    ntasks = request.ntasks
    offers = []
    for free in candidates:
        capacity = free.capacity(request, oversubscribed)
        if capacity >= ntasks and nnodes <= 1:
            return [free.usage(request, ntasks, oversubscribed)]
        if capacity:
            offers.append((free, capacity))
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
        free.usage(request, count, oversubscribed) for (free, _), count in zip(chosen, counts, strict=True)
    ]


def deal(ntasks: int, limits: Sequence[int]) -> list[int]:
    """Split tasks as evenly as the limits allow, earlier nodes taking the extra ones."""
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
"""A node's free resources, and how many of the job's tasks it could take."""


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
        larger = [free for free, capacity in offers if capacity > each][:extra]
        taken = set(larger)
        others = [free for free, capacity in offers if capacity >= each and free not in taken]
        chosen = [(free, each + 1) for free in larger]
        chosen += [(free, each) for free in others[: layout.nnodes - extra]]
    return _by_rank(chosen) if len(chosen) == layout.nnodes else []


def _in_proportion_to_cores(ntasks: int, offers: list[Offer]) -> list[int]:
    """Lower the offers to the fewest tasks per core that still hold the job."""

    def limits(per_core: int) -> list[int]:
        return [min(capacity, per_core * free.node.inventory.cores) for free, capacity in offers]

    return limits(bisect_left(range(ntasks), ntasks, key=lambda per_core: sum(limits(per_core))))
