"""The waiting jobs, arranged so that a decision never depends on how many there are.

Consecutive ids queued together are one *run*, so an array of a million is one object. Runs of the same
request and group form a *bucket*: if its first job does not fit, none does. Buckets of similar requests form
a *family*, and a pass gives up on a family after `DEPTH` buckets that do not fit. So many different GPU jobs
neither slow a decision nor hide a job that only needs a core.
"""

import heapq
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from sortedcontainers import SortedDict, SortedList

from .request import Family, ResourceRequest

DEPTH = 16
_MOST_RUNS_COUNTED = 2000

SortKey = tuple[int, int]
"""Minus the priority, then an id: the smallest goes first."""


@dataclass(slots=True, eq=False)
class Run:
    """The jobs `first` to `last`. Runs never overlap, so `last`, which a start leaves alone, orders them."""

    order: SortKey
    first: int
    last: int
    bucket: "Bucket"

    def __lt__(self, other: "Run") -> bool:
        return self.order < other.order

    @property
    def priority(self) -> int:
        return -self.order[0]


@dataclass(slots=True, eq=False)
class Bucket:
    request: ResourceRequest
    group: int | None
    runs: list[Run] = field(default_factory=list)
    """A heap. An emptied run stays in it until it comes to the top, or such runs are the majority."""
    emptied: int = 0
    size: int = 0
    """How many jobs it has."""
    listed: tuple[SortKey, "Bucket"] | None = None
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
        self.buckets: dict[int | None, dict[ResourceRequest, Bucket]] = {}
        """By group, then by request."""
        self.gpu_jobs = 0
        self._runs = SortedDict()  # by last id
        self._families: dict[Family, SortedList] = {}
        self._gpu_jobs_ahead: dict[Run, int] | None = None

    def __iter__(self) -> Iterator[Bucket]:
        return (bucket for group in self.buckets.values() for bucket in group.values())

    def add(self, ids: Sequence[int], request: ResourceRequest, priority: int, group: int | None) -> None:
        for first, last in _stretches(ids):
            buckets = self.buckets.setdefault(group, {})
            bucket = buckets.get(request)
            if bucket is None:
                bucket = buckets[request] = Bucket(request, group)
            run = self._runs.get(first - 1)
            if run and run.bucket is bucket and run.priority == priority and not bucket.emptied:
                # Jobs that come one by one, as released ones do, then cost no more than an array.
                # A run that grew past an emptied one would be out of place in the heap.
                self._runs[last] = self._runs.pop(run.last)
                run.order, run.last = (-priority, last), last
            else:
                self._add_run(Run((-priority, last), first, last, bucket))
            self._count(bucket, last - first + 1)
            self.restore(bucket)

    def find(self, job_id: int) -> Run | None:
        index = self._runs.bisect_left(job_id)
        if index == len(self._runs):
            return None
        run: Run = self._runs.peekitem(index)[1]
        return run if run.first <= job_id else None

    def remove(self, run: Run, job_id: int) -> None:
        """Take one job out of the run that holds it."""
        first, bucket = run.first, run.bucket
        run.first = job_id + 1
        self._count(bucket, -1)
        if first == job_id < run.last:
            return
        if first < job_id:
            self._add_run(Run((run.order[0], job_id - 1), first, job_id - 1, bucket))
        if job_id == run.last:
            del self._runs[run.last]
            self._drop_emptied_run(bucket)
        if bucket.runs:
            self.restore(bucket)
            return
        self.set_aside(bucket)
        del self.buckets[bucket.group][bucket.request]
        if not self.buckets[bucket.group]:
            del self.buckets[bucket.group]

    def take(self, run: Run, count: int) -> range:
        """Take out so many of its first jobs."""
        ids = range(run.first, run.first + count)
        run.first = ids[-1]
        self._count(run.bucket, 1 - count)
        self.remove(run, run.first)
        return ids

    def set_aside(self, bucket: Bucket) -> None:
        """Hide a bucket from `candidates`, so that jobs which cannot start do not count towards `DEPTH`."""
        if bucket.listed is not None:
            family = self._families[bucket.request.family]
            family.remove(bucket.listed)
            bucket.listed = None
            if not family:
                del self._families[bucket.request.family]

    def restore(self, bucket: Bucket) -> None:
        """Show a bucket to `candidates`, at the place of its first job."""
        order = bucket.head.order
        if bucket.listed is not None and bucket.listed[0] == order:
            return
        family = self._families.get(bucket.request.family)
        if family is None:
            family = self._families[bucket.request.family] = SortedList()
        if bucket.listed is not None:
            family.remove(bucket.listed)
        bucket.listed = (order, bucket)
        family.add(bucket.listed)

    def first(self) -> Bucket | None:
        """The bucket of the best job that is not set aside."""
        best = min([family[0] for family in self._families.values()], default=None)
        return best[1] if best else None

    def candidates(self) -> Iterator[Bucket]:
        """Yield buckets, best first.

        The caller may take a bucket's first job or set the bucket aside. If it does neither, the bucket is
        passed over for the rest of this pass.
        """
        heap = [(family[0], 0, family) for family in self._families.values()]
        heapq.heapify(heap)
        while heap:
            entry, passed, family = heapq.heappop(heap)
            bucket = entry[1]
            first = bucket.head.first
            yield bucket
            if bucket.listed is entry and bucket.head.first == first:
                passed += 1
            if passed < min(DEPTH, len(family)):
                heapq.heappush(heap, (family[passed], passed, family))

    def gpu_jobs_ahead(self) -> dict[Run, int]:
        """For each run that wants GPUs, the jobs of such runs before it. Empty if there are very many."""
        if len(self._runs) > _MOST_RUNS_COUNTED:
            return {}
        if self._gpu_jobs_ahead is None:
            runs = sorted(run for run in self._runs.values() if run.bucket.request.gpus)
            totals = itertools.accumulate((run.last - run.first + 1 for run in runs), initial=0)
            self._gpu_jobs_ahead = dict(zip(runs, totals, strict=False))
        return self._gpu_jobs_ahead

    def validate(self) -> None:
        buckets = list(self)
        runs = [run for bucket in buckets for run in bucket.runs if run.first <= run.last]
        runs.sort(key=lambda run: run.last)
        assert runs == list(self._runs.values()), "a run is missing from its bucket or from the index"
        assert all(a.last < b.first for a, b in itertools.pairwise(runs)), "a job is queued twice"
        for bucket in buckets:
            live = [run for run in bucket.runs if run.first <= run.last]
            assert bucket.head is min(live) and bucket.emptied == len(bucket.runs) - len(live)
            assert bucket.size == sum(run.last - run.first + 1 for run in live)
        assert self.gpu_jobs == sum(bucket.size for bucket in buckets if bucket.request.gpus)
        listed = sorted((bucket.head.order, bucket) for bucket in buckets if bucket.listed)
        assert listed == sorted(entry for family in self._families.values() for entry in family)

    def _count(self, bucket: Bucket, jobs: int) -> None:
        bucket.size += jobs
        if bucket.request.gpus:
            self.gpu_jobs += jobs
            self._gpu_jobs_ahead = None

    def _add_run(self, run: Run) -> None:
        self._runs[run.last] = run
        heapq.heappush(run.bucket.runs, run)

    @staticmethod
    def _drop_emptied_run(bucket: Bucket) -> None:
        bucket.emptied += 1
        if 2 * bucket.emptied > len(bucket.runs):
            bucket.runs = sorted(run for run in bucket.runs if run.first <= run.last)
            bucket.emptied = 0
        while bucket.runs and bucket.head.first > bucket.head.last:
            heapq.heappop(bucket.runs)
            bucket.emptied -= 1
