"""Many one-task jobs: their rate, beside the machine's limit and the peers, and what each costs."""

import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import gpus
import peers
from baselines import spawn_limit
from measure import CORES, Samples, array_rate, at, instance, output, rate, rotate, row, scratch
from usage import broker_pid, cpu_milliseconds, family, megabytes

JOBS = 20_000
LIMIT, ARRAY, EACH, GPUS = "spawn limit", "lwj --array", "lwj --each", "lwj -g 1 --mem 10M"
GRID, REAL_GPUS, LOOP = "lwj --grid", "lwj -g 1", "lwj.submit"
LOOP_JOBS = 2000
_LOOP = """
import lwj, sys, time
lwj.submit(["/bin/true"]).wait()
began = time.perf_counter()
jobs = [lwj.submit(["/bin/true"]) for _ in range(int(sys.argv[1]))]
failures = lwj.JobArray(range(jobs[0].id, jobs[-1].id + 1)).wait()
print(len(jobs) / (time.perf_counter() - began))
sys.exit(failures)
"""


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
        with_driver, _ = stack.enter_context(gpus.with_driver(max(8, CORES)))
        stack.enter_context(instance())
        grid = "--grid", f"a=1..{max(count // 10, 1)}", "--grid", "b=1..10", "/bin/true", "{{a}}", "{{b}}"
        field = peers.Field(
            {
                EACH: lambda: rate(count, "lwj", "submit", "--wait", "--each", str(lines)),
                LIMIT: lambda: spawns * 1000 / spawn_limit(spawns),
                ARRAY: array,
                GPUS: at(with_gpus, lambda: array_rate(count, "-g", "1", "--mem", "10M")),
                REAL_GPUS: at(with_driver, lambda: array_rate(count, "-g", "1")),
                GRID: lambda: rate(max(count // 10, 1) * 10, "lwj", "submit", "--wait", *grid),
                LOOP: lambda: float(output(sys.executable, "-P", "-c", _LOOP, str(effort.of(LOOP_JOBS)))),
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


def _cost(work, processes, ceiling, **how):
    @row(work, "a bare spawn", **how)
    def cost(effort):
        field = experiment(effort)
        bare = Samples([CORES * 1e6 / value for value in field[LIMIT].values], "us")
        return field[processes].noting(ceiling.format(round(1e6 / field[processes].median, -2))), bare


_compare(f"{JOBS:,} jobs by --array", ARRAY, LIMIT, at_least=0.75)
_compare(f"{JOBS:,} jobs by --array", ARRAY, peers.HYPERQUEUE, at_least=2, full=True)
_compare(f"{JOBS:,} jobs by --array", ARRAY, peers.XARGS, at_least=1.25, full=True)
for _peer in (peers.PARALLEL, peers.SLURM):
    _compare(f"{JOBS:,} jobs by --array", ARRAY, _peer, full=True)
_compare(f"{JOBS:,} jobs by --each", EACH, LIMIT, at_least=0.7)
_compare(f"{JOBS:,} jobs by --each", EACH, peers.HYPERQUEUE, at_least=2, full=True)
_compare(f"{JOBS:,} jobs by --grid", GRID, LIMIT, at_least=0.7)
_compare(f"{JOBS:,} jobs with -g 1 --mem 10M, on 8 declared GPUs", GPUS, ARRAY, at_least=0.8)
_compare(f"{JOBS:,} jobs with -g 1, on 8 GPUs of the stand-in for the driver", REAL_GPUS, ARRAY, at_least=0.8)
_compare(f"{LOOP_JOBS:,} jobs by lwj.submit, one for each call", LOOP, ARRAY, at_least=0.5)
_cost("The broker's CPU time for each of these jobs", "broker", "a ceiling of {:,.0f} jobs/s", at_most=0.08)
_cost("A shell's CPU time for each of these jobs", "shells", "a ceiling of {:,.0f} jobs/s for each shell")


@cache
def tenfold(effort):
    """Each size runs in a new instance. The smaller runs before and after the larger."""

    def measure(count):
        with instance():
            return array_rate(count), megabytes(*family(broker_pid()), peak=True)

    count = effort.of(JOBS)
    before, large, after = measure(count), measure(10 * count), measure(count)
    return [
        (Samples([large[place]], unit), Samples([before[place], after[place]], unit))
        for place, unit in enumerate(("jobs/s", "MB"))
    ]


_TENFOLD = f"{10 * JOBS:,} jobs by --array"
row(_TENFOLD, f"{JOBS:,} jobs", at_least=0.9, full=True)(lambda effort: tenfold(effort)[0])
row(f"{_TENFOLD}: the instance's peak memory", f"{JOBS:,} jobs", at_most=1.25, full=True)(
    lambda effort: tenfold(effort)[1]
)
