"""Who held which GPU and core when, from jobs' listings."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from lwj.client import Body
from lwj.errors import counted
from lwj.idset import IdSet
from lwj.units import format_duration
from lwj_cmd import job_text
from lwj_cmd import ranks as rank_text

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
    start: float  # A worker is there for only a part of the time.
    end: float
    worker: str | None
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
        # By kind and rank: each run, the indexes that it held there, and its share of each.
        self._held: defaultdict[tuple[str, int], list[tuple[Run, str, float]]] = defaultdict(list)
        for job in jobs:
            # A job that runs inside another holds nothing of its own.
            for attempt in () if job["jobid"] else job["attempts"]:
                end = attempt["end_time"] or now
                if attempt["starting_time"] and attempt["R_lite"] and end > since:
                    self._add(job, attempt, max(attempt["starting_time"], since), end)
        self.start = min((run.start for run in self.runs), default=now)
        self.end = max((run.end for run in self.runs), default=now)
        self.seconds = max(self.end - self.start, _SHORTEST)
        shown = [rank for rank in ranks if self._is_shown(rank)]
        self._add_lanes(GPU, [(rank, [gpu["name"] for gpu in rank["gpus"]]) for rank in shown])
        self._add_lanes(CORE, [(rank, list(map(str, range(rank["cores"])))) for rank in shown])

    def idle(self, lanes: list[Lane]) -> float:
        """The part of these lanes' time that no job held."""
        busy = sum(lane.busy_seconds() * lane.units for lane in lanes)
        offered = sum(max(lane.end - lane.start, _SHORTEST) * lane.units for lane in lanes)
        return max(0, 1 - busy / offered)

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

    def _is_shown(self, rank: Body) -> bool:
        """Whether it could have run a job in this time."""
        if any(self._held[kind, rank["rank"]] for kind in self.lanes):
            return True
        start, end = self._stay(rank)
        return rank.get("state") != "standby" and start <= end

    def _stay(self, rank: Body) -> tuple[float, float]:
        start, end = rank.get("joined_time") or self.start, rank.get("left_time") or self.end
        return max(start, self.start), min(end, self.end)

    def _add_lanes(self, kind: str, names: list[tuple[Body, list[str]]]) -> None:
        """A rank that has been lost has no lanes, and neither have placeholders."""
        by_rank = sum(len(units) for _, units in names) > MOST_LANES
        for rank, units in names:
            worker, stay = rank.get("name"), self._stay(rank)
            if by_rank and units:
                lanes = [Lane(worker or f"rank {rank['rank']}", len(units), *stay, worker)] * len(units)
            else:
                place = f"{rank_text.name(rank)}/" if worker or names[1:] else ""
                lanes = [Lane(f"{NOUNS[kind]} {place}{name}", 1, *stay, worker) for name in units]
            self.lanes[kind] += dict.fromkeys(lanes)
            for run, indexes, share in self._held.pop((kind, rank["rank"]), ()):
                counts = Counter(lanes[index] for index in _indexes(indexes) if index < len(lanes))
                for lane, count in counts.items():
                    lane.allocations.append(LaneAllocation(run, share * count / lane.units))

    def _add(self, job: Body, attempt: Body, start: float, end: float) -> None:
        title = job_text.title(job)
        group = title if job["name"] or not job["array"] else f"array {job['array']}"
        run = Run(job["id"], title, group, start, max(start, end), attempt["exit_code"])
        self.runs.append(run)
        for kind in self.lanes:
            held = {node["rank"]: node.get("children", {}).get(kind, "") for node in attempt["R_lite"]}
            if count := sum(len(_indexes(indexes)) for indexes in held.values()):
                share = min(1, (job[_TOTALS[kind]] or 0) / count)
                for rank, indexes in held.items():
                    self._held[kind, rank].append((run, indexes, share))


@lru_cache(1024)
def _indexes(text: str) -> tuple[int, ...]:
    return tuple(IdSet.parse(text))
