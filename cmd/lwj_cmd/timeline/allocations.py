"""Who held which GPU and core when, from jobs' listings."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from lwj.client import Body
from lwj.errors import counted
from lwj.idset import IdSet
from lwj.units import format_duration
from lwj_cmd import job_text

GPU, CORE = "gpu", "core"  # As in `R_lite`.
NOUNS = {GPU: "GPU", CORE: "core"}
MOST_LANES = 128  # Of a kind. With more units than that, each rank's make one lane.
_TOTALS = {GPU: "ngpus", CORE: "ncores"}
_SHORTEST = 1e-3


class Run(NamedTuple):
    """One attempt of a job."""

    id: int
    title: str
    group: str  # Jobs of one group get one colour.
    start: float
    end: float
    exit_code: int | None


class LaneAllocation(NamedTuple):
    run: Run
    share: float  # Of the lane.


@dataclass(eq=False)
class Lane:
    """A GPU or a core, or all that a rank has of either."""

    label: str
    units: int
    allocations: list[LaneAllocation] = field(default_factory=list)

    def load(self) -> Iterator[tuple[float, float, float]]:
        """The stretches of time in which it was held, each with the share. Unscheduled jobs may overlap."""
        steps: defaultdict[float, float] = defaultdict(float)
        for run, share in self.allocations:
            steps[run.start] += share
            steps[run.end] -= share
        level = since = 0.0
        for moment in sorted(steps):
            if level > 1e-9:
                yield since, moment, min(level, 1)
            level, since = level + steps[moment], moment

    def busy_seconds(self) -> float:
        return sum((end - start) * level for start, end, level in self.load())


def ranks_used_by(jobs: Iterable[Body]) -> list[Body]:
    """In place of `resource.list`: the cores and GPUs of each rank, up to the last that a job had."""
    counts: dict[int, dict[str, int]] = {}
    for job in jobs:
        for node in (node for attempt in job["attempts"] for node in attempt["R_lite"] or ()):
            known = counts.setdefault(node["rank"], {CORE: 0, GPU: 0})
            for kind, indexes in node["children"].items():
                known[kind] = max([known[kind], *(span.stop for span in IdSet.parse(indexes).ranges)])
    return [
        {"rank": rank, "cores": known[CORE], "gpus": [{"name": str(index)} for index in range(known[GPU])]}
        for rank, known in sorted(counts.items())
    ]


class Timeline:
    def __init__(self, ranks: list[Body], jobs: Iterable[Body], since: float, now: float) -> None:
        """`ranks` are those of `resource.list`. Time before `since` is left out."""
        self.runs: list[Run] = []
        self.lanes: dict[str, list[Lane]] = {GPU: [], CORE: []}
        self._lane_of: dict[tuple[str, int, int], Lane] = {}
        self._add_lanes(GPU, {rank["rank"]: [gpu["name"] for gpu in rank["gpus"]] for rank in ranks})
        self._add_lanes(CORE, {rank["rank"]: list(map(str, range(rank["cores"]))) for rank in ranks})
        for job in jobs:
            # A job that runs inside another holds nothing of its own.
            for attempt in () if job["jobid"] else job["attempts"]:
                end = attempt["end_time"] or now
                if attempt["starting_time"] and attempt["R_lite"] and end > since:
                    self._add(job, attempt, max(attempt["starting_time"], since), end)
        self.start = min((run.start for run in self.runs), default=now)
        self.end = max((run.end for run in self.runs), default=now)
        self.seconds = max(self.end - self.start, _SHORTEST)

    def idle(self, lanes: list[Lane]) -> float:
        """The part of these lanes' time that no job held."""
        busy = sum(lane.busy_seconds() * lane.units for lane in lanes)
        return max(0, 1 - busy / (self.seconds * sum(lane.units for lane in lanes)))

    def summary(self) -> str:
        latest = {run.id: run for run in self.runs}
        attempts = f" with {len(self.runs)} attempts" if len(self.runs) > len(latest) else ""
        parts = [f"{counted(len(latest), 'job')}{attempts} in {format_duration(self.seconds)}"]
        if failed := sum(bool(run.exit_code) for run in latest.values()):
            parts[0] += f", {failed} failed"
        for kind, lanes in self.lanes.items():
            if lanes:
                units = counted(sum(lane.units for lane in lanes), NOUNS[kind])
                parts.append(f"{units} {self.idle(lanes):.0%} idle")
        return "; ".join(parts)

    def _add_lanes(self, kind: str, names: dict[int, list[str]]) -> None:
        by_rank = sum(map(len, names.values())) > MOST_LANES
        for rank, units in names.items():
            if by_rank and units:
                self.lanes[kind].append(Lane(f"rank {rank}", len(units)))
            for index, name in enumerate(units):
                if not by_rank:
                    place = f"{rank}/{name}" if len(names) > 1 else name
                    self.lanes[kind].append(Lane(f"{NOUNS[kind]} {place}", 1))
                self._lane_of[kind, rank, index] = self.lanes[kind][-1]

    def _add(self, job: Body, attempt: Body, start: float, end: float) -> None:
        title = job_text.title(job)
        group = title if job["name"] or not job["array"] else f"array {job['array']}"
        run = Run(job["id"], title, group, start, max(start, end), attempt["exit_code"])
        self.runs.append(run)
        for kind in self.lanes:
            units = [
                (kind, node_allocation["rank"], index)
                for node_allocation in attempt["R_lite"]
                for index in IdSet.parse(node_allocation.get("children", {}).get(kind, ""))
            ]
            # A rank that has been lost has no lanes, and neither have placeholders.
            known = [unit for unit in units if unit in self._lane_of]
            share = min(1, job[_TOTALS[kind]] / len(units)) if known else 0
            for lane, count in Counter(self._lane_of[unit] for unit in known).items():
                lane.allocations.append(LaneAllocation(run, share * count / lane.units))
