"""Other launchers, each with its fastest fair settings and as many slots as there are cores.

A slow peer gets fewer jobs, so that a run of any takes seconds. Those here return jobs a second.
"""

import importlib.util
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

from measure import CORES, Effort, MissingError, Samples, output, rate, require, run, scratch

Measure = Callable[[], float]

HYPERQUEUE, PARALLEL, XARGS, MPIEXEC, SLURM = "HyperQueue", "GNU parallel", "xargs -P", "mpiexec", "Slurm"
JOBS = {XARGS: 4000, HYPERQUEUE: 4000, PARALLEL: 800, SLURM: 100}
_HERE = Path(__file__).parent


class Field:
    """The contenders of one experiment. A peer that is missing is left out, and says why when asked for."""

    def __init__(self, contenders: Mapping[str, Measure]) -> None:
        self.contenders = dict(contenders)
        self.results: dict[str, Samples] = {}
        self.missing: dict[str, MissingError] = {}

    def invite(self, name: str, prepare: Callable[[], Measure]) -> None:
        try:
            self.contenders[name] = prepare()
        except MissingError as error:
            self.missing[name] = error

    def __getitem__(self, name: str) -> Samples:
        if name in self.missing:
            raise self.missing[name]
        return self.results[name]


def invite_to_many_jobs(field: Field, effort: Effort, stack: ExitStack) -> None:
    folder = stack.enter_context(scratch())

    def for_each_job(peer: str, *command: str) -> Measure:
        """`{}` in the command stands for a file with a line for each job."""
        require(command[0])
        count = effort.of(JOBS[peer])
        lines = Path(folder, str(count))
        lines.write_text("1\n" * count)
        return lambda: rate(count, *(str(lines) if word == "{}" else word for word in command))

    def slurm_steps() -> Measure:
        stack.enter_context(slurm())
        step = ("srun", "--overlap", "-N1", "-n1", "/bin/true")
        return for_each_job(SLURM, "salloc", "-Q", f"-n{min(CORES, 8)}", *xargs, *step)

    xargs = ("xargs", f"-P{CORES}", "-n1", "-a", "{}")
    parallel = ("parallel", f"-j{CORES}", "--ungroup", "-a", "{}")
    field.invite(XARGS, lambda: for_each_job(XARGS, *xargs, "/bin/true"))
    field.invite(HYPERQUEUE, lambda: _hyperqueue(effort.of(JOBS[HYPERQUEUE])))
    field.invite(PARALLEL, lambda: for_each_job(PARALLEL, *parallel, "/bin/true"))
    field.invite(SLURM, slurm_steps)


def invite_to_wide_job(field: Field, tasks: int, stack: ExitStack) -> None:
    """These return milliseconds."""

    def mpiexec() -> Measure:
        hydra = require("mpiexec.hydra")
        return lambda: run(hydra, "-n", str(tasks), "/bin/true")

    def srun() -> Measure:
        stack.enter_context(slurm())
        return lambda: run("srun", "-Q", "--overcommit", f"-n{tasks}", "/bin/true")

    field.invite(MPIEXEC, mpiexec)
    field.invite(SLURM, srun)


def _hyperqueue(count: int) -> Measure:
    if not importlib.util.find_spec("hyperqueue"):
        raise MissingError("pip install hyperqueue")
    command = (sys.executable, str(_HERE / "hyperqueue_rate.py"), str(count), str(CORES))
    return lambda: float(output(*command).split()[-1])  # Its server prints a table first.


@contextmanager
def slurm() -> Iterator[None]:
    """A private Slurm of two nodes, in SLURM_CONF."""
    require("slurmctld")
    if os.geteuid():
        raise MissingError("a private Slurm needs root")
    slurm_up = str(_HERE.parent / "t/engines/slurm-up")
    # Ports of its own, so that a test's Slurm can run meanwhile.
    with scratch() as folder, mock.patch.dict(os.environ, SLURM_UP_PORT="16917"):
        os.environ["SLURM_CONF"] = output(slurm_up, folder).partition("=")[2]
        try:
            yield
        finally:
            run(slurm_up, "--down", folder)
