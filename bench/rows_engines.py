"""One allocation that runs many jobs, against as many jobs of the engine."""

import os
import time
from unittest import mock

import peers
from measure import Samples, output, rate, row, run, scratch


@row("500 short jobs through `lwj start --on slurm`", "a Slurm job array", at_least=10, full=True)
def jobs_in_one_allocation(effort):
    """Both have all 16 CPUs of the private Slurm, and both include start-up."""
    count = effort.of(500)
    allocation = ("lwj", "start", "--on", "slurm", "--size", "2", "--cores", "8")
    jobs = ("lwj", "submit", "--wait", "--array", f"1-{count}", "/bin/true")
    with peers.slurm(), scratch() as state, mock.patch.dict(os.environ, LWJ_STATE_DIR=state):
        _array_rate(1)  # A new Slurm schedules nothing for some seconds.
        ours, runs = [], effort.of(5)
        for run_number in range(runs):
            # Slurm's passes are a second apart. Back to back, each of our runs would meet them alike.
            time.sleep(run_number / runs)
            ours.append(rate(count, *allocation, *jobs))
        return Samples(ours, "jobs/s"), Samples([_array_rate(count)], "jobs/s")


def _array_rate(count):
    """`sbatch --wait` looks ever more seldom, which would count against Slurm."""
    began = time.perf_counter()
    run("sbatch", f"--array=1-{count}", "--output=/dev/null", "--wrap=/bin/true")
    while output("squeue", "--noheader"):
        time.sleep(0.2)
    return count / (time.perf_counter() - began)
