"""Finding jobs by Slurm's ids and selections."""

from __future__ import annotations

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from lwj.client import Client
from lwj.errors import LwjError, quoted
from lwj.idset import IdSet
from lwj.job import arrays, states
from lwj.limits import JOBS_PER_ARRAY
from lwj_slurm import values
from lwj_slurm.jobs import OPEN_STATES, PENDING, STATE_CODES, Job, user
from lwj_slurm.options import Given

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lwj.client import Body

INVALID_ID = "Invalid job id specified"
_LATEST = 500  # The most that `job.latest` gives.
_ID = r"([0-9]{1,15})(?:_(?:([0-9]+)|\[([-0-9,:]+)(?:%[0-9]+)?\]|\*))?(?:\.([0-9]+|batch|extern))?"
# The options that select by a job's recorded option, under the names that the commands have for them.
_RECORDED = {
    "account": "account",
    "accounts": "account",
    "qos": "qos",
    "reservation": "reservation",
    "wckey": "wckey",
    "wckeys": "wckey",
    "licenses": "licenses",
    "constraints": "constraint",
}


class JobId:
    """`7`, `7_3`, `7_[1-4]` or `7.0`. The id of an array stands for all of its jobs."""

    def __init__(self, text: str) -> None:
        try:
            if not (found := re.fullmatch(_ID, text)) or not int(found[1]):
                raise ValueError
            indexes = found[2] or found[3]
            self.indexes = set(arrays.indexes(indexes)) if indexes else None
        except ValueError:
            raise LwjError(f"Invalid job id {quoted(text)}; write one such as 7, 7_3 or 7.0") from None
        self.text = text
        self.number = int(found[1])
        self.step: str | None = found[4]


def parse_ids(words: Iterable[str]) -> list[JobId]:
    return [JobId(text) for word in words for text in re.findall(r"(?:[^,\s\[]|\[[^\]]*\]?)+", word)]


def parse_states(text: str) -> frozenset[str]:
    by_word = {word: state for state, code in STATE_CODES.items() for word in (state, code)}
    words = set(filter(None, text.upper().split(",")))
    if "ALL" in words:
        return frozenset(STATE_CODES)
    if not words or not words <= by_word.keys():
        raise ValueError("states such as PENDING,R or all")
    return frozenset(map(by_word.__getitem__, words))


def selection(jobs: Iterable[Job]) -> Body:
    return {"ids": str(IdSet(job.ids for job in jobs))}


class Finder:
    def __init__(self, client: Client) -> None:
        self.client = client
        self._found: dict[JobId, list[Job]] = {}

    def get(self, job_id: int) -> Job | None:
        return next(self._list({"ids": str(job_id)}), None)

    def by_id(self, job_id: JobId) -> list[Job]:
        """The jobs that it names, whatever step of theirs it does."""
        if job_id not in self._found:
            self._found[job_id] = self._look_up(job_id.number, job_id.indexes)
        return self._found[job_id]

    def require(self, job_id: JobId) -> list[Job]:
        if jobs := self.by_id(job_id):
            return jobs
        raise LwjError(f"{INVALID_ID}: {job_id.text}; sacct lists the jobs")

    def matching(self, given: Given, ids: list[JobId], ended_since: float | None) -> Iterator[Job]:
        """The jobs that a query's options select, in the order of their ids.

        With None for `ended_since`, only open jobs are wanted. Jobs that are named may be older.
        """
        which: Body = {"state": list(states.OPEN)} if ended_since is None else {"all": True}
        jobs: Iterable[Job]
        if ids:
            jobs = _each_once(job for job_id in ids for job in self.by_id(job_id))
        elif len(names := given.words("name")) == 1:
            jobs = self._list(which | {"name": names[0]})
        else:
            jobs = self._list(which) if ended_since is None else self._recent(ended_since)
        tests = list(_tests(given))
        return (job for job in jobs if not job.listing["jobid"] and all(test(job) for test in tests))

    def steps(self, job: Job) -> list[Job]:
        """The batch script is the first."""
        own = [Job(job.listing, job)] if job.is_batch and job.attempt else []
        ids = job.listing["steps"] or ()
        found = {step.id: step for step in self._list({"ids": str(IdSet(ids))})} if ids else {}
        return own + [Job(found[each].listing, job) for each in ids if each in found]

    def named_steps(self, job: Job, ids: list[JobId]) -> list[Job]:
        """All of them, unless the ids that name this job name steps."""
        steps = job.steps or self.steps(job)
        if not any(job_id.step for job_id in ids):
            return steps
        named = {job_id.step for job_id in ids if job.id in (each.id for each in self.by_id(job_id))}
        return [step for step in steps if None in named or step.step in named]

    def _list(self, which: Body) -> Iterator[Job]:
        after = 0
        while after is not None:
            page = self.client.call("job.list_folded", {"jobs": which, "after": after}, repeatable=True)
            yield from map(Job, page["jobs"])
            after = page["next"]

    def _look_up(self, number: int, wanted: set[int] | None) -> list[Job]:
        first = self.get(number) or self._first_unpurged(number)
        if first is None or first.listing["jobid"]:
            return []
        if first.array != number:
            return [first] if wanted is None else []
        ids = range(number, first.listing["array_last"] + 1)
        jobs = self._list({"ids": str(_ids_to_search(first, ids, wanted))})
        return list(jobs) if wanted is None else [each for job in jobs for each in job.unfolded(wanted)]

    def _first_unpurged(self, number: int) -> Job | None:
        """An array keeps its id when its first job has been purged."""
        later = next(self._list({"ids": str(IdSet([range(number, number + JOBS_PER_ARRAY)]))}), None)
        return later if later and later.array == number else None

    def _recent(self, since: float) -> Iterable[Job]:
        """It reads the whole history only if many jobs have ended since then."""
        still_open = list(self._list({"state": list(states.OPEN)}))  # First, so that none ends unseen.
        latest = list(map(Job, self.client.call("job.latest", {"rows": _LATEST}, repeatable=True)))
        jobs: Iterable[Job]
        if len(latest) == _LATEST and (latest[-1].end_time or 0) >= since:
            jobs = self._list({"all": True})
        else:
            jobs = _each_once(chain(still_open, latest))
        return (job for job in jobs if job.state in OPEN_STATES or (job.end_time or 0) >= since)


def _ids_to_search(first: Job, ids: range, wanted: set[int] | None) -> IdSet:
    """Those of an array's ids at which these indexes may be. Both rise together."""
    indexes = arrays.indexes(first.options.get("array", "0").partition("%")[0])
    # They are not those of an array that lwj submit made, or that lwj rerun made of some jobs.
    if wanted is None or len(indexes) != len(ids):
        return IdSet([ids])
    return IdSet(ids[min(bisect_left(indexes, index), len(ids) - 1)] for index in wanted)


def _each_once(jobs: Iterable[Job]) -> Iterator[Job]:
    """In the order of their ids, and without those for which another stands."""
    next_id = 0
    for job in sorted(jobs, key=lambda job: (job.id, -len(job.ids))):
        if job.id >= next_id:
            yield job
            next_id = job.ids.stop


def _tests(given: Given) -> Iterator[Callable[[Job], bool]]:
    def among(option: str, of_job: Callable[[Job], Iterable[str]]) -> Callable[[Job], bool]:
        wanted = set(given.read(option, values.hosts) or () if option == "nodelist" else given.words(option))
        return lambda job: not wanted.isdisjoint(of_job(job))

    def recorded(name: str) -> Callable[[Job], list[str]]:
        return lambda job: job.options.words(name)

    getters: dict[str, Callable[[Job], Iterable[str]]] = {
        "name": lambda job: [job.name],
        "partition": lambda job: job.partition.split(","),
        "user": lambda _: [user(), str(os.geteuid())],
        "nodelist": lambda job: job.hosts,
        **{option: recorded(name) for option, name in _RECORDED.items()},
    }
    return (among(option, getter) for option, getter in getters.items() if given.get(option))


def with_arrays_unfolded(jobs: Iterable[Job]) -> list[Job]:
    return [each for job in jobs for each in job.unfolded()]


def with_arrays_folded(jobs: Iterable[Job]) -> list[Job]:
    """The jobs of an array that wait for their first run are shown as one, after the others."""
    shown: list[Job] = []
    waiting: dict[tuple[int, bool], Job] = {}
    for job in jobs:
        if job.array is None or job.state != PENDING or job.listing["attempt"] > 1:
            shown.append(job)
        elif together := waiting.get(key := (job.array, job.listing["hold"])):
            together.indexes += job.indexes
        else:
            waiting[key] = Job(job.listing)
    return sorted([*shown, *waiting.values()], key=lambda job: job.array or job.id)
