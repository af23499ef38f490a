"""Tell a failing GPU from a failing script, by how jobs end on it and on the others.

A job that fails fast frees its GPU first, so the next ones go there too: failures in a row prove nothing,
however many. They count only if jobs like them, from among them, succeed on other GPUs, and neither
the jobs' indexes nor chance can explain that. Where both stories fit, the script gets the blame.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import NamedTuple

FAST_SECONDS = 60
LEAST_FAILURES = 4
ODDS = 1000
"""Against a GPU getting so many of the failures by chance."""
REPEAT_BONUS = 2
"""Successes that are added when the very arguments that failed on the GPU work on another."""
RUNS_REMEMBERED = 256

GpuId = tuple[int, int]  # rank, index


class Run(NamedTuple):
    job: int
    command: Hashable  # The same for all jobs of a sweep.
    arguments: Hashable  # Which of the sweep's jobs it is, or repeats.
    array: int | None
    place: int  # Its index in the array. Outside one, the id does as well.
    gpus: frozenset[GpuId]
    started: float
    ended: float

    @property
    def batch(self) -> Hashable:
        """The jobs that share its bugs. Those of one array may have been fixed before the next."""
        return self.command, self.array


class Health:
    def __init__(self, jobs_on: Callable[[GpuId], Sequence[int]]) -> None:
        self._jobs_on = jobs_on
        self.suspects: dict[GpuId, list[Run]] = {}
        """The GPUs that keep failing, each with the runs that show it."""
        self._failures_in_a_row: dict[GpuId, list[Run]] = {}
        self._successes: deque[Run] = deque(maxlen=RUNS_REMEMBERED)
        self._buggy_batches: deque[Hashable] = deque(maxlen=RUNS_REMEMBERED)
        """Each has failed on a GPU that then turned out to work."""

    def failed(self, run: Run) -> None:
        # A job of several GPUs does not say which of them is to blame.
        if run.ended - run.started >= FAST_SECONDS or len(run.gpus) > 1:
            return
        (gpu,) = run.gpus
        if gpu in self.suspects or run.batch in self._buggy_batches:
            return
        failures = self._failures_in_a_row.setdefault(gpu, [])
        failures.append(run)
        if len(failures) > RUNS_REMEMBERED:
            del failures[RUNS_REMEMBERED // 2]  # The first ones mark where the row began.
        # An older job that still runs on a share of the GPU speaks for it.
        if all(job > run.job for job in self._jobs_on(gpu)):
            self._judge(gpu)

    def succeeded(self, run: Run) -> None:
        self._successes.append(run)
        for gpu in run.gpus:
            self.suspects.pop(gpu, None)
            if failures := self._failures_in_a_row.pop(gpu, None):
                self._excuse({failure.batch for failure in failures})
        for gpu, failures in self._failures_in_a_row.items():
            # A GPU that has a job is judged at that job's end, which may yet clear it.
            if len(failures) >= LEAST_FAILURES and gpu not in self.suspects and not self._jobs_on(gpu):
                self._judge(gpu)

    def clear(self, gpu: GpuId) -> None:
        self.suspects.pop(gpu, None)
        self._failures_in_a_row.pop(gpu, None)

    def _excuse(self, batches: Collection[Hashable]) -> None:
        """Take back what their failures have said against any GPU."""
        self._buggy_batches.extend(batches)
        for gpu, failures in self._failures_in_a_row.items():
            failures[:] = [run for run in failures if run.batch not in batches]
            if any(run.batch in batches for run in self.suspects.get(gpu, ())):
                del self.suspects[gpu]

    def _judge(self, gpu: GpuId) -> None:
        row = self._failures_in_a_row[gpu]
        last = max(run.job for run in row)
        evidence: list[Run] = []
        worked = 0
        for command in {run.command for run in row} & {run.command for run in self._successes}:
            failures = [run for run in row if run.command == command]
            # A script may be edited between runs, so only what it did meanwhile counts.
            first, since = min(run.job for run in failures), failures[0].started
            successes = [run for run in self._successes if run.command == command and run.ended >= since]
            between = [run for run in successes if first <= run.job <= last and gpu not in run.gpus]
            repeated = {run.arguments for run in failures} & {run.arguments for run in between}
            if repeated or _are_interleaved(failures, between):
                evidence += failures
                worked += _count(successes) + REPEAT_BONUS * len(repeated)
        if (here := _count(evidence)) >= LEAST_FAILURES:
            failed = here + self._failures_elsewhere(gpu, {run.command for run in evidence})
            # Had the outcomes been dealt to the GPUs at random, how often would this one get only failures?
            if math.comb(failed, here) * ODDS <= math.comb(failed + worked, here):
                self.suspects[gpu] = evidence

    def _failures_elsewhere(self, gpu: GpuId, commands: Collection[Hashable]) -> int:
        rows = self._failures_in_a_row.items()
        others = (failures for other, failures in rows if other != gpu and other not in self.suspects)
        return _count(run for failures in others for run in failures if run.command in commands)


def _count(runs: Iterable[Run]) -> int:
    """A job's retries count once, and so does an index, however often its array is submitted."""
    return len({(run.command, run.place) for run in runs})


def _are_interleaved(failures: Iterable[Run], successes: Iterable[Run]) -> bool:
    """Whether the failing indexes make neither a range nor a stride, as the bad inputs of a sweep do."""
    indexes = {run.arguments: run.place for run in failures}.values()
    first = min(indexes)
    pattern = range(first, max(indexes) + 1, math.gcd(*(index - first for index in indexes)) or 1)
    return any(run.place in pattern for run in successes)
