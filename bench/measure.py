"""The benchmark's framework: rows, alternating runs, and the ratio of their medians.

A row is one function in a `rows_*.py` file:

    @row("kvs get", "bare Python", at_most=2)
    def kvs_get(effort):
        with instance():
            run("kvs", "put", "a=1")
            return alternate(lambda: run("kvs", "get", "a"), bare_python, effort.of(41))

Rows that share an experiment call one cached function.
"""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from unittest import mock

CORES = len(os.sched_getaffinity(0))


class MissingError(Exception):
    """A peer or a tool is not here. The row says so in place of its figures."""


@dataclass(frozen=True)
class Effort:
    """How much of each row's work to do. Only a `share` of 1 gives figures worth quoting."""

    share: float = 1
    full: bool = False  # With the peers and the million-job rows.
    patience: float = 60  # Seconds for which the million jobs may run.

    def of(self, amount: int) -> int:
        return max(1, round(amount * self.share))


@dataclass(frozen=True)
class Samples:
    values: list[float]
    unit: str
    remark: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    def noting(self, remark: str) -> "Samples":
        return replace(self, remark=remark)

    def __str__(self) -> str:
        digits = 0 if self.median >= 100 or all(isinstance(value, int) for value in self.values) else 1
        text = f"{self.median:,.{digits}f} {self.unit}"
        if len(self.values) > 1:
            text += f" ({min(self.values):,.{digits}f} to {max(self.values):,.{digits}f})"
        return f"{text}; {self.remark}" if self.remark else text


Comparison = tuple[Samples, Samples]
"""Ours, then the baseline's."""


@dataclass(frozen=True)
class Row:
    work: str
    baseline: str
    measure: Callable[[Effort], Comparison]
    at_most: float | None = None
    at_least: float | None = None
    full: bool = False  # Only for `make bench-full`.

    def result(self, ratio: float) -> str:
        if ratio <= 0:  # A difference of two times can be.
            return "lost in the noise"
        if self.at_most is not None:
            return f"at most {self.at_most:g}: {'met' if ratio <= self.at_most else 'MISSED'}"
        if self.at_least is not None:
            return f"at least {self.at_least:g}: {'met' if ratio >= self.at_least else 'MISSED'}"
        return ""


ROWS: list[Row] = []


def row(work: str, baseline: str, **how):
    """Declare a row. `at_most` or `at_least` bounds the ratio of our median to the baseline's."""

    def declare(measure):
        ROWS.append(Row(work, baseline, measure, **how))
        return measure

    return declare


def rotate(contenders: Mapping[str, Callable[[], float]], runs: int, unit="ms") -> dict[str, Samples]:
    """Take the measurements in turn, so that a change in the machine's load touches them all."""
    results = {name: Samples([], unit) for name in contenders}
    for _ in range(runs):
        for name, measure in contenders.items():
            results[name].values.append(measure())
    return results


def alternate(ours: Callable[[], float], baseline: Callable[[], float], runs: int, unit="ms") -> Comparison:
    results = rotate({"ours": ours, "baseline": baseline}, runs, unit)
    return results["ours"], results["baseline"]


def run(*command: str) -> float:
    """Run a command that must succeed, and return the milliseconds that it took."""
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1)]
    environment = dict(os.environb)
    began = time.perf_counter()
    _, status = os.waitpid(os.posix_spawnp(command[0], command, environment, file_actions=quiet), 0)
    elapsed = time.perf_counter() - began
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return elapsed * 1000


def rate(count: int, *command: str) -> float:
    """Jobs a second, for a command that runs `count` of them."""
    return count * 1000 / run(*command)


def array_rate(count: int, *options: str) -> float:
    return rate(count, "lwj", "submit", "--wait", "--array", f"1-{count}", *options, "/bin/true")


def output(*command: str) -> str:
    return subprocess.check_output(command, text=True, stdin=subprocess.DEVNULL).strip()


def require(program: str) -> str:
    if not shutil.which(program):
        raise MissingError(f"{program} is not on PATH")
    return program


def scratch() -> AbstractContextManager[str]:
    """A folder on disk, for /tmp may be memory, where fsync is free."""
    return tempfile.TemporaryDirectory(prefix="lwj-bench.", dir="/var/tmp")


def at(uri: str, measure: Callable[[], float]) -> Callable[[], float]:
    """The same measurement, in one instance of several."""
    return mock.patch.dict(os.environ, FLUX_URI=uri)(measure)


@contextmanager
def instance(*options: str, state: str | None = None, under: Sequence[str] = ()) -> Iterator[str]:
    """A new instance, whose URI is yielded and is in FLUX_URI. `under` is a tracer to start it with."""
    with scratch() as folder:
        uri = output(*under, "lwj", "start", "--detach", "--state-dir", state or folder, *options)
        with mock.patch.dict(os.environ, FLUX_URI=uri):
            try:
                run("wreckrun", "/bin/true")
                yield uri
            finally:
                run("lwj", "stop", "--force")
