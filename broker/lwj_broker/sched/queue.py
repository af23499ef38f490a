"""The waiting jobs, arranged so that a decision never depends on how many there are.

Consecutive ids queued together are one *run*, so an array of a million is one object. Runs of the same
request and group form a *lane*: if its first job does not fit, none does. Lanes of similar requests form a
*family*, and a pass gives up on a family after `DEPTH` lanes that do not fit. Thus a crowd of GPU jobs,
all different, neither slows a decision nor hides a job that only needs a core.
"""

import heapq
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from sortedcontainers import SortedDict, SortedList

from .request import Family, ResourceRequest

DEPTH = 16

Order = tuple[int, int]
"""Minus the priority, then an id: the smallest goes first."""


@dataclass(slots=True, eq=False)
class Run:
    """The jobs `first` to `last`. Runs never overlap, so `last`, which a start leaves alone, orders them."""

    order: Order
    first: int
    last: int
    lane: "Lane"

    def __lt__(self, other: "Run") -> bool:
        return self.order < other.order

    @property
    def priority(self) -> int:
        return -self.order[0]


@dataclass(slots=True, eq=False)
class Lane:
    request: ResourceRequest
    group: int | None
    runs: list[Run] = field(default_factory=list)
    """A heap. An emptied run stays in it until it comes to the top, or such runs are the majority."""
    emptied: int = 0
    listed: tuple[Order, "Lane"] | None = None
    """Its entry in its family; None while it is set aside."""
    first_since: tuple[int, int] | None = None
    """Which of its jobs was last seen first in the whole queue, and how many allocations preceded that."""

    @property
    def head(self) -> Run:
        return self.runs[0]


def _stretches(ids: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Yield the first and last of each stretch of consecutive ids."""
    if not ids:
        return
    if isinstance(ids, range) and ids.step == 1:
        yield ids[0], ids[-1]
        return
    first, *others = sorted(ids)
    last = first
    for job_id in others:
        if job_id != last + 1:
            yield first, last
            first = job_id
        last = job_id
    yield first, last


class Queue:
    def __init__(self) -> None:
        self.lanes: dict[int | None, dict[ResourceRequest, Lane]] = {}
        """By group, then by request."""
        self._runs = SortedDict()  # by last id
        self._families: dict[Family, SortedList] = {}

    def add(self, ids: Sequence[int], request: ResourceRequest, priority: int, group: int | None) -> None:
        for first, last in _stretches(ids):
            lanes = self.lanes.setdefault(group, {})
            lane = lanes.get(request)
            if lane is None:
                lane = lanes[request] = Lane(request, group)
            run = self._runs.get(first - 1)
            if run and run.lane is lane and run.priority == priority:
                # Jobs that come one by one, as released ones do, then cost no more than an array.
                self._runs[last] = self._runs.pop(run.last)
                run.order, run.last = (-priority, last), last
            else:
                self._add_run(Run((-priority, last), first, last, lane))
            self.restore(lane)

    def find(self, job_id: int) -> Run | None:
        index = self._runs.bisect_left(job_id)
        if index == len(self._runs):
            return None
        run: Run = self._runs.peekitem(index)[1]
        return run if run.first <= job_id else None

    def remove(self, run: Run, job_id: int) -> None:
        """Take one job out of the run that holds it."""
        first, lane = run.first, run.lane
        run.first = job_id + 1
        if first == job_id < run.last:
            return
        if first < job_id:
            self._add_run(Run((run.order[0], job_id - 1), first, job_id - 1, lane))
        if job_id == run.last:
            del self._runs[run.last]
            self._drop_emptied_run(lane)
        if lane.runs:
            self.restore(lane)
            return
        self.set_aside(lane)
        del self.lanes[lane.group][lane.request]
        if not self.lanes[lane.group]:
            del self.lanes[lane.group]

    def set_aside(self, lane: Lane) -> None:
        """Hide a lane from `candidates`, so that jobs which cannot start take no one's turn."""
        if lane.listed is not None:
            family = self._families[lane.request.family]
            family.remove(lane.listed)
            lane.listed = None
            if not family:
                del self._families[lane.request.family]

    def restore(self, lane: Lane) -> None:
        """Show a lane to `candidates`, at the place of its first job."""
        order = lane.head.order
        if lane.listed is not None and lane.listed[0] == order:
            return
        family = self._families.get(lane.request.family)
        if family is None:
            family = self._families[lane.request.family] = SortedList()
        if lane.listed is not None:
            family.remove(lane.listed)
        lane.listed = (order, lane)
        family.add(lane.listed)

    def first(self) -> Lane | None:
        """The lane of the best job that is not set aside."""
        best = min([family[0] for family in self._families.values()], default=None)
        return best[1] if best else None

    def candidates(self) -> Iterator[Lane]:
        """Yield lanes, best first.

        The caller may take a lane's first job or set the lane aside. If it does neither, the lane is
        passed over for the rest of this pass.
        """
        turns = [(family[0], 0, family) for family in self._families.values()]
        heapq.heapify(turns)
        while turns:
            entry, passed, family = heapq.heappop(turns)
            lane = entry[1]
            first = lane.head.first
            yield lane
            if lane.listed is entry and lane.head.first == first:
                passed += 1
            if passed < min(DEPTH, len(family)):
                heapq.heappush(turns, (family[passed], passed, family))

    def validate(self) -> None:
        lanes = [lane for lanes in self.lanes.values() for lane in lanes.values()]
        runs = [run for lane in lanes for run in lane.runs if run.first <= run.last]
        runs.sort(key=lambda run: run.last)
        assert runs == list(self._runs.values()), "a run is missing from its lane or from the index"
        assert all(a.last < b.first for a, b in itertools.pairwise(runs)), "a job is queued twice"
        for lane in lanes:
            live = [run for run in lane.runs if run.first <= run.last]
            assert lane.head is min(live) and lane.emptied == len(lane.runs) - len(live)
        listed = sorted((lane.head.order, lane) for lane in lanes if lane.listed)
        assert listed == sorted(entry for family in self._families.values() for entry in family)

    def _add_run(self, run: Run) -> None:
        self._runs[run.last] = run
        heapq.heappush(run.lane.runs, run)

    @staticmethod
    def _drop_emptied_run(lane: Lane) -> None:
        lane.emptied += 1
        if 2 * lane.emptied > len(lane.runs):
            lane.runs = sorted(run for run in lane.runs if run.first <= run.last)
            lane.emptied = 0
        while lane.runs and lane.head.first > lane.head.last:
            heapq.heappop(lane.runs)
            lane.emptied -= 1
