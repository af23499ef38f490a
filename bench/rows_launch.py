"""How fast one job or command starts, and what an idle instance holds."""

from contextlib import ExitStack
from functools import cache

import peers
from baselines import bare_python, spawn_limit
from measure import Samples, alternate, instance, rotate, row, run
from usage import instance_megabytes

TASKS = 256
LIMIT, WRECKRUN = "spawn limit", "lwj wreckrun"


@row("wreckrun, instance running", "bare Python", at_most=2)
def one_job(effort):
    with instance():
        return alternate(lambda: run("wreckrun", "/bin/true"), bare_python, effort.of(41))


@row("kvs get", "bare Python", at_most=2)
def kvs_get(effort):
    with instance():
        run("kvs", "put", "a=1")
        return alternate(lambda: run("kvs", "get", "a"), bare_python, effort.of(41))


@cache
def experiment(effort) -> peers.Field:
    field = peers.Field(
        {LIMIT: lambda: spawn_limit(TASKS), WRECKRUN: lambda: run("wreckrun", f"-n{TASKS}", "/bin/true")}
    )
    with instance(), ExitStack() as stack:
        if effort.full:
            peers.invite_to_wide_job(field, TASKS, stack)
        field.results = rotate(field.contenders, effort.of(11))
    return field


def _compare(baseline, **how):
    declare = row(f"One job of {TASKS} tasks", baseline, **how)
    declare(lambda effort: (experiment(effort)[WRECKRUN], experiment(effort)[baseline]))


_compare(LIMIT, at_most=1.5)
_compare(peers.MPIEXEC, at_most=1, full=True)
_compare(peers.SLURM, full=True)


@row("An idle instance, resident", "budget", at_most=1)
def idle_memory(effort):
    with instance():
        return Samples([instance_megabytes()], "MB"), Samples([100], "MB")
