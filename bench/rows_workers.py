"""Workers: the rate of short jobs on one, and what many cost rank 0."""

import subprocess
import sys
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from measure import Samples, alternate, array_rate, at, instance, row, run, scratch
from usage import broker_pid, cpu_milliseconds

JOBS = 20_000
IDLE_SECONDS = 18  # Two rounds of heartbeats.


@contextmanager
def served_by(command):
    """An instance whose own rank is drained, and the process that `command(invitation)` gives."""
    with scratch() as folder:
        settings, invitation = Path(folder, "settings.toml"), f"{folder}/invitation"
        settings.write_text('instance.interface = "lo"')
        with instance("--config", str(settings)) as uri:
            run("lwj", "drain", "0")
            run("lwj", "invite", invitation)
            workers = subprocess.Popen(command(invitation), stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            if b"joined" not in (said := workers.stdout.readline()):
                raise AssertionError(said + workers.communicate()[0])
            yield uri
        workers.communicate()


def simulated(count):
    script = str(Path(__file__).with_name("simulated_workers.py"))
    return served_by(lambda invitation: [sys.executable, script, invitation, str(count)])


@row(f"{JOBS:,} jobs by --array, on one joined worker", "the same with no worker", at_least=0.8)
def one_worker(effort):
    def rate():
        return array_rate(effort.of(JOBS))

    with served_by(lambda invitation: ["lwj", "join", invitation]) as joined, instance() as local:
        return alternate(at(joined, rate), at(local, rate), 3, "jobs/s")


@cache
def experiment(effort, count):
    """Rank 0's share of a core while idle, and its CPU time for a job with these workers and with none."""

    def cost(work):
        pid = broker_pid()
        before = cpu_milliseconds(pid)
        work()
        return cpu_milliseconds(pid) - before

    def job_cost():
        return cost(lambda: array_rate(effort.of(JOBS))) * 1000 / effort.of(JOBS)

    with simulated(count) as many, instance() as local:
        seconds = effort.of(IDLE_SECONDS)
        idle = at(many, lambda: cost(lambda: time.sleep(seconds)))() / seconds / 10
        return Samples([idle], "%"), alternate(at(many, job_cost), at(local, job_cost), 3, "us")


def _rows(count, idle_target, job_target, **how):
    title = f"{count:,} simulated workers"
    row(f"Rank 0's CPU use with {title}, idle", "one core", at_most=idle_target, **how)(
        lambda effort: (experiment(effort, count)[0], Samples([100], "%"))
    )
    row(f"Rank 0's CPU time for a job on {title}", "with no worker", at_most=job_target, **how)(
        lambda effort: experiment(effort, count)[1]
    )


_rows(200, 0.1, 1.5)
_rows(1000, None, None, full=True)
