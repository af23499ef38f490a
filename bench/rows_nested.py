"""What nesting buys: the work that is left for the top broker, and the rate that is left for the jobs."""

from functools import cache

from measure import CORES, Samples, alternate, array_rate, instance, rate, row, run, scratch
from usage import broker_pid, cpu_milliseconds

CHILDREN = 2
JOBS = 8000


def _children(count: int, *command: str) -> list[str]:
    cores = str(max(CORES // CHILDREN, 1))
    return ["lwj", "submit", "--wait", "--array", f"1-{count}", "-c", cores, "lwj", "start", *command]


@cache
def experiment(effort):
    each = effort.of(JOBS // CHILDREN)
    count = each * CHILDREN
    nested_cpu, flat_cpu = Samples([], "us"), Samples([], "us")

    def charging(samples, measure):
        def charged():
            before = cpu_milliseconds(top)
            result = measure()
            samples.values.append((cpu_milliseconds(top) - before) * 1000 / count)
            return result

        return charged

    with scratch() as folder, instance():
        top = broker_pid()
        state = ("--state-dir", folder + "/{{index}}")
        sweep = (*state, "lwj", "submit", "--wait", "--array", f"1-{each}", "/bin/true")
        nested = charging(nested_cpu, lambda: rate(count, *_children(CHILDREN, *sweep)))
        rates = alternate(nested, charging(flat_cpu, lambda: array_rate(count)), 3, "jobs/s")
    return rates, (nested_cpu, flat_cpu)


@row(f"{JOBS:,} jobs in {CHILDREN} nested instances, with their start and end", "in one instance")
def nested_rate(effort):
    return experiment(effort)[0]


@row("The top broker's CPU time for each of these nested jobs", "in one instance")
def nested_cost(effort):
    return experiment(effort)[1]


@row("A nested instance that runs nothing: the top broker's CPU time", "from its start to its end")
def empty_child(effort):
    cpu, life = Samples([], "ms"), Samples([], "ms")
    with instance():
        top = broker_pid()
        for _ in range(effort.of(7)):
            before = cpu_milliseconds(top)
            life.values.append(run(*_children(1, "/bin/true")))
            cpu.values.append(cpu_milliseconds(top) - before)
    return cpu, life
