"""What is kept for the first waiting job, so that the jobs which backfill around it cannot starve it.

Running jobs are imagined to end one by one until the first job fits. The last of them, the *pivot*, sets
its start. A later job may then run if

- it uses only what the first job will leave spare, or
- walltimes say that it ends before the pivot does, or
- the pivot has no walltime and was already running when the first job came to the front.

The last rule keeps a machine busy when nobody gives walltimes. It is a bet, and a bounded one: when the
jobs that it first waited for are gone, the first job waits only for those which were let in meanwhile.
Jobs are imagined to end oldest first, so a job let in on spare resources never becomes the pivot.
"""

import math
from collections.abc import Iterable, Iterator

from .placing import Layout, place
from .pool import Allocation, Pool
from .room import Room, Spot

ALLOCATIONS_PER_RELEASE = 64
"""Planning looks at every allocation, so a plan for many of them is kept through several releases."""


class Reservation:
    def __init__(self, job_id: int, layout: Layout, since: int, pool: Pool) -> None:
        """Plan for a job that came to the front after `since` allocations had been made."""
        self.job_id = job_id
        self.releases_left = len(pool.allocations) // ALLOCATIONS_PER_RELEASE
        self.start = -math.inf
        """When the job will start at the latest; in the past if that is unknown."""
        self.betting = False
        self.layout = layout
        self._pool = pool
        self._spare: dict[int, Room] = {}
        """By rank, what will be free beside the job. Nodes that the plan does not touch are left out."""

        allocations = sorted(pool.allocations, key=lambda it: (it.end, it.serial < since, it.serial))
        spots, pivot = self._imagine_ending(allocations)
        if spots is None:
            spots = self._imagine_turn()
        elif pivot and pivot.end < math.inf:
            self.start = pivot.end
        elif pivot:
            self.betting = pivot.serial < since
        self._spare = {spot.node.rank: self._future(spot) for spot in spots}
        for spot in spots:
            self._spare[spot.node.rank].take(spot)

    def admit(self, layout: Layout, spots: list[Spot], now: float) -> list[Spot] | None:
        """Where a later job, which fits now in `spots`, may run without starving the first."""
        walltime = layout.request.walltime
        if walltime and now + walltime <= self.start:
            return spots
        beside = place(layout, self._narrow(self._pool.free_nodes.rooms(layout.request)))
        if beside is None:
            return spots if self.betting else None
        for spot in beside:
            if spare := self._spare.get(spot.node.rank):
                spare.take(spot)
        return beside

    def _narrow(self, rooms: Iterable[Room]) -> Iterator[Room]:
        for room in rooms:
            spare = self._spare.get(room.node.rank)
            yield room.within(spare) if spare else room

    def _future(self, spot: Spot) -> Room:
        node = spot.node
        if node.rank not in self._spare:
            self._spare[node.rank] = node.free.copy()
        return self._spare[node.rank]

    def _imagine_ending(self, allocations: list[Allocation]) -> tuple[list[Spot] | None, Allocation | None]:
        """End allocations in turn until the job fits; return its spots and the pivot."""
        request, crowded = self.layout.request, self.layout.crowded
        nodes = self._pool.nodes
        capacities = {rank: node.free.capacity(request, crowded) for rank, node in nodes.items()}
        total = sum(capacities.values())
        for allocation in allocations:
            before = total
            for spot in allocation.spots:
                if self._pool.has(spot.node):
                    room = self._future(spot)
                    room.give_back(spot)
                    capacity = room.capacity(request, crowded)
                    total += capacity - capacities[spot.node.rank]
                    capacities[spot.node.rank] = capacity
            if total > before and total >= request.ntasks:
                # What is busy anyway goes first, which leaves the most that is free now to others.
                untouched = (node.free for rank, node in nodes.items() if rank not in self._spare)
                if spots := place(self.layout, [*self._spare.values(), *untouched]):
                    return spots, allocation
        return None, None

    def _imagine_turn(self) -> list[Spot]:
        """Plan on cards that other instances hold. That may take days, so only cards are kept."""
        self._spare = {rank: node.usable.copy() for rank, node in self._pool.nodes.items()}
        spots = place(self.layout, self._spare.values()) or []
        return [spot._replace(cores=0, mem=0) for spot in spots]
