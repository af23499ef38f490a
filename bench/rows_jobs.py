"""Many one-task jobs: their rate, beside the machine's limit and the peers, and what each costs."""

from contextlib import ExitStack
from functools import cache
from pathlib import Path

import peers
from baselines import spawn_limit
from measure import CORES, Samples, array_rate, at, instance, rate, rotate, row, scratch
from usage import broker_pid, cpu_milliseconds, family

JOBS = 20_000
LIMIT, ARRAY, EACH, GPUS = "spawn limit", "lwj --array", "lwj --each", "lwj -g 1 --mem 10M"


@cache
def experiment(effort) -> peers.Field:
    count, spawns = effort.of(JOBS), effort.of(JOBS // 2)
    costs = {"broker": Samples([], "us"), "shells": Samples([], "us")}

    def array():
        before = _cpu_of_broker_and_shells()
        jobs_per_second = array_rate(count)
        for cost, then, now in zip(costs.values(), before, _cpu_of_broker_and_shells(), strict=True):
            cost.values.append((now - then) * 1000 / count)
        return jobs_per_second

    with ExitStack() as stack:
        lines = Path(stack.enter_context(scratch()), "lines")
        lines.write_text("/bin/true\n" * count)
        with_gpus = stack.enter_context(instance("--fake-gpus", str(max(8, CORES))))
        stack.enter_context(instance())
        field = peers.Field(
            {
                EACH: lambda: rate(count, "lwj", "submit", "--wait", "--each", str(lines)),
                LIMIT: lambda: spawns * 1000 / spawn_limit(spawns),
                ARRAY: array,
                GPUS: at(with_gpus, lambda: array_rate(count, "-g", "1", "--mem", "10M")),
            }
        )
        if effort.full:
            peers.invite_to_many_jobs(field, effort, stack)
        field.results = rotate(field.contenders, 3, "jobs/s") | costs
    return field


def _cpu_of_broker_and_shells():
    broker, *shells = family(broker_pid())
    return cpu_milliseconds(broker), cpu_milliseconds(*shells)


def _compare(work, ours, baseline, **how):
    title = f"{baseline}, {peers.JOBS[baseline]:,} jobs" if baseline in peers.JOBS else baseline
    row(work, title, **how)(lambda effort: (experiment(effort)[ours], experiment(effort)[baseline]))


def _cost(work, processes, ceiling):
    @row(work, "a bare spawn")
    def cost(effort):
        field = experiment(effort)
        bare = Samples([CORES * 1e6 / value for value in field[LIMIT].values], "us")
        return field[processes].noting(ceiling.format(round(1e6 / field[processes].median, -2))), bare


_compare(f"{JOBS:,} jobs by --array", ARRAY, LIMIT, at_least=0.5)
_compare(f"{JOBS:,} jobs by --array", ARRAY, peers.HYPERQUEUE, at_least=2, full=True)
for _peer in (peers.XARGS, peers.PARALLEL, peers.SLURM):
    _compare(f"{JOBS:,} jobs by --array", ARRAY, _peer, full=True)
_compare(f"{JOBS:,} jobs by --each", EACH, LIMIT, at_least=0.5)
_compare(f"{JOBS:,} jobs by --each", EACH, peers.HYPERQUEUE, at_least=2, full=True)
_compare(f"{JOBS:,} jobs with -g 1 --mem 10M, on 8 declared GPUs", GPUS, ARRAY, at_least=0.8)
_cost("The broker's CPU time for each of these jobs", "broker", "a ceiling of {:,.0f} jobs/s")
_cost("A shell's CPU time for each of these jobs", "shells", "a ceiling of {:,.0f} jobs/s for each shell")
