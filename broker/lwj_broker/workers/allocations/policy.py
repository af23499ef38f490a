"""How many allocations the waiting jobs call for. Pure.

The jobs are placed, best first, as the scheduler would place them: on what is free, then on the allocations
that are coming, and only then on new ones. A job that has found a place counts no further.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from lwj.resource.inventory import Inventory
from lwj_broker.sched.placing import Layout, choose_layout, place
from lwj_broker.sched.request import ResourceRequest
from lwj_broker.sched.resources import Node, Resources

# These bound the cost of a plan. The jobs beyond them count once those before have started.
MOST_REQUESTS = 1000
MOST_PARALLEL_JOBS = 1000  # Of one request.


class Offer(NamedTuple):
    """What one source has on its way, and what more it could ask for."""

    shape: Inventory  # Of each worker.
    size: int  # Workers in each allocation.
    most: int  # Allocations at once.
    coming: Sequence[int]  # For each of its allocations, oldest first, the workers that have yet to join.
    ranks: Collection[int] = ()  # Of the workers that have.
    may_ask: bool = True


@dataclass
class Demand:
    """What the waiting jobs want of one source."""

    new: int = 0  # Allocations to ask for.
    unneeded: frozenset[int] = frozenset()  # By their places in `coming`, those that no job waits for.
    placed: int = 0  # Jobs that its coming and new allocations would take at once.
    left: int = 0  # Jobs that it could hold, and for which nobody has a place.
    unfit: int = 0  # Jobs without a place that are not for this source.


def plan(
    waiting: Iterable[tuple[ResourceRequest, int]], free: Iterable[Resources], offers: Sequence[Offer]
) -> list[Demand]:
    """One demand for each offer. `free` is left as it is."""
    counts = Counter[ResourceRequest]()
    for request, count in islice(waiting, MOST_REQUESTS):
        counts[request] += count
    planner = _Planner([resources.copy() for resources in free] if counts else [], offers)
    for request, count in counts.items():
        planner.place(request, count)
    return [supply.conclude() for supply in planner.supplies]


class _Supply:
    """An offer, as the plan uses it up."""

    def __init__(self, offer: Offer) -> None:
        self.offer = offer
        self.node = Node(offer.shape, None)
        self.demand = Demand()
        self.allocations = [self._workers(count) for count in offer.coming]
        self._used: set[Resources] = set()

    @property
    def room(self) -> int:
        return self.offer.most - len(self.allocations) if self.offer.may_ask else 0

    def fresh(self) -> list[Resources]:
        return self._workers(self.offer.size)

    def note(self, jobs: int, used: Iterable[Resources]) -> None:
        self.demand.placed += jobs
        self._used.update(used)

    def conclude(self) -> Demand:
        coming = self.allocations[: len(self.offer.coming)]
        self.demand.new = len(self.allocations) - len(coming)
        self.demand.unneeded = frozenset(at for at, each in enumerate(coming) if self._used.isdisjoint(each))
        return self.demand

    def _workers(self, count: int) -> list[Resources]:
        return [Node(self.offer.shape, None).free for _ in range(count)]


class _Planner:
    def __init__(self, free: list[Resources], offers: Sequence[Offer]) -> None:
        self.supplies = [_Supply(offer) for offer in offers]
        ours = {rank for offer in offers for rank in offer.ranks}
        self._others = [each.node for each in free if each.node.rank not in ours and None not in each.closed]
        # Each node that still has room, and the source from which it would come.
        self._open: dict[Resources, _Supply | None] = {each: None for each in free if each.cores}
        for supply in self.supplies:
            self._open |= {each: supply for allocation in supply.allocations for each in allocation}

    def place(self, request: ResourceRequest, count: int) -> None:
        fit = self._fit_for(request)
        place_some = self._place_singles if request.ntasks == 1 else self._place_parallel
        left = count - place_some(request, count, fit)
        for supply in self.supplies:
            if supply in fit:
                supply.demand.left += left
            else:
                supply.demand.unfit += left

    def _fit_for(self, request: ResourceRequest) -> list[_Supply]:
        """The sources to ask, fewest GPUs first. One with GPUs is the last resort of a job that uses none."""
        able = [supply for supply in self.supplies if supply.node.total.capacity(request)]
        able.sort(key=lambda supply: len(supply.offer.shape.gpus))
        without_gpus = [supply for supply in able if not supply.offer.shape.gpus]
        for choice in (without_gpus, able):
            if choice and (request.ntasks == 1 or choose_layout(request, self._ever(choice))):
                return choice
        return []

    def _ever(self, supplies: Sequence[_Supply]) -> list[Node]:
        """The most that there could be at once, with the nodes that come from no source."""
        nodes = [[supply.node] * supply.offer.most * supply.offer.size for supply in supplies]
        return [*self._others, *(node for some in nodes for node in some)]

    def _place_singles(self, request: ResourceRequest, count: int, fit: Sequence[_Supply]) -> int:
        """Jobs of one task go onto a node all at once, so a million cost no more than ten."""
        request = request._replace(tasks_per_node=0)
        placed = self._fill(request, count, list(self._open))
        for supply in fit:
            while placed < count and supply.room > 0:
                placed += self._fill(request, count - placed, self._ask(supply, supply.fresh()))
        return placed

    def _fill(self, request: ResourceRequest, count: int, nodes: Iterable[Resources]) -> int:
        placed = 0
        for free in nodes:
            if jobs := min(free.capacity(request), count - placed):
                free.take(free.usage(request, jobs, False))
                self._note(jobs, [free])
                placed += jobs
            if placed == count:
                break
        return placed

    def _place_parallel(self, request: ResourceRequest, count: int, fit: Sequence[_Supply]) -> int:
        """A job spans sources only if no single one will do."""
        choices: list[Sequence[_Supply]] = [*([supply] for supply in fit), *([fit] if len(fit) != 1 else [])]
        layout, placed = choose_layout(request, self._ever(fit)), 0
        for supplies in choices:
            while layout and placed < min(count, MOST_PARALLEL_JOBS) and self._place_one(layout, supplies):
                placed += 1
        return placed

    def _place_one(self, layout: Layout, supplies: Sequence[_Supply]) -> bool:
        """Ask for nothing unless the whole job would then have its place."""
        nodes, tried = list(self._open), []
        more = ((supply, supply.fresh()) for supply in supplies for _ in range(supply.room))
        while (usages := place(layout, nodes)) is None:
            if (another := next(more, None)) is None:
                return False
            tried.append(another)
            nodes += another[1]
        by_node = {free.node: free for free in nodes}
        used = [by_node[usage.node] for usage in usages]
        for supply, workers in tried:
            if not set(used).isdisjoint(workers):
                self._ask(supply, workers)
        for free, usage in zip(used, usages, strict=True):
            free.take(usage)
        self._note(1, used)
        return True

    def _ask(self, supply: _Supply, workers: list[Resources]) -> list[Resources]:
        supply.allocations.append(workers)
        self._open |= dict.fromkeys(workers, supply)
        return workers

    def _note(self, jobs: int, used: Sequence[Resources]) -> None:
        for supply in {self._open[free] for free in used}:
            if supply:
                supply.note(jobs, used)
        for free in used:
            if not free.cores:
                del self._open[free]
